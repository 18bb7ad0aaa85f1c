"""Where the relay begins: it plans a request, and takes it down the ladder."""

from proxy.core.failure import ProxyError
from proxy.core.session import Standing
from proxy.formats import DIALECTS
from proxy.relay import counting
from proxy.relay.exchange import Exchange
from proxy.relay.failover import Ladder
from proxy.relay.offload import aside_if_huge
from proxy.relay.services import Services
from proxy.routing.plan import plan
from proxy.translation.variants import Crossing


async def relay(services: Services, exchange: Exchange) -> None:
    """Gives the exchange's writer a whole answer, or raises ProxyError."""
    request, session, route = exchange.request, exchange.session, exchange.route
    standing, broke = Standing(), None
    if session and session.sticky:
        standing = await services.store.standing(session.id, route.name)
    if session and request.endpoint.generates:
        broke = await services.store.take_break(session.id, route.name)
    exchange.writer.headers["x-backstay-rescues"] = str(len(standing.rescues))

    crossing = Crossing(services.config, route, request, exchange.turn)
    if counting.is_pinned_away(exchange, crossing, standing.pinned_to):
        return await counting.answer_with_estimate(exchange)
    try:
        who = exchange.turn.session or exchange.turn.id
        chosen = await aside_if_huge(
            len(request.body), plan, route, request, crossing, who, standing.pinned_to, broke
        )
        if request.stream:
            exchange.writer.begin_stream(
                DIALECTS[request.endpoint.api].encoder(request, exchange.turn.id),
                heartbeat=services.config.heartbeat,
            )
        if exchange.reserve:
            await exchange.reserve(None)
        await Ladder(services, exchange, crossing, chosen).descend()
    except ProxyError as error:
        if not counting.is_uncounted(exchange, crossing, error):
            raise
        await counting.answer_with_estimate(exchange)
    return await exchange.outlet.settle()
