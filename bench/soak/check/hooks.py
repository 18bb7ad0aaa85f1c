"""The Python hook heard of each request once, and the webhook of each approval's end."""

from collections import Counter
from collections.abc import Iterator

from bench.soak.check.violation import Violation
from bench.soak.records import Round


def check(played: Round) -> Iterator[Violation]:
    told = Counter(approval for approval, _ in played.webhooks.elements())
    for record in played.records() if played.fleet else ():
        if played.has_ended(record.place.life):  # Its queues ended with it.
            continue
        number, id_ = record.request.number, record.headers.get("x-backstay-request-id")
        if id_ and played.hooked[id_] != 1:
            yield Violation("hook", f"the hook heard of it {played.hooked[id_]} times", number)
        for ruling in record.rulings:
            most = 1 + played.lapsed(record)  # A sibling reports a call whose lease has run out.
            if not 1 <= (times := told[ruling.approval]) <= most:
                yield Violation("webhook", f"{ruling.approval} ended {times} times", number)
            elif ruling.status == 200 and not played.webhooks[ruling.approval, ruling.decision]:
                yield Violation("webhook", f"it was not told of '{ruling.decision}'", number)
