"""Where the relay begins: it plans a request, and takes it down the ladder."""

from proxy.core.failure import ProxyError
from proxy.core.session import PinState
from proxy.formats import DIALECTS
from proxy.relay import counting
from proxy.relay.context import Exchange
from proxy.relay.failover import Failover
from proxy.relay.offload import aside_if_huge
from proxy.relay.services import Services
from proxy.routing.plan import plan
from proxy.translation.variants import RequestVariants


async def relay(services: Services, exchange: Exchange) -> None:
    """Gives the exchange's writer a whole answer, or raises ProxyError."""
    request, session, route = exchange.request, exchange.session, exchange.route
    pin_state, broke = PinState(), None
    if session and session.sticky:
        pin_state = await services.store.pin_state(session.id, route.name)
    if session and request.endpoint.generates:
        broke = await services.store.take_break(session.id, route.name)
    exchange.writer.headers["x-backstay-rescues"] = str(len(pin_state.rescues))

    variants = RequestVariants(services.config, route, request, exchange.turn)
    if counting.is_pinned_away(exchange, variants, pin_state.pinned_to):
        return await counting.answer_with_estimate(exchange)
    try:
        who = exchange.turn.session or exchange.turn.id
        chosen = await aside_if_huge(
            len(request.body), plan, route, request, variants, who, pin_state.pinned_to, broke
        )
        if request.stream:
            exchange.writer.begin_stream(
                DIALECTS[request.endpoint.api].encoder(request, exchange.turn.id),
                heartbeat=services.config.heartbeat,
            )
        if exchange.reserve:
            await exchange.reserve(None)
        await Failover(services, exchange, variants, chosen).descend()
    except ProxyError as error:
        if not counting.is_uncounted(exchange, variants, error):
            raise
        await counting.answer_with_estimate(exchange)
    return await exchange.outlet.settle()
