"""What this process knows of its targets: who is failing, and who is full."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from proxy.config import Config, Route, Target
from proxy.core.admin import RouteHealth, TargetReport
from proxy.core.clock import Clock
from proxy.core.failure import Failure, FailureKind
from proxy.core.request import Request
from proxy.core.secrets import mask
from proxy.core.turn import Outcome, Turn
from proxy.routing.breaker import Circuit, RetryBudget
from proxy.routing.judgement import Signs, Streak, judge_route, judge_target
from proxy.routing.plan import is_stranded
from proxy.routing.recovery import is_targets_fault
from proxy.telemetry.events import AttemptEnded, Bus, RequestFinished, TargetDown, TargetUp
from proxy.telemetry.traffic import TargetReports

Key = tuple[str, str]
"""A provider and the model that it is sent. Routes that share one share its health."""

# Clients choose model names, so only those most recently asked for are remembered.
_MOST_KEYS = 4096
# A client that leaves sooner has more likely changed its mind than given up.
_PATIENT_CLIENT = 10.0


@dataclass(slots=True)
class _TargetHealth:
    circuit: Circuit = field(default_factory=Circuit)
    retries: RetryBudget = field(default_factory=RetryBudget)
    signs: Signs = field(default_factory=Signs)
    users: set[tuple[str, str]] = field(default_factory=set)
    """The routes and targets that have been sent to it."""


class Health:
    def __init__(
        self, config: Config, bus: Bus, clock: Clock, disabled: Collection[str] = ()
    ) -> None:
        """`disabled` are providers, and the store keeps it up to date."""
        self._disabled = disabled
        self.config = config
        self.providers = dict(config.providers)
        self.bus = bus
        self.clock = clock
        self._history = TargetReports(config, clock)
        bus.subscribe(self._history.count, AttemptEnded)
        self._streaks: defaultdict[str | None, Streak] = defaultdict(Streak)
        bus.subscribe(self._finished, RequestFinished)
        self._records: OrderedDict[Key, _TargetHealth] = OrderedDict()
        self.busy: defaultdict[str, int] = defaultdict(int)
        """The requests at each provider."""

    def configure(self, config: Config) -> None:
        """A provider that has left the config stays, as a request may still be bound for it."""
        self.config = config
        self.providers |= config.providers
        self._history.configure(config)
        if config.breaker is None:
            for record in self._records.values():
                record.circuit = Circuit()

    def is_full(self, target: Target) -> bool:
        limit = self.providers[target.provider].concurrent
        return limit is not None and self.busy[target.provider] >= limit

    def admits(self, target: Target, model: str) -> bool:
        key = target.provider, target.model or model
        if (known := self._records.get(key)) is None or not known.circuit.is_open:
            return True
        return self._record(key).circuit.admits(self.clock())

    def why_down(self, target: Target, model: str) -> FailureKind | None:
        circuit = self._record((target.provider, target.model or model)).circuit
        return circuit.reason if circuit.is_open else None

    def slot(self, route: Route, target: Target, request: Request) -> "TargetSlot":
        key = target.provider, target.model or request.model
        # Counting tokens can work, or not, whatever state the model is in.
        counts = request.endpoint.generates or request.endpoint.embeds
        (record := self._record(key)).users.add(user := (route.name, target.name))
        return TargetSlot(self, record, key, user, counts)

    def reports(self) -> list[TargetReport]:
        return [self._report(route, each) for route in self.config.routes for each in route.targets]

    def routes(self, reports: list[TargetReport]) -> dict[str, RouteHealth]:
        stranded = {it.name for it in self.config.routes if is_stranded(it, self._disabled)}
        return {
            name: "disabled"
            if name in stranded
            else judge_route([*targets], self._streaks[name], self.clock())
            for name, targets in groupby(reports, lambda each: each.route)
        }

    def _report(self, route: Route, target: Target) -> TargetReport:
        models = {
            model: (record.signs, record.circuit)
            for (provider, model), record in self._records.items()
            if provider == target.provider
            and (
                model == target.model
                if target.model
                else (route.name, target.name) in record.users or route.matches(model)
            )
        }
        report = self._history.of(route.name, target.name)
        report = replace(report, in_flight=self.busy[target.provider])
        if target.provider in self._disabled:
            return replace(report, health="disabled")
        return judge_target(report, models, self.clock())

    def _finished(self, event: RequestFinished) -> None:
        turn, streak = event.turn, self._streaks[event.turn.route]
        if turn.outcome is Outcome.OK:
            streak.length = 0
        elif turn.outcome in (Outcome.FAILED, Outcome.INTERRUPTED) or self._met_silence(turn):
            streak.length += 1
            streak.last_at = self.clock()

    def _met_silence(self, turn: Turn) -> bool:
        return turn.unanswered and self.clock() - turn.started_at >= _PATIENT_CLIENT

    def _record(self, key: Key) -> _TargetHealth:
        record = self._records.get(key) or self._records.setdefault(key, _TargetHealth())
        self._records.move_to_end(key)
        if len(self._records) > _MOST_KEYS:
            self._records.popitem(last=False)
        return record


class TargetSlot:
    """One request's place at one target, retries included. It must be ended with `leave`."""

    def __init__(
        self, health: Health, record: _TargetHealth, key: Key, names: tuple[str, str], counts: bool
    ) -> None:
        self._health = health
        self._circuit, self._retries, self._signs = record.circuit, record.retries, record.signs
        self._key = key
        self._names = names
        self._counts = counts
        self._left = False
        self._era = self._circuit.era
        now = health.clock()
        self._waiting_since = now if counts else None
        self._retries.count_request(now)
        health.busy[key[0]] += 1
        if counts and self._circuit.is_open and self._circuit.admits(now):
            self._circuit.trial = self

    def may_retry(self, *, last: bool) -> bool:
        """An open target gets no second try while there is anywhere else to go."""
        return (last or not self._circuit.is_open) and self._retries.has_room(self._health.clock())

    def count_retry(self) -> None:
        self._retries.count_retry(self._health.clock())

    def responded(self) -> None:
        circuit, self._waiting_since = self._circuit, None
        if self._counts:
            self._signs.heard(self._health.clock())
        if self._counts and circuit.is_open and circuit.era == self._era:
            circuit.responded()
            self._era = circuit.era
            self._health.bus.emit(TargetUp(*self._names, *self._key))

    def skipped(self) -> None:
        """It was sent nothing, so it has kept nobody waiting."""
        self._waiting_since = None

    def succeeded(self) -> None:
        if not self._counts:
            return
        self._signs.ended(self._health.clock(), answered=True)
        if not self._circuit.is_open:
            self._circuit.failures = 0

    def failed(self, failure: Failure) -> None:
        config, circuit = self._health.config, self._circuit
        self._waiting_since = None
        # A 4xx for the caller's own key is about the caller.
        callers = self._health.providers[self._key[0]].forward_auth and 400 <= failure.status < 500
        if not (self._counts and is_targets_fault(failure)) or callers:
            return
        self._signs.ended(self._health.clock(), answered=False)
        if not config.breaker:
            return
        was_open = circuit.is_open
        rest = failure.wait if config.retry.max_wait < failure.wait < math.inf else 0
        if circuit.era != self._era and not rest:
            return  # An outage's time-outs go on arriving long after it, and would prolong it.
        circuit.failed(failure.kind, self._health.clock(), rest, config.breaker)
        if circuit.is_open and not was_open:
            error = mask(failure.message)
            self._health.bus.emit(
                TargetDown(
                    *self._names, *self._key, failure.kind, circuit.until, failure.replied, error
                )
            )

    def leave(self) -> None:
        self._health.busy[self._key[0]] -= not self._left
        self._left = True
        if (since := self._waiting_since) is not None:
            now, self._waiting_since = self._health.clock(), None
            self._signs.gave_up(now, now - since)
        if self._circuit.trial is self:
            self._circuit.trial = None
