"""What this process knows of its targets: who is failing, and who is full."""

import asyncio
import hashlib
import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from proxy.config import Config, Route, Target
from proxy.core.admin import RouteHealth, TargetReport
from proxy.core.bounded import Bounded
from proxy.core.clock import Clock
from proxy.core.failure import Failure, FailureKind
from proxy.core.request import Caller, Request
from proxy.core.secrets import mask
from proxy.core.turn import Outcome, Turn
from proxy.routing.breaker import Circuit, RetryBudget, rest_until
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
_MOST_RESTS = 16384
_MOMENT = 3.0
"""Seconds within which two requests' failures at a target are taken for one outage."""
_NO_FAILURE = None, -math.inf


@dataclass(slots=True)
class _TargetHealth:
    circuit: Circuit = field(default_factory=Circuit)
    retries: RetryBudget = field(default_factory=RetryBudget)
    signs: Signs = field(default_factory=Signs)
    users: set[tuple[str, str]] = field(default_factory=set)
    """The routes and targets that have been sent to it."""
    last_failure: tuple[object, float] = _NO_FAILURE
    """The mark of the slot whose attempt was the last to fail, and when."""
    next_failure: asyncio.Event = field(default_factory=asyncio.Event)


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
        self._records: Bounded[Key, _TargetHealth] = Bounded(_MOST_KEYS)
        self.rests: Bounded[bytes, float] = Bounded(_MOST_RESTS)
        """Until when a target rests for one forwarded credential, by `_rest_key`."""
        self.busy: defaultdict[str, int] = defaultdict(int)
        """The requests at each provider."""

    def configure(self, config: Config) -> None:
        """A provider that has left the config stays, as a request may still be bound for it."""
        self.config = config
        self.providers |= config.providers
        self._history.configure(config)
        if config.breaker is None:
            self.rests.clear()
            for record in self._records.values():
                record.circuit = Circuit()

    def is_full(self, target: Target) -> bool:
        limit = self.providers[target.provider].concurrent
        return limit is not None and self.busy[target.provider] >= limit

    def admits(self, target: Target, model: str, caller: Caller) -> bool:
        key = target.provider, target.model or model
        if self.rests and self.rest_for(key, caller):
            return False
        if (known := self._records.get(key)) is None or not known.circuit.is_open:
            return True
        return self._record(key).circuit.admits(self.clock())

    def why_down(self, target: Target, model: str, caller: Caller) -> FailureKind | None:
        key = target.provider, target.model or model
        if (circuit := self._record(key).circuit).is_open:
            return circuit.reason
        return FailureKind.RATE_LIMITED if self.rest_for(key, caller) else None

    def rest_for(self, key: Key, caller: Caller) -> float | None:
        """When the target's rest for this caller's credential ends, if it has one."""
        if not self.providers[key[0]].forward_auth:
            return None
        until = self.rests.get(_rest_key(key, caller), 0.0)
        return until if until > self.clock() else None

    def slot(
        self, route: Route, target: Target, request: Request, caller: Caller, *, resumed: bool
    ) -> "TargetSlot":
        """`resumed`: the request has been there, and has been counted."""
        key = target.provider, target.model or request.model
        # Counting tokens can work, or not, whatever state the model is in.
        counts = request.endpoint.generates or request.endpoint.embeds
        (record := self._record(key)).users.add(user := (route.name, target.name))
        return TargetSlot(self, record, key, user, caller, counts, resumed)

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
        if (record := self._records.get(key)) is None:
            record = self._records[key] = _TargetHealth()
        self._records.move_to_end(key)
        return record


def _rest_key(key: Key, caller: Caller) -> bytes:
    """A digest, so that no credential outlives its request."""
    return hashlib.sha256(ascii((key, sorted(caller.credentials.items()))).encode()).digest()


