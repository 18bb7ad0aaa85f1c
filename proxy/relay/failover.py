"""Taking a request down its targets until one answers."""

from proxy.config import Target
from proxy.core.failure import ProxyError, overloaded
from proxy.core.turn import Outcome
from proxy.relay.delivery import Delivery
from proxy.relay.exchange import Exchange
from proxy.relay.hedge import race
from proxy.relay.retries import Lane
from proxy.relay.services import Services
from proxy.relay.target_queue import Lineup
from proxy.routing import recovery
from proxy.routing.plan import Plan
from proxy.routing.recovery import Recovery, Setback
from proxy.translation.upstream_request import Leg
from proxy.translation.variants import Crossing


class Ladder:
    def __init__(
        self, services: Services, exchange: Exchange, crossing: Crossing, chosen: Plan
    ) -> None:
        self._services = services
        self._exchange = exchange
        self._crossing = crossing
        self._delivery = Delivery(services, exchange, crossing, chosen)
        self._lineup = Lineup(services.health, exchange, self._delivery, chosen.targets)

    async def descend(self) -> None:
        exchange, lineup = self._exchange, self._lineup
        hedge_after = exchange.route.hedge_after if exchange.request.endpoint.generates else None
        final: Setback | None = None
        while step := await lineup.next_healthy() or await lineup.last_resort():
            lane = self._open(*step)
            if hedge_after is None:
                setback = await lane.run()
            else:
                setback, losers = await race(lane, self._hedge, hedge_after)
                lineup.put_back(each.target for each in losers)  # They were only slow.
            if setback is None:
                return await self._delivery.conclude()
            if setback.committed or setback.recovery is Recovery.REPORT:
                final = setback
            if setback.recovery is Recovery.REPORT:
                cut_short = setback.committed and not self._delivery.can_continue
                if cut_short or setback.failure.callers_key:
                    break
                lineup.keep_only_for(setback.failure.kind)
        raise self._give_up(final)

    async def _hedge(self) -> Lane | None:
        step = await self._lineup.next_healthy()
        return self._open(*step) if step else None

    def _open(self, target: Target, leg: Leg) -> Lane:
        return Lane(self._services, self._exchange, self._delivery, self._lineup, target, leg)

    def _give_up(self, final: Setback | None) -> ProxyError:
        turn, session, failures = self._exchange.turn, self._exchange.session, self._lineup.failures
        if not (final or failures):
            return overloaded("Every provider for this request is at its `concurrent` limit.")
        self._exchange.writer.headers["x-backstay-attempts"] = str(len(turn.attempts))
        turn.outcome = Outcome.INTERRUPTED if final and final.committed else Outcome.FAILED
        if final is None:
            return self._crossing.explained(recovery.exhausted(failures))
        if session and turn.target and recovery.is_targets_fault(final.failure):
            self._services.store.note_break(session.id, self._exchange.route.name, turn.target)
        return recovery.reported(final.failure, committed=final.committed)
