"""The routes: model requests, the list of models, metrics and health."""

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from proxy.relay.ladder import Relay
from proxy.server.access import Access
from proxy.server.flights import Flights
from proxy.server.lifecycle import EXCHANGE
from proxy.server.models import Catalogue
from proxy.server.paths import LISTING_PATHS, MODEL_PATHS
from proxy.store import Store
from proxy.telemetry.metrics import Metrics


def model_routes(relay: Relay, catalogue: Catalogue) -> list[web.RouteDef]:
    async def infer(http: web.Request) -> web.StreamResponse:
        exchange = http[EXCHANGE]
        await relay.run(exchange)
        return exchange.writer.response

    return [
        *(web.post(path, infer) for path in MODEL_PATHS),
        *(web.get(path, catalogue.list_models) for path in LISTING_PATHS),
    ]


def monitoring_routes(
    metrics: Metrics, store: Store, flights: Flights, access: Access
) -> list[web.RouteDef]:
    render = make_aiohttp_handler(metrics.registry)

    async def scrape(http: web.Request) -> web.StreamResponse:
        access.guard(http)
        metrics.set_pinned(await store.pin_counts())
        return await render(http)

    async def healthz(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readyz(_: web.Request) -> web.Response:
        if flights.ready:
            return web.json_response({"status": "ready"})
        return web.json_response({"status": "draining"}, status=503)

    return [web.get("/metrics", scrape), web.get("/healthz", healthz), web.get("/readyz", readyz)]
