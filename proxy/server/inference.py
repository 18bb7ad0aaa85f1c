"""The routes that clients call, and the handler that middleware wraps."""

from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.relay.planning import relay
from proxy.relay.services import Services
from proxy.server.lifecycle import EXCHANGE
from proxy.server.models import Catalogue
from proxy.server.paths import LISTING_PATHS, MODEL_PATHS


def relayed(services: Services) -> Handler:
    async def infer(http: web.Request) -> web.StreamResponse:
        exchange = http[EXCHANGE]
        await relay(services, exchange)
        return exchange.writer.response

    return infer


def model_routes(infer: Handler, catalogue: Catalogue) -> list[web.RouteDef]:
    return [
        *(web.post(path, infer) for path in MODEL_PATHS),
        *(web.get(path, catalogue.list_models) for path in LISTING_PATHS),
    ]