class TargetSlot:
    """One request's place at one target, retries included. It must be ended with `leave`."""

    def __init__(
        self,
        health: Health,
        record: _TargetHealth,
        key: Key,
        names: tuple[str, str],
        caller: Caller,
        counts: bool,
        resumed: bool,
    ) -> None:
        self._health, self._record = health, record
        self._circuit, self._retries, self._signs = record.circuit, record.retries, record.signs
        self._key = key
        self._names = names
        self._caller = caller
        self._counts = counts
        self._resumed = resumed
        self._mark = object()
        """Stands for the slot where that would keep the caller's headers in memory."""
        self._left = False
        self.fails_others = False
        """Whether its last failure came moments after another request's."""
        self._era = self._circuit.era
        now = health.clock()
        self._waiting_since = now if counts else None
        if not resumed:
            self._retries.count_request(now)
        self._rest = health.rest_for(key, caller) if health.rests else None
        """The caller's rest that it met or began. Its answer ends that one, and no later one."""
        health.busy[key[0]] += 1
        if counts and self._circuit.is_open and self._circuit.admits(now):
            self._circuit.trial = self

    def may_retry(self, *, last: bool) -> bool:
        """An open target gets no second try while there is anywhere else to go."""
        return last or not self._circuit.is_open

    def take_retry(self) -> bool:
        """False if the target's budget of retries is spent."""
        return self._retries.take(self._health.clock())

    async def stays_quiet(self, seconds: float) -> bool:
        """Waits that long, unless another request fails there first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._record.next_failure.wait()
                return False
        return True

    def attempt_failed(self, failure: Failure) -> None:
        record, now = self._record, self._health.clock()
        mark, at = record.last_failure
        rest = self._health.rest_for(self._key, self._caller)
        is_recent = mark is not self._mark and now - at < _MOMENT
        self.fails_others = is_recent or rest not in (None, self._rest)
        if self._is_its_fault(failure):
            record.last_failure = self._mark, now
            record.next_failure.set()
            record.next_failure = asyncio.Event()
        else:
            self._rest_for_caller(failure)

    def responded(self) -> None:
        circuit, self._waiting_since = self._circuit, None
        if not self._counts:
            return
        self._signs.heard(self._health.clock())
        circuit.losses = 0
        if self._record.last_failure[0] is self._mark:
            self._record.last_failure = _NO_FAILURE  # It was a blip, and the retry has mended it.
        if self._rest and self._rest == self._health.rest_for(self._key, self._caller):
            del self._health.rests[_rest_key(self._key, self._caller)]
        if circuit.is_open and circuit.era == self._era:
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
        """The request has given up on the target, at least for now."""
        config, circuit, now = self._health.config, self._circuit, self._health.clock()
        self._waiting_since = None
        if not self._is_its_fault(failure):
            return
        rest = failure.wait if config.retry.max_wait < failure.wait < math.inf else 0
        if self._resumed and not rest:
            return
        self._signs.ended(now, answered=False)
        # An outage's time-outs go on arriving long after it, and would prolong it.
        if config.breaker and (circuit.era == self._era or rest):
            was_open = circuit.is_open
            circuit.failed(failure.kind, now, rest, config.breaker)
            if circuit.is_open and not was_open:
                self._announce_down(failure.kind, failure.replied, mask(failure.message))

    def lost(self) -> None:
        """A hedge that began later had content first."""
        rules, circuit = self._health.config.breaker, self._circuit
        if rules and circuit.era == self._era:
            was_open = circuit.is_open
            circuit.lost(self._health.clock(), rules)
            if circuit.is_open and not was_open:
                error = f"Target '{self._names[1]}' lost {circuit.losses} hedges in a row."
                self._announce_down(FailureKind.TIMEOUT, None, error)

    def leave(self) -> None:
        self._health.busy[self._key[0]] -= not self._left
        self._left = True
        if (since := self._waiting_since) is not None:
            now, self._waiting_since = self._health.clock(), None
            self._signs.gave_up(now, now - since)
        if self._circuit.trial is self:
            self._circuit.trial = None

    def _is_its_fault(self, failure: Failure) -> bool:
        # A 4xx for the caller's own key is about the caller.
        callers = self._health.providers[self._key[0]].forward_auth and 400 <= failure.status < 500
        return self._counts and is_targets_fault(failure) and not callers

    def _rest_for_caller(self, failure: Failure) -> None:
        health, rules = self._health, self._health.config.breaker
        # A request that is too large ever to pass says nothing of the caller's next.
        is_limit = failure.status == 429 and is_targets_fault(failure) and failure.wait < math.inf
        if rules and is_limit and self._counts:
            key = _rest_key(self._key, self._caller)
            self._rest = rest_until(health.clock(), failure.wait, rules)
            health.rests[key] = max(self._rest, health.rests.get(key, 0.0))

    def _announce_down(self, reason: FailureKind, status: int | None, error: str) -> None:
        until = self._circuit.until
        self._health.bus.emit(TargetDown(*self._names, *self._key, reason, until, status, error))
