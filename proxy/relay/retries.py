"""A request's tries at one target."""

import asyncio
import random
import time
from collections.abc import Callable
from functools import partial

from proxy.config import Target
from proxy.core.failure import Failure, FailureKind
from proxy.core.secrets import mask
from proxy.core.text import label
from proxy.core.turn import AttemptRecord
from proxy.relay import quota
from proxy.relay.attempt import Attempt
from proxy.relay.context import RequestContext
from proxy.relay.delivery import Delivery
from proxy.relay.target_queue import Postponed, TargetQueue
from proxy.routing.recovery import FailedAttempt, Recovery, backoff, may_skip_backoff, recover
from proxy.telemetry.events import AttemptEnded, AttemptFailed
from proxy.translation.upstream_request import UpstreamRequest

_SKIPPED = FailedAttempt(Failure(FailureKind.RATE_LIMITED, ""), Recovery.NEXT_TARGET, False)
"""Nothing was sent, so nothing is recorded: the provider is disabled, or at its limits."""


class TargetRetries:
    """It takes its place at the provider when it is made, and gives it up with `close`."""

    def __init__(
        self,
        context: RequestContext,
        delivery: Delivery,
        queue: TargetQueue,
        target: Target,
        variant: UpstreamRequest,
        resumed: Postponed | None = None,
    ) -> None:
        self.target = target
        self.on_content: Callable[[], None] | None = None
        self._services = services = context.services
        self._context = context
        self._delivery = delivery
        self._queue = queue
        self._variant = variant
        self._last = queue.is_spent()
        self._pending = resumed
        """The retry that it waits for, or is making."""
        self._tries = resumed.tries if resumed else 0
        self._last_failure = resumed.failure if resumed else None
        self._slot = services.health.slot(
            context.route, target, context.request, context.caller, resumed=resumed is not None
        )

    async def run(self) -> FailedAttempt | None:
        """None if the target gave a whole answer."""
        try:
            failed = await (self._try_at(self._pending.retry_at) if self._pending else self._try())
            while failed and failed.recovery is Recovery.RETRY:
                failed = await self._retry(failed.failure)
            if failed is None:
                self._slot.succeeded()
            elif failed is _SKIPPED:
                self._queue.note_skip(self.target)
                self._slot.skipped()
            else:
                self._queue.note_failure(self.target, failed.failure)
                self._slot.failed(failed.failure)
                self._delivery.note_failure(self.target, failed)
            return failed
        finally:
            self.close()

    def close(self) -> None:
        self._slot.leave()

    def lose(self, *, had_head_start: bool) -> None:
        """Another target's content came first. That is a rescue, though this one has not failed."""
        if self._pending:
            self._slot.failed(self._pending.failure)
        elif had_head_start and self.target.name in self._context.asking:
            self._slot.lost()  # Not if it waited for a budget, which is not the target's doing.
        self._delivery.note_slow(self.target)
        self.close()  # A task that is cancelled before it starts never runs its `finally`.

    def requeue(self) -> None:
        """After `lose`, since the winner may yet break. Only its failures have used up attempts."""
        if self._pending:
            self._queue.postpone(self._pending)
        else:
            self._queue.put_back(self.target)

    async def _retry(self, failure: Failure) -> FailedAttempt | None:
        """A healthy target is kept waiting only for as long as this failure is a lone one."""
        slot, rules = self._slot, self._services.config.retry
        retry_at = time.monotonic() + backoff(failure, self._tries, rules, random.random())
        self._pending = Postponed(self.target, failure, self._tries, retry_at)
        if not await self._queue.has_healthy(failure.kind):
            return await self._try_at(retry_at)
        if not slot.fails_others and slot.take_retry():
            is_prompt = may_skip_backoff(failure, self._tries, rules)
            if is_prompt or await slot.stays_quiet(retry_at - time.monotonic()):
                return await self._try()
        self._queue.postpone(self._pending)
        return self._turned_away()

    async def _try_at(self, retry_at: float) -> FailedAttempt | None:
        if not self._slot.take_retry():
            return self._turned_away()
        await asyncio.sleep(retry_at - time.monotonic())
        return await self._try()

    async def _try(self) -> FailedAttempt | None:
        services, delivery, target = self._services, self._delivery, self.target
        providers, draw = services.store.providers, None
        if target.provider in providers.disabled:
            return self._turned_away()
        if quota.is_limited(self._context, target):
            draw = quota.draw_for(self._context, target)
            if wait := await providers.draw(draw):
                self._queue.waits.append(wait)
                return self._turned_away()
        if self._context.reserve:
            await self._context.reserve(target)
        if target.provider in providers.disabled:  # Either of those may have taken a while.
            return self._turned_away()
        delivery.attempts += 1
        attempt = Attempt(
            services.config,
            self._context,
            target,
            self._variant,
            services.upstreams[target.provider],
            delivery,
            self._has_content,
            partial(self._queue.has_other, target),
        )
        started_at, began = services.clock(), time.perf_counter()
        failure: Failure | None = None
        self._context.asking += (target.name,)
        try:
            failure = await attempt.run(last=self._last)
        finally:
            self._context.asking = tuple([it for it in self._context.asking if it != target.name])
            self._record(attempt, started_at, began, failure)
            if draw and draw.tokens_per_minute:
                providers.settle(draw, quota.tokens_used(draw, attempt))
        if failure is None:
            return None
        self._last_failure = failure
        self._context.writer.transcript.begun = delivery.has_answer
        if not attempt.committed and (amended := await delivery.amended(target, failure)):
            self._variant = amended
            return await self._try()

        self._tries += 1
        self._slot.attempt_failed(failure)
        rules = services.config.retry
        next_step = recover(
            failure,
            committed=attempt.committed,
            continuing=delivery.committed,
            can_continue=delivery.can_continue,
            primary=target is self._context.plan.primary,
            may_retry=self._tries < rules.attempts and self._slot.may_retry(last=self._last),
            max_wait=rules.max_wait,
            fallback_on=self._context.route.fallback_on,
        )
        return FailedAttempt(failure, next_step, attempt.committed)

    def _turned_away(self) -> FailedAttempt:
        """A retry that cannot be sent leaves the target with the failure that came before it."""
        if self._last_failure is None:
            return _SKIPPED
        return FailedAttempt(self._last_failure, Recovery.NEXT_TARGET, False)

    def _has_content(self) -> None:
        self._slot.responded()
        if self.on_content:
            self.on_content()

    def _record(
        self, attempt: Attempt, started_at: float, began: float, failure: Failure | None
    ) -> None:
        turn, target = self._context.turn, self.target
        result = failure.kind if failure else "ok" if attempt.answered else "cancelled"
        error = mask(failure.message) if failure else None
        duration = round(time.perf_counter() - began, 4)
        model, call = target.model or self._context.request.model, attempt.call
        asked = attempt.sent, label(model), call.status, call.provider_id
        turn.attempts.append(
            AttemptRecord(target.name, result, started_at, duration, error, *asked)
        )
        if attempt.committed or (attempt.sent and not self._delivery.has_answer):
            self._delivery.note_dropped(target)
        if attempt.committed and attempt.usage:
            turn.usage = turn.usage + attempt.usage if turn.usage else attempt.usage
        self._services.bus.emit(
            (AttemptFailed if failure else AttemptEnded)(
                turn.id,
                turn.session,
                turn.client,
                self._context.route.name,
                target.name,
                model,
                result,
                error,
                attempt.usage,
                attempt.length,
                attempt.sent,
                call.status,
            )
        )
