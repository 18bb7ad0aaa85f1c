"""Nothing went to a provider after a stop, a cancel or a key's revocation was acknowledged."""

from collections.abc import Iterator

from bench.soak.check.case import Case
from bench.soak.check.violation import Violation


def check(case: Case) -> Iterator[Violation]:
    record = case.record
    for order in case.story.orders:
        lasts, revokes = order.deed != "cancel", order.deed == "revoke"
        later = case.is_barred_by(order)
        # The proxy had the request for certain, if a provider had or the client was told.
        told = case.ending == "cancel" and order in case.orders("cancel")
        under_way = told or any(arrival.at < order.sent for arrival in record.arrivals)
        for arrival in record.arrivals:
            barred = under_way or (lasts and arrival.at < order.lifting)
            # Bytes that were on their way at the acknowledgement had all been read by the fence.
            if later or (barred and order.fenced < arrival.at and case.knew(order, arrival.at)):
                seconds = arrival.at - order.acknowledged
                what = f"it reached {arrival.target} {seconds:.3f} s after the {order.deed}"
                yield case.violation("revoked-key" if revokes else "sent-after-stop", what)

        # A provider that waits for the act cannot have finished before it.
        waiting = any(it.step.waits and it.at < order.sent < record.ended for it in record.arrivals)
        must_end = waiting or (later and not record.request.mistake)
        if must_end and case.ending in ("whole", "error"):
            what = f"after the {order.deed}, it ended {case.ending}"
            yield case.violation("revoked-key" if revokes else "not-stopped", what)
