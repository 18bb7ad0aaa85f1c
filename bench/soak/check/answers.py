"""Each answer was whole, or ended in an explicit error that had a cause."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from bench.soak import plan
from bench.soak.check.case import Case, ending_by
from bench.soak.check.formats.reading import ReadCall
from bench.soak.check.violation import Violation
from bench.soak.records import NEVER, Arrival, Call

_DENIAL = re.compile(r"\s*The call to the tool bash \([^)]*\) was denied.*?how to go on\.")
_FINAL_ERROR = re.compile(r"(session_(stopped|cancelled)|budget_exceeded|request_refused): .*\.$")
_TARGETS_ERROR = re.compile(r"Target '\w+' failed")


def check(case: Case) -> Iterator[Violation]:
    reading, source = case.reading, case.source
    if case.ending in ("quiet", "broken", "hung") and not reading.unreadable:
        yield case.violation("truncation", f"no finish and no error ({case.ending})")
    if reading.finish and not (source and source.finished):
        yield case.violation("invented-finish", f"no provider finished {reading.text[-80:]!r}")
    elif reading.unreadable:
        yield case.violation("unreadable", reading.unreadable)
    elif problem := _whole(case, source) if reading.finish and source else _partial(case):
        yield case.violation("wrong-answer", problem)
    if case.record.request.mistake and case.record.arrivals:
        yield case.violation("not-refused", f"its {case.record.request.mistake} was let through")
    if reading.error is not None and (problem := _cause(case)):
        yield case.violation("needless-error", f"{problem}: {case.record.status} {reading.error}")


def _whole(case: Case, source: Arrival) -> str | None:
    reading, record = case.reading, case.record
    if reading.error is not None:
        return "it has a finish and an error"
    text, denials = _DENIAL.subn("", reading.text)
    if text != _text(source):
        return f"the text is {text!r}, not {_text(source)!r}"
    first = _first_of(case, source)
    if first is None:
        return f"a provider was asked to go on from {source.said!r}, which none had said"
    if reading.reasoning != first.reasoning:
        return f"the reasoning is {reading.reasoning!r}, not {first.reasoning!r}"

    got = [call.id for call in reading.calls]
    kept = [call for call in source.calls if call.id in got]
    if got != [call.id for call in kept] or not all(map(_same, reading.calls, kept)):
        return f"the calls are {reading.calls}, not {source.calls}"
    allowed = {it.secret for it in record.rulings if it.status == 200 and it.decision != "deny"}
    for call in source.calls:
        if call.id not in got and (call.fate in ("free", "harmless") or call.secret in allowed):
            return f"{call.id} was allowed, and is missing"
    if denials != len(source.calls) - len(kept):
        return f"{len(source.calls) - len(kept)} calls are missing, and {denials} are said to be"
    finish = "limit" if record.request.at_limit else "calls" if kept else "stop"
    return None if reading.finish == finish else f"the finish is {reading.finish}, not {finish}"


def _partial(case: Case) -> str | None:
    """What came before the end is the start of one answer."""
    reading, source, request = case.reading, case.source, case.record.request
    text = _DENIAL.sub("", reading.text)
    if request.api == "messages":
        text = _FINAL_ERROR.sub("", text)  # It is told in text too.
    if source is None:
        return f"no provider said {reading}" if text or reading.reasoning or reading.calls else None
    if request.style == "whole" and not source.finished:
        return "whole delivery sent a part of an answer"
    first = _first_of(case, source)
    if not (
        first and _text(source).startswith(text) and first.reasoning.startswith(reading.reasoning)
    ):
        return f"{reading.reasoning!r} and {text!r} are not the start of {source}"
    made = {call.id: call for call in source.calls}
    for call in reading.calls:
        if call.id not in made or (call.closed and not _same(call, made[call.id])):
            return f"no provider made {call}"
    return None


def _cause(case: Case) -> str | None:
    record, request = case.record, case.record.request
    if case.ending in ("left", "killed"):  # Between its error and the end of the body.
        case = replace(case, ending=ending_by(str(case.reading.error)))
    if case.ending != "error":
        return None if _was_due(case) else f"nothing was to make it end '{case.ending}'"
    if request.mistake == "hook":
        return None if "request_refused" in str(case.reading.error) else "a wrong refusal"
    if request.mistake:
        status = {"json": 400, "model": 404}[request.mistake]
        return None if record.status == status else "a wrong refusal"
    if case.may_have_timed_out:  # The error must still be a target's.
        named = _TARGETS_ERROR.search(str(case.reading.error))
        passed_on = any(
            it.step.fault in (*plan.STATUSES, "error", "abort") for it in record.arrivals
        )
        return None if named or passed_on else "no target is blamed"
    blamed = record.arrivals if request.style == "hedged" else record.arrivals[-1:]
    if not any(arrival.step.fault for arrival in blamed):
        return "no provider failed"
    final = any(it.step.fault == "400" or _commits(case, it) for it in record.arrivals)
    if not final and len({it.target for it in record.arrivals}) < plan.ROUTE_LENGTH:
        return "a target was left untried"
    return None


def _was_due(case: Case) -> bool:
    record, story = case.record, case.story
    if case.ending == "drained":  # What was under way got its time.
        time_given = plan.DRAIN - 0.01 if record.arrivals else 0
        return record.ended > case.played.drains.get(record.place.life, NEVER) + time_given
    if case.ending == "over budget":
        sent = sum(
            bool(it.arrivals) or case.played.has_ended(it.place.life) for it in story.records
        )
        return 0 < record.request.affords <= sent
    if case.ending == "bad key" and story.issue and not case.knew(story.issue, record.began):
        return True
    return bool(case.orders(case.ending))


def _commits(case: Case, arrival: Arrival) -> bool:
    request, step = case.record.request, arrival.step
    flowing = request.stream and request.style != "whole"
    return flowing and step.fault in (*plan.BREAKS, "hang") and step.after > 0


def _text(arrival: Arrival) -> str:
    return (arrival.said or "") + arrival.text


def _first_of(case: Case, arrival: Arrival) -> Arrival | None:
    """The try that began the text which this one goes on with."""
    if arrival.said is None:
        return arrival
    for earlier in case.record.arrivals:
        if earlier.at < arrival.at and _text(earlier).startswith(arrival.said):
            return _first_of(case, earlier)
    return None


def _same(got: ReadCall, made: Call) -> bool:
    try:
        return got.closed and (got.name, json.loads(got.arguments)) == (made.name, made.arguments)
    except ValueError:
        return False
