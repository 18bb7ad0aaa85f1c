"""What this process knows of its targets: who is failing, and who is full."""

import math
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from msgspec.structs import replace

from proxy.config import Config, Route, Target
from proxy.core.admin import TargetReport
from proxy.core.clock import Clock
from proxy.core.failure import Failure, FailureKind
from proxy.core.request import Request
from proxy.routing.breaker import Circuit, RetryBudget
from proxy.routing.recovery import is_targets_fault
from proxy.telemetry.events import AttemptEnded, Bus, TargetDown, TargetUp
from proxy.telemetry.traffic import TargetReports

Key = tuple[str, str]
"""A provider and the model that it is sent. Routes that share one share its health."""

# Clients choose model names, so only those most recently asked for are remembered.
_MOST_KEYS = 4096
_FORGOTTEN_MODEL = 300.0


@dataclass(slots=True)
class _TargetHealth:
    circuit: Circuit = field(default_factory=Circuit)
    retries: RetryBudget = field(default_factory=RetryBudget)
    wanted_at: float = 0.0
    users: set[tuple[str, str]] = field(default_factory=set)
    """The routes and targets that have been sent to it."""


class Health:
    def __init__(self, config: Config, bus: Bus, clock: Clock) -> None:
        self.config = config
        self.providers = dict(config.providers)
        self.bus = bus
        self.clock = clock
        self._history = TargetReports(config, clock)
        bus.subscribe(self._history.count, AttemptEnded)
        self._records: OrderedDict[Key, _TargetHealth] = OrderedDict()
        self.busy: Counter[str] = Counter()
        """The requests at each provider."""

    def configure(self, config: Config) -> None:
        """A provider that has left the config stays, as a request may still be bound for it."""
        self.config = config
        self.providers |= config.providers
        self._history.configure(config)
        if config.breaker is None:
            self._records.clear()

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

    def _report(self, route: Route, target: Target) -> TargetReport:
        outage = self._outage(route, target)
        return replace(
            self._history.of(route.name, target.name),
            up=outage is None,
            down_until=outage.until if outage else None,
            in_flight=self.busy[target.provider],
        )

    def _outage(self, route: Route, target: Target) -> Circuit | None:
        """The open breaker that a target is under, if any. It may be sent many models."""
        records = [
            record
            for (provider, model), record in self._records.items()
            if provider == target.provider
            and (
                (route.name, target.name) in record.users
                or (model == target.model if target.model else route.matches(model))
            )
        ]
        # A model that nobody asks for any more gets no trial, and would stay down for ever.
        recent = max((each.wanted_at for each in records), default=0) - _FORGOTTEN_MODEL
        circuits = (each.circuit for each in records if each.wanted_at >= recent)
        return next((each for each in circuits if each.is_open), None)

    def _record(self, key: Key) -> _TargetHealth:
        record = self._records.get(key) or self._records.setdefault(key, _TargetHealth())
        record.wanted_at = self.clock()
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
        self._circuit, self._retries = record.circuit, record.retries
        self._key = key
        self._names = names
        self._counts = counts
        self._left = False
        self._era = self._circuit.era
        now = record.wanted_at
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
        circuit = self._circuit
        if self._counts and circuit.is_open and circuit.era == self._era:
            circuit.responded()
            self._era = circuit.era
            self._health.bus.emit(TargetUp(*self._names, *self._key))

    def succeeded(self) -> None:
        if self._counts and not self._circuit.is_open:
            self._circuit.failures = 0

    def failed(self, failure: Failure) -> None:
        config, circuit = self._health.config, self._circuit
        # A 4xx for the caller's own key is about the caller.
        callers = self._health.providers[self._key[0]].forward_auth and 400 <= failure.status < 500
        if not (config.breaker and self._counts and is_targets_fault(failure)) or callers:
            return
        was_open = circuit.is_open
        rest = failure.wait if config.retry.max_wait < failure.wait < math.inf else 0
        if circuit.era != self._era and not rest:
            return  # An outage's time-outs go on arriving long after it, and would prolong it.
        circuit.failed(failure.kind, self._health.clock(), rest, config.breaker)
        if circuit.is_open and not was_open:
            event = TargetDown(*self._names, *self._key, failure.kind, circuit.until)
            self._health.bus.emit(event)

    def leave(self) -> None:
        self._health.busy[self._key[0]] -= not self._left
        self._left = True
        if self._circuit.trial is self:
            self._circuit.trial = None
