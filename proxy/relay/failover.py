"""Taking a request down its targets until one answers."""

from functools import partial
from itertools import dropwhile

from proxy.config import Target
from proxy.core.failure import ProxyError, overloaded
from proxy.core.request import Request
from proxy.core.turn import Outcome, Routing
from proxy.relay.context import RequestContext
from proxy.relay.delivery import Delivery
from proxy.relay.hedge import race
from proxy.relay.offload import offload
from proxy.relay.retries import TargetRetries
from proxy.relay.target_queue import TargetQueue
from proxy.routing import recovery
from proxy.routing.plan import Plan
from proxy.routing.recovery import FailedAttempt, Recovery


async def fail_over(context: RequestContext) -> None:
    """Gives the context's outlet a whole answer, or raises ProxyError."""
    delivery = Delivery(context)
    queue = TargetQueue(context, delivery)
    hedge_after = context.route.hedge_after if context.endpoint.generates else None
    final: FailedAttempt | None = None
    while step := await queue.next_healthy() or await queue.last_resort():
        retries = TargetRetries(context, delivery, queue, *step)
        if hedge_after is None:
            failed = await retries.run()
        else:
            hedge = partial(_hedge, context, delivery, queue)
            failed, losers = await race(retries, hedge, hedge_after)
            for loser in losers:
                loser.requeue()
        if failed is None:
            if delivery.unstreamed:
                await context.outlet.answer(*delivery.unstreamed)
            return
        if failed.committed or failed.recovery is Recovery.REPORT:
            final = failed
        if failed.recovery is Recovery.REPORT:
            if (failed.committed and not delivery.can_continue) or failed.failure.callers_key:
                break
            queue.keep_only_for(failed.failure.kind)
    raise _give_up(context, delivery, final, queue)


async def _hedge(
    context: RequestContext, delivery: Delivery, queue: TargetQueue
) -> TargetRetries | None:
    step = await queue.next_healthy()
    return TargetRetries(context, delivery, queue, *step) if step else None


async def ask_again(context: RequestContext, request: Request) -> None:
    """The same for a follow-up in the same turn, which starts at the target that has answered."""
    context.variants = context.variants.following(request)
    context.request, context.continues = request, False
    if context.reserve:
        await context.reserve(None)
    context.plan = await offload(len(request.body), _plan_again, context)
    await fail_over(context)


def _plan_again(context: RequestContext) -> Plan:
    earlier, turn, variants = context.plan, context.turn, context.variants
    ordered = sorted(earlier.targets, key=lambda each: each.name != turn.target)
    if context.affordable is not None:
        ordered = [each for each in ordered if each.name in context.affordable]

    def cannot_open(target: Target) -> bool:
        return bool(target.only_for and target.name != turn.target) or not variants.takes(target)

    able = [*dropwhile(cannot_open, filter(variants.may_take, ordered))]
    if not able:
        raise variants.no_target()
    routing = turn.routing if turn.routing and able[0].name == turn.target else Routing.DIVERTED
    return Plan(tuple(able), able[0], earlier.primary, earlier.home, routing, False)


def _give_up(
    context: RequestContext,
    delivery: Delivery,
    final: FailedAttempt | None,
    queue: TargetQueue,
) -> ProxyError:
    turn, session, failures = context.turn, context.session, queue.failures
    if not (final or failures):
        if queue.has_passed_over:
            return overloaded("Every provider for this request is at its `concurrent` limit.")
        if queue.waits:
            return recovery.at_limits(min(queue.waits))
        return recovery.all_disabled(context.route.name)
    context.writer.headers["x-backstay-attempts"] = str(len(turn.attempts))
    turn.outcome = Outcome.INTERRUPTED if final and final.committed else Outcome.FAILED
    if final is None:
        return context.variants.explained(recovery.exhausted(failures))
    if session and delivery.committed and turn.target and recovery.is_targets_fault(final.failure):
        context.services.store.note_break(session.id, context.route.name, turn.target)
    return recovery.reported(final.failure, committed=final.committed)
