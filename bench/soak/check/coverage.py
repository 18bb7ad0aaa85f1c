"""What really happened, by kind. A soak in which a kind never did has not tested it."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from bench.soak import plan
from bench.soak.check import budgets
from bench.soak.check.case import Case

Kind = tuple[str, str]

_PHASES = ("upload", "headers", "opening", "content", "backoff", "held", "anytime")
_MOMENTS = ("before content", "in text", "in a call", "unstreamed")
_RECOVERIES = ("state.failed", "state.recovered", "history.failed", "history.recovered")
_GROUPS = {
    "ending": ("whole", "error", "cancel", "stop", "left", "killed", "over budget", "bad key"),
    "whole, streamed": [f"{a}>{b}" for a, b in product(plan.APIS, plan.TARGETS)],
    "whole, unstreamed": [f"{a}>{b}" for a, b in product(plan.APIS, plan.TARGETS)],
    "whole, by route": plan.RACY_STYLES,
    "whole, with": (
        "reasoning",
        "calls",
        "output limit",
        "heartbeats",
        "a slow reader",
        *plan.ODD_STREAMS,
    ),
    "recovery": ("rescued", "pinned", "diverted", "continued", "repeat trimmed", "hedge won"),
    "fault": (*plan.STATUSES, *plan.NO_REPLY, "silence", "empty"),
    **{f"fault {moment}": (*plan.BREAKS, "hang") for moment in _MOMENTS[:-1]},
    "fault unstreamed": [fault for fault in (*plan.BREAKS, "hang") if fault != "done"],
    **dict.fromkeys(("left at", "cancel at", "stop at"), _PHASES),
    "stopped": ("session", "child", "client", "across a kill", "then resumed"),
    "approval": ("once", "session", "deny", "rule", "timed out", "abandoned"),
    "operator": ("reload", "bad-reload"),
    "budget spent": ("client", "session"),
    "revoked": ("in flight", "refused"),
    "met": ("kill -9 replica",),
    "mistake": ("json", "model"),
}
_IN_A_FLEET = {
    "met": ("SIGTERM supervisor", *plan.UPHEAVALS),
    "ending": ("drained",),
    "mistake": ("hook",),
    "logged": ("draining", "worker.replaced", *_RECOVERIES),
    "across replicas": ("session", "budget", "decision", "cancel", "stop", "revoke"),
    "without Redis": ("answered", "budget held"),
}


def required(*, fleet: bool) -> set[Kind]:
    groups = [*_GROUPS.items(), *(_IN_A_FLEET.items() if fleet else ())]
    return {(group, kind) for group, kinds in groups for kind in kinds}


def logged(log: bytes) -> Counter[Kind]:
    """The processes' own word that they met what was done to them."""
    return Counter({("logged", it): log.count(f'"{it}"'.encode()) for it in _IN_A_FLEET["logged"]})


def kinds(case: Case) -> Iterator[Kind]:
    record, request = case.record, case.record.request
    yield "ending", case.ending
    yield from _faults(case)
    yield from _stops(case)
    yield from _upheavals(case)
    yield from _crossings(case)
    if case.ending == "over budget":
        yield "budget spent", "client" if request.is_stored_client else "session"
    if request.affords and record.arrivals and (excuse := budgets.excuse(case)):
        yield "budget unchecked", excuse
    if case.ending == "whole":
        yield from _answer(case)
    if request.mistake and case.ending == "error":
        yield "mistake", request.mistake
    if request.act and record.acted and case.ending in ("left", "cancel", "stop"):
        yield f"{case.ending} at", request.act.phase
    for ruling in record.rulings:
        undecided = "timed out" if case.ending == "whole" else "abandoned"
        yield "approval", str(ruling.decision) if ruling.status == 200 else undecided


def _faults(case: Case) -> Iterator[Kind]:
    request = case.record.request
    for step in (arrival.step for arrival in case.record.arrivals):
        if step.fault in (*plan.BREAKS, "hang"):
            reached = (step.after > 0) + (step.after > request.thoughts + request.words)
            yield f"fault {_MOMENTS[reached if request.stream else -1]}", step.fault
        elif step.fault:
            yield "fault", step.fault


def _stops(case: Case) -> Iterator[Kind]:
    request = case.record.request
    if any(order.deed == "revoke" for order in case.orders(case.ending)):
        yield "revoked", "refused" if case.ending == "bad key" else "in flight"
    if request.first == "resume" and case.ending == "whole":
        yield "stopped", "then resumed"
    for order in case.orders("stop") if case.ending == "stop" else ():
        if order.acknowledged < case.record.began:
            who = {"crash": "across a kill", "stop-client": "client"}.get(order.deed)
            yield "stopped", who or ("child" if request.parent else "session")


def _upheavals(case: Case) -> Iterator[Kind]:
    record = case.record
    for span in case.played.upheavals:
        if span.life in (record.place.life, None) and span.within(record.began, record.ended):
            yield "met", span.name
    if case.cut_off and case.ending == "whole":
        yield "without Redis", "answered"
    if case.cut_off and record.request.affords and case.ending in ("whole", "over budget"):
        yield "without Redis", "budget held"


def _crossings(case: Case) -> Iterator[Kind]:
    record, boot = case.record, case.record.place.boot
    if not case.played.fleet:
        return
    if any(it.place.boot != boot and it.began < record.began for it in case.story.records):
        yield "across replicas", "budget" if case.ending == "over budget" else "session"
    if any(it.status == 200 and it.at.boot != boot for it in record.rulings):
        yield "across replicas", "decision"
    for order in case.orders(case.ending):
        if order.at.boot != boot:
            yield "across replicas", order.deed


def _answer(case: Case) -> Iterator[Kind]:
    record, request, reading, source = case.record, case.record.request, case.reading, case.source
    if source is None:
        return
    yield f"whole, {'' if request.stream else 'un'}streamed", f"{request.api}>{source.target}"
    yield "whole, by route", request.style
    routing, quirk = record.headers.get("x-backstay-routing"), source.step.quirk
    overtook = any(not it.step.fault and it.at < source.at for it in record.arrivals)
    applied = source.target == "chat" or quirk in ("dribble", "late-reset")
    happened = {
        ("whole, with", "reasoning"): reading.reasoning,
        ("whole, with", "a slow reader"): request.slow,
        ("whole, with", "calls"): reading.calls,
        ("whole, with", "output limit"): reading.finish == "limit",
        ("whole, with", "heartbeats"): any(chunk.startswith(b": ") for _, chunk in record.chunks),
        ("whole, with", str(quirk)): request.stream and quirk in plan.ODD_STREAMS and applied,
        ("recovery", str(routing)): routing not in (None, "primary"),
        ("recovery", "continued"): source.said,
        ("recovery", "repeat trimmed"): source.said and quirk == "repeat",
        ("recovery", "hedge won"): request.style == "hedged" and overtook,
        ("approval", "rule"): "rule" in request.fates,
    }
    yield from (kind for kind, did in happened.items() if did)
