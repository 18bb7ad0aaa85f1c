"""Taking a request down its targets until one answers."""

from proxy.config import Target
from proxy.core.failure import ProxyError, overloaded
from proxy.core.turn import Outcome
from proxy.relay.delivery import Delivery
from proxy.relay.context import Exchange
from proxy.relay.hedge import race
from proxy.relay.retries import TargetRetries
from proxy.relay.services import Services
from proxy.relay.target_queue import TargetQueue
from proxy.routing import recovery
from proxy.routing.plan import Plan
from proxy.routing.recovery import FailedAttempt, Recovery
from proxy.translation.upstream_request import UpstreamRequest
from proxy.translation.variants import RequestVariants


class Failover:
    def __init__(
        self, services: Services, exchange: Exchange, variants: RequestVariants, chosen: Plan
    ) -> None:
        self._services = services
        self._exchange = exchange
        self._variants = variants
        self._delivery = Delivery(services, exchange, variants, chosen)
        self._queue = TargetQueue(services.health, exchange, self._delivery, chosen.targets)

    async def descend(self) -> None:
        exchange, queue = self._exchange, self._queue
        hedge_after = exchange.route.hedge_after if exchange.request.endpoint.generates else None
        final: FailedAttempt | None = None
        while step := await queue.next_healthy() or await queue.last_resort():
            retries = self._open(*step)
            if hedge_after is None:
                failed_attempt = await retries.run()
            else:
                failed_attempt, losers = await race(retries, self._hedge, hedge_after)
                queue.put_back(each.target for each in losers)  # They were only slow.
            if failed_attempt is None:
                return await self._delivery.conclude()
            if failed_attempt.committed or failed_attempt.recovery is Recovery.REPORT:
                final = failed_attempt
            if failed_attempt.recovery is Recovery.REPORT:
                cut_short = failed_attempt.committed and not self._delivery.can_continue
                if cut_short or failed_attempt.failure.callers_key:
                    break
                queue.keep_only_for(failed_attempt.failure.kind)
        raise self._give_up(final)

    async def _hedge(self) -> TargetRetries | None:
        step = await self._queue.next_healthy()
        return self._open(*step) if step else None

    def _open(self, target: Target, variant: UpstreamRequest) -> TargetRetries:
        return TargetRetries(
            self._services, self._exchange, self._delivery, self._queue, target, variant
        )

    def _give_up(self, final: FailedAttempt | None) -> ProxyError:
        turn, session, failures = self._exchange.turn, self._exchange.session, self._queue.failures
        if not (final or failures):
            return overloaded("Every provider for this request is at its `concurrent` limit.")
        self._exchange.writer.headers["x-backstay-attempts"] = str(len(turn.attempts))
        turn.outcome = Outcome.INTERRUPTED if final and final.committed else Outcome.FAILED
        if final is None:
            return self._variants.explained(recovery.exhausted(failures))
        if session and turn.target and recovery.is_targets_fault(final.failure):
            self._services.store.note_break(session.id, self._exchange.route.name, turn.target)
        return recovery.reported(final.failure, committed=final.committed)
