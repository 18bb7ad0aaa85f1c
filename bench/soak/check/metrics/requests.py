"""What a request should have added to the counters, going by what its client saw."""

from bench.soak import plan
from bench.soak.check.case import Case
from bench.soak.check.metrics.tally import Tally
from bench.soak.records import NEVER

_ROUTINGS = ["primary", "rescued", "pinned", "diverted"]


def count(tally: Tally, case: Case) -> None:
    record, request = case.record, case.record.request
    route, outcome, target = _routes(case), outcomes(case), _targets(case)
    routing = _routings(case, target)
    vanished = case.ending == "left" and request.racy
    read = bool(record.arrivals) or not vanished

    tally.add("requests_total", read, route=route, outcome=outcome, target=target, routing=routing)
    tally.add("request_duration_seconds_count", read, route=route)
    if request.stream and target != ["none"]:
        tally.add("time_to_first_token_seconds_count", "none" not in target, route=route)
    rescued = record.headers.get("x-backstay-routing") == "rescued"
    if rescued or "rescued" in routing:
        tally.add("rescues_total", rescued, route=[request.route])
    if "cancelled" in outcome:
        seen = {"left": "client", "whole": "drained"}.get(case.ending, case.ending)
        cause = ["client", "cancel", "stop"] if vanished else [seen]
        tally.add("cancellations_total", len(outcome) == 1, route=route, cause=cause)


def outcomes(case: Case) -> list[str]:
    record, request, life = case.record, case.record.request, case.record.place.life
    if case.played.fleet and case.ending == "stop" and not record.arrivals:
        return ["cancelled", "rejected"]  # Word of the stop may overtake Redis's refusal.
    if case.ending in ("drained", "cancel") and not record.arrivals and case.racy:
        return ["cancelled", "rejected"]
    if request.mistake or _was_refused(case) or case.ending == "over budget":
        return ["rejected"]
    match case.ending:
        case "whole" if request.slow and case.played.drains.get(life, NEVER) < record.ended:
            return ["ok", "cancelled"]  # Its end was still in a buffer when the drain ran out.
        case "whole":
            return ["ok"]
        case "error" if case.reading.has_content:
            return ["interrupted"]
        case "error":  # An answer that begins with a held call commits with nothing to show.
            unseen = request.stream and request.fates and not request.words
            return ["failed", "interrupted"] if unseen else ["failed"]
        case "stop" if not record.arrivals:
            return ["cancelled", "rejected"]
        case "left" if request.racy:
            return ["cancelled", "ok", "failed", "interrupted", "rejected"]
    return ["cancelled"]


def _was_refused(case: Case) -> bool:
    return case.ending == "bad key" or any(map(case.is_barred_by, case.story.orders))


def _routes(case: Case) -> list[str]:
    """A request gets its route only once it is read and admitted."""
    request = case.record.request
    if request.mistake == "hook":
        return ["none", request.route]
    if request.mistake or _was_refused(case):
        return ["none"]
    if case.record.arrivals or case.ending == "error":
        return [request.route]
    unsent = case.ending == "left" and request.act and request.act.phase == "upload"
    return ["none"] if unsent else ["none", request.route]


def _targets(case: Case) -> list[str]:
    """A commit shows in the content, unless that is held, trimmed, or lost in a race."""
    record, source = case.record, case.source
    if case.ending != "whole" and record.arrivals:
        if case.racy:
            return [*plan.targets_from(record.request.primary), "none"]
        if record.request.style == "continued" and source:
            return [arrival.target for arrival in record.arrivals if arrival.at >= source.at]
    return [source.target if source else "none"]


def _routings(case: Case, targets: list[str]) -> list[str]:
    """The header tells, unless a heartbeat or a first target had sent the headers before."""
    record = case.record
    unseen = case.ending == "left" and record.request.racy and record.request.style == "continued"
    taken_over = unseen or any(arrival.said for arrival in record.arrivals)
    if "x-backstay-routing" in record.headers and not taken_over:
        return [record.headers["x-backstay-routing"]]
    return [it for target in targets for it in (["none"] if target == "none" else _ROUTINGS)]
