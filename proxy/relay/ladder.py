"""Taking a request down its targets until one answers."""

import time
from dataclasses import dataclass
from functools import partial

from tenacity import AsyncRetrying, RetryCallState, retry_if_result, wait_random_exponential

from proxy.config import Config, Target
from proxy.dialects import DIALECTS
from proxy.model.clock import Clock
from proxy.model.failure import Failure, ProxyError
from proxy.model.session import Rescue, Standing
from proxy.model.turn import AttemptRecord, Outcome, Routing
from proxy.policy import recovery
from proxy.policy.plan import Plan, plan
from proxy.policy.recovery import Recovery
from proxy.relay import counting
from proxy.relay.attempt import Attempt
from proxy.relay.exchange import Exchange
from proxy.store import Store
from proxy.telemetry.events import AttemptEnded, AttemptFailed, Bus, SessionRescued
from proxy.translation.crossing import Crossing
from proxy.upstream.provider import Upstreams


@dataclass(frozen=True, slots=True)
class Relay:
    config: Config
    upstreams: Upstreams
    store: Store
    bus: Bus
    clock: Clock

    async def run(self, exchange: Exchange) -> None:
        """Gives the exchange's writer a whole answer, or raises ProxyError."""
        request, session = exchange.request, exchange.session
        standing = Standing()
        if session and session.sticky:
            standing = await self.store.standing(session.id, exchange.route.name)
        exchange.writer.note("rescues", len(standing.rescues))
        crossing = Crossing(self.config, exchange.route, request, exchange.turn)
        if not counting.is_pinned_away(exchange, crossing, standing.pinned_to):
            try:
                return await self._relay(exchange, crossing, standing.pinned_to)
            except ProxyError as error:
                if not counting.is_uncounted(exchange, crossing, error):
                    raise
        return await counting.answer_with_estimate(exchange)

    async def _relay(self, exchange: Exchange, crossing: Crossing, pinned_to: str | None) -> None:
        request = exchange.request
        chosen = plan(exchange.route, request, crossing, pinned_to)
        if request.stream:
            exchange.writer.begin_stream(
                DIALECTS[request.endpoint.api].encoder(request, exchange.turn.id),
                heartbeat=self.config.heartbeat,
                stall_limit=self.config.timeouts.response,
            )
        await _Ladder(self, exchange, crossing, chosen).descend()
        await exchange.outlet.settle()


@dataclass(frozen=True, slots=True)
class _Setback:
    failure: Failure
    recovery: Recovery
    committed: bool


class _Ladder:
    def __init__(self, relay: Relay, exchange: Exchange, crossing: Crossing, chosen: Plan) -> None:
        self._relay = relay
        self._exchange = exchange
        self._crossing = crossing
        self._plan = chosen
        self._failures: list[Failure] = []
        """The last failure of each target given up on."""
        self._tries = 0

    async def descend(self) -> None:
        for target in filter(self._crossing.takes, self._plan.targets):
            self._tries = 0
            setback = await self._try(target)
            if setback and setback.recovery is Recovery.RETRY:
                setback = await self._retry(target, setback)
            if setback is None:
                return
            if setback.recovery is Recovery.REPORT:
                self._give_up(Outcome.INTERRUPTED if setback.committed else Outcome.FAILED)
                raise recovery.reported(setback.failure, committed=setback.committed)
            self._failures.append(setback.failure)
        self._give_up(Outcome.FAILED)
        raise self._crossing.explained(recovery.exhausted(self._failures))

    async def _retry(self, target: Target, first: _Setback) -> _Setback | None:
        """tenacity is entered only here, since it costs about as much as relaying a request."""
        rules = self._relay.config.retry
        jitter = wait_random_exponential(rules.backoff, rules.max_wait, min=rules.backoff / 2)
        pending = [first]

        async def again() -> _Setback | None:
            return pending.pop() if pending else await self._try(target)

        def wait(state: RetryCallState) -> float:
            asked: float = state.outcome.result().failure.wait if state.outcome else 0.0
            return min(asked + jitter(state), rules.max_wait)

        worth_it = retry_if_result(lambda it: it is not None and it.recovery is Recovery.RETRY)
        return await AsyncRetrying(retry=worth_it, wait=wait)(again)

    async def _try(self, target: Target) -> _Setback | None:
        relay, exchange = self._relay, self._exchange
        self._tries += 1
        upstream = relay.upstreams[target.provider]
        leg, commit = self._crossing.leg(target), partial(self._commit, target)
        attempt = Attempt(relay.config, exchange, target, leg, upstream, commit)
        started_at, began = relay.clock(), time.perf_counter()
        failure: Failure | None = None
        try:
            failure = await attempt.run(last=target is self._plan.targets[-1])
        finally:
            result = failure.kind if failure else "ok" if attempt.answered else "cancelled"
            duration = round(time.perf_counter() - began, 4)
            error = failure.message if failure else None
            record = AttemptRecord(target.name, result, started_at, duration, error)
            exchange.turn.attempts.append(record)
            ended, turn = AttemptFailed if failure else AttemptEnded, exchange.turn
            route = exchange.route.name
            relay.bus.emit(ended(turn.id, turn.session, route, target.name, result, error))
        if failure is None:
            return None
        exchange.writer.transcript.begun = attempt.committed
        if not attempt.committed and self._crossing.mend(target, failure):
            self._tries -= 1
            return await self._try(target)
        next_step = recovery.recover(
            failure,
            committed=attempt.committed,
            primary=target is exchange.route.targets[0],
            attempts_left=self._tries < relay.config.retry.attempts,
            max_wait=relay.config.retry.max_wait,
        )
        return _Setback(failure, next_step, attempt.committed)

    async def _commit(self, target: Target) -> None:
        exchange = self._exchange
        turn, writer = exchange.turn, exchange.writer
        if not self._failures:
            turn.routing = self._plan.routing
        elif exchange.request.endpoint.generates and recovery.is_targets_fault(self._failures[0]):
            turn.routing = Routing.RESCUED
        else:
            turn.routing = Routing.DIVERTED
        turn.target = target.name
        if exchange.request.stream:
            turn.time_to_first_token = round(time.perf_counter() - exchange.arrived, 4)
        writer.note("target", target.name)
        writer.note("model", target.model or exchange.request.model)
        writer.note("attempts", len(turn.attempts) + 1)
        writer.note("routing", turn.routing)
        if dropped := self._crossing.dropped(target):
            writer.note("dropped", dropped)
        if turn.routing is Routing.RESCUED:
            await self._count_rescue(target)

    async def _count_rescue(self, rescuer: Target) -> None:
        exchange, first = self._exchange, self._plan.targets[0].name
        session, route = exchange.session, exchange.route.name
        self._relay.bus.emit(SessionRescued(exchange.turn.session, route, first, rescuer.name))
        if session and session.sticky:
            pinned_to = first if self._plan.routing is Routing.PINNED else None
            rescue = Rescue(rescuer.name, rescuer is self._plan.home, pinned_to)
            count = await self._relay.store.record_rescue(session.id, route, rescue)
            exchange.writer.note("rescues", count)

    def _give_up(self, outcome: Outcome) -> None:
        self._exchange.turn.outcome = outcome
        self._exchange.writer.note("attempts", len(self._exchange.turn.attempts))
