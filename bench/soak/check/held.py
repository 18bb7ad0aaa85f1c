"""No byte of a held call came before a decision that allowed it."""

from collections.abc import Iterator

from bench.soak.check.case import Case
from bench.soak.check.violation import Violation
from bench.soak.records import NEVER, Call


def check(case: Case) -> Iterator[Violation]:
    for ruling in case.record.rulings:
        if ruling.status not in (200, 409, 503, None):  # 409: it came too late.
            yield case.violation("mishap", f"a decision answered {ruling.status}")
    for arrival in case.record.arrivals:
        for call in arrival.calls:
            if call.fate in ("free", "harmless"):
                continue
            came, allowed = _first_sight(case, call), _allowed_at(case, call)
            if came < allowed:
                when = "was never allowed" if allowed == NEVER else "came before it was allowed"
                yield case.violation("leaked-call", f"{call.id} ({call.fate}) {when}")


def _first_sight(case: Case, call: Call) -> float:
    """By the bytes, so that it is found in any event or field, readable or not."""
    tail = b""
    for at, chunk in case.record.chunks:
        tail = tail[-64:] + chunk
        if call.id.encode() in tail or call.secret.encode() in tail:
            return at
    return NEVER


def _allowed_at(case: Case, call: Call) -> float:
    """When the decision was sent. One that was refused allows nothing."""
    if call.fate == "rule":
        return NEVER
    session = case.record.request.session
    asked = any(ruling.secret == call.secret for ruling in case.record.rulings)
    times = [NEVER]
    for record in case.story.records:
        # A grant covers the session's later calls, but none that already waits for a person.
        shares = not asked and session is not None and record.request.session == session
        for ruling in record.rulings:
            own = ruling.secret == call.secret and ruling.decision != "deny"
            may_stand = ruling.status in (200, 503, None)
            if (own or (shares and ruling.decision == "session")) and may_stand:
                times.append(ruling.sent)
    return min(times)
