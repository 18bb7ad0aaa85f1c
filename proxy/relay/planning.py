"""The phases that choose a request's targets."""

from collections.abc import Awaitable
from functools import partial

from proxy.core.failure import ProxyError
from proxy.formats import FORMATS
from proxy.relay.context import RequestContext
from proxy.relay.offload import offload
from proxy.routing.plan import plan
from proxy.routing.recovery import all_disabled
from proxy.translation import continuation
from proxy.translation.extras import ExtraVariants
from proxy.translation.variants import RequestVariants


async def read_pin(context: RequestContext) -> None:
    """What the session's earlier requests have left: a pin, and perhaps a broken stream."""
    store, session, route, rescues = context.services.store, context.session, context.route.name, 0
    if session and session.sticky:
        pin_state = await store.pin_state(session.id, route)
        context.pinned_to, rescues = pin_state.pinned_to, len(pin_state.rescues)
    if session and context.endpoint.generates:
        context.broke = await store.take_break(session.id, route)
    context.writer.headers["x-backstay-rescues"] = str(rescues)


async def plan_targets(context: RequestContext) -> None:
    """Once some target can take the request, heartbeats keep its client waiting."""
    config, request = context.services.config, context.request
    variants = ExtraVariants if request.endpoint.extra else RequestVariants
    metered = bool(context.claim and (context.claim.has_budget or context.claim.tokens))
    context.variants = variants(config, context.route, request, context.turn, metered=metered)
    await choose_targets(context)
    if request.stream and request.endpoint.generates:
        encoder = FORMATS[request.endpoint.api].encoder(request, context.turn.id)
        context.writer.begin_stream(encoder, heartbeat=config.heartbeat)


def choose_targets(context: RequestContext) -> Awaitable[None]:
    return offload(len(context.request.body), _plan, context)


def _plan(context: RequestContext) -> None:
    route, request, who = context.route, context.request, context.turn.session or context.turn.id
    among = partial(plan, route, request, context.variants, who, context.pinned_to, context.broke)
    allowed = context.affordable
    if disabled := context.services.store.providers.disabled:
        enabled = {each.name for each in route.targets if each.provider not in disabled}
        try:
            context.plan = among(enabled if allowed is None else enabled.intersection(allowed))
        except ProxyError:
            among(allowed)  # If no disabled target would take it either, that is what to say.
            raise all_disabled(route.name) from None
    else:
        context.plan = among(allowed)
    may_continue = route.continues and request.stream and request.endpoint.generates
    context.continues = may_continue and continuation.is_plain_text(request)
