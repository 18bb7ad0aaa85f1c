"""What a request's tries should have added to the counters, going by what providers did."""

from bench.soak import plan
from bench.soak.check.case import Case
from bench.soak.check.metrics.tally import Tally
from bench.soak.records import Arrival

_RESULTS = {
    "400": "request",
    "401": "account",
    "spent": "account",
    "overflow": "context",
    "429": "rate_limited",
    **dict.fromkeys(("408", "500", "503", "529", "error", "abort"), "server"),
    **dict.fromkeys(("drop", "drop-reset", "reset"), "connection"),
    **dict.fromkeys(("close", "garbage", "done", "torn", "empty"), "malformed"),
    **dict.fromkeys(plan.STALLS, "timeout"),
}
_INPUT_TOKENS = 10
_TRIES = 2


def count(tally: Tally, case: Case) -> None:
    record, request = case.record, case.record.request
    cut_short = case.ending not in ("whole", "error")
    # The results that a race can give any try, even one that then reaches no provider.
    races = ["timeout"] if case.may_have_timed_out else []
    if case.racy and (cut_short or request.style == "hedged"):
        races.append("cancelled")

    def add(target: str, results: list[str], sure: bool = False, by: int = 1) -> None:
        tally.add(
            "attempts_total", sure, by, route=[request.route], target=[target], result=results
        )

    for arrival in record.arrivals:
        planned = _planned(arrival, request.stream)
        results = ["cancelled" if arrival.step.waits and cut_short else planned]
        if not (case.ending == "whole" and arrival is case.source):
            results += races
        # A pooled connection that dies unanswered is replaced within the same attempt, if it dies
        # at once. So is a signature that is refused, unless its keys are new.
        may_be_replaced = arrival.reused and arrival.step.fault in plan.NO_REPLY
        is_signed_again = (arrival.target, arrival.step.fault) == ("bedrock", "401")
        add(arrival.target, results, sure=not (may_be_replaced or is_signed_again))
        _tokens(tally, case, arrival, sure=len(results) == 1)
    for target in plan.targets_from(request.primary) if races else ():
        add(target, races, by=_TRIES)
    if request.style == "refused":
        add("refuser", ["connection", *races], by=_TRIES)


def _planned(arrival: Arrival, stream: bool) -> str:
    fault = arrival.step.fault
    if fault == "error" and not stream and arrival.target in ("bedrock", "converse"):
        return "malformed"  # Only its status tells Bedrock's error from any other object.
    return _RESULTS[fault] if fault else "ok"


def _tokens(tally: Tally, case: Case, arrival: Arrival, sure: bool) -> None:
    request, step = case.record.request, arrival.step
    opened = step.fault in (None, *plan.BREAKS, "hang")
    if request.stream and step.quirk == "rechunked" and arrival.target == "chat":
        return
    answered = arrival.finished and not (step.waits and case.ending != "whole")
    if answered or (step.fault == "abort" and (arrival.target == "gemini" or not request.stream)):
        output = arrival.pieces
    elif not (request.stream and opened):
        return
    elif arrival.target in ("messages", "bedrock"):
        output, sure = 1, sure and not step.waits  # Its opening tells a usage.
    elif arrival.target == "converse" and step.fault in ("abort", "done"):
        output = 1  # So does its end marker.
    elif (
        arrival.target == "gemini"
    ):  # Each chunk tells the input, and a call's is its second piece.
        has_chunk = step.after > (0 if arrival.text or arrival.reasoning else 1)
        output, sure = 0, sure and has_chunk and not step.waits
    else:
        return
    for kind, tokens in (("input", _INPUT_TOKENS), ("output", output)):
        labels = {"route": [request.route], "target": [arrival.target], "kind": [kind]}
        tally.add("tokens_total", sure, tokens, **labels)
