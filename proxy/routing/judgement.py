"""The one judgement of health, which `backstay status`, the console and the alerts all show."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from proxy.core.admin import Finding, RouteHealth, TargetHealth, TargetReport, Verdict
from proxy.core.fleet import ReplicaView, differences
from proxy.core.text import shorten
from proxy.routing.breaker import Circuit

_RECENT = 30.0
_FAILING_SHARE = 0.1
_TRIAL_OVERDUE = 10.0
# One caller may leave for its own reasons, and so may several that have hardly waited.
_SILENT_REQUESTS, _SILENT_SECONDS = 2, 15.0
_FAILING_ROUTE = 3
_STALE = 300.0
_MOST_MODELS_NAMED = 5

_AILMENTS: dict[TargetHealth, str] = {
    "down": "is down",
    "silent": "is not answering",
    "failing": "is failing",
    "untried": "has not been tried since it was down",
}
"""The worst first."""


@dataclass(slots=True)
class Signs:
    """What requests have shown of one model at one provider, with or without a breaker."""

    results: deque[tuple[float, bool]] = field(default_factory=lambda: deque(maxlen=50))
    """When each of the last ended, and whether it was answered."""
    tried_at: float = 0.0
    abandoned: int = 0
    """The requests that were given up with no word from it, since its last word."""
    waited: float = 0.0
    """How long those had waited, in all."""

    def heard(self, now: float) -> None:
        self.tried_at, self.abandoned, self.waited = now, 0, 0.0

    def ended(self, now: float, *, answered: bool) -> None:
        self.heard(now)
        self.results.append((now, answered))

    def gave_up(self, now: float, waited: float) -> None:
        self.tried_at = now
        self.abandoned += 1
        self.waited += waited


@dataclass(slots=True)
class Streak:
    """A route's requests that have got no whole answer since the last that did."""

    length: int = 0
    last_at: float = 0.0


def judge_target(
    report: TargetReport, models: Mapping[str, tuple[Signs, Circuit]], now: float
) -> TargetReport:
    """A target that passes on the client's model is serving while any one of them is."""
    tried_at = max((signs.tried_at for signs, _ in models.values()), default=0.0)
    # A model that nobody asks for any more gets no trial, and says nothing of the others.
    states = {
        name: _judge_model(signs, circuit, now)
        for name, (signs, circuit) in models.items()
        if signs.tried_at and signs.tried_at >= tried_at - _STALE
    }
    if not states:
        return replace(report, health="unused")
    sick = [name for state in _AILMENTS for name in states if states[name] == state]
    if len(sick) < len(states):
        named = [shorten(name, 100) for name in sick[:_MOST_MODELS_NAMED]]
        return replace(report, health="up", tried_at=tried_at, sick_models=named)
    signs, circuit = models[sick[0]]
    return replace(
        report,
        health=states[sick[0]],
        tried_at=tried_at,
        unanswered=signs.abandoned,
        up=not circuit.is_open,
        down_until=circuit.until if circuit.is_open else None,
    )


def _judge_model(signs: Signs, circuit: Circuit, now: float) -> TargetHealth:
    if signs.abandoned >= _SILENT_REQUESTS and signs.waited >= _SILENT_SECONDS:
        return "silent"
    if circuit.is_open:
        rested = max(circuit.until, signs.tried_at) + _TRIAL_OVERDUE
        return "untried" if circuit.trial is None and now > rested else "down"
    if not signs.results:
        return "up"
    # Time alone heals nothing: on a quiet target the last result stands.
    recent = [ok for at, ok in signs.results if at > now - _RECENT] or [signs.results[-1][1]]
    recoveries = sum(after and not before for before, after in pairwise(recent))
    unsteady = not recent[-1] or recoveries > 1
    return "failing" if unsteady and recent.count(False) > _FAILING_SHARE * len(recent) else "up"


def judge_route(targets: Sequence[TargetReport], streak: Streak, now: float) -> RouteHealth:
    """`down` pages someone, so it takes more than one failure, or clients' own mistakes."""
    targets = [each for each in targets if each.health != "disabled"]
    sick = [each.health in _AILMENTS for each in targets]
    persists = streak.length >= _FAILING_ROUTE
    if all(each.health == "down" for each in targets):
        return "down"
    lately = any(it.health in _AILMENTS and now - (it.tried_at or 0) < _STALE for it in targets)
    if persists and lately and now - streak.last_at < _STALE:
        return "down"
    return "failing" if persists or (streak.length and all(sick)) else "up"


def verdict(
    routes: Mapping[str, RouteHealth],
    targets: Sequence[TargetReport],
    *,
    store_up: bool,
    ready: bool,
    replicas: Sequence[ReplicaView] = (),
) -> Verdict:
    """What costs clients their answers comes before what a fallback covers."""
    findings = [
        Finding("bad", f"Route {name} is {state}")
        for state in ("down", "failing")
        for name in routes
        if routes[name] == state
    ]
    findings += [
        Finding("bad", f"Route {name} has no enabled target")
        for name in routes
        if routes[name] == "disabled"
    ]
    if not store_up:
        findings.append(Finding("bad", "The store is down"))
    findings += [Finding("warn", text) for text in dict.fromkeys(_ailments(targets))]
    findings += [
        Finding("warn", f"Replicas differ in {what}")
        for what, differs in differences(replicas).items()
        if differs
    ]
    if not ready:
        findings.append(Finding("warn", "The proxy is not ready"))
    first, *others = findings or [Finding("good", "All targets are up")]
    return Verdict(first, others)


def _ailments(targets: Sequence[TargetReport]) -> Iterable[str]:
    serving = {each.provider for each in targets if each.health == "up"}
    for state, words in _AILMENTS.items():
        for each in targets:
            if each.health == state:
                where = f" on {each.route}" if each.provider in serving else ""
                yield f"{each.provider} {words}{where}"
    for each in targets:
        if each.health == "disabled":
            yield f"{each.provider} is disabled"
        elif each.sick_models:
            yield f"{each.provider} is serving, but not {', '.join(each.sick_models)}"
