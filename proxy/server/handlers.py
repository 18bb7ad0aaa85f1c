"""The routes: model requests, the list of models, metrics and health."""

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from proxy.approvals.desk import Desk
from proxy.config import Config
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


def metrics_routes(
    config: Config, metrics: Metrics, store: Store, flights: Flights, desk: Desk, access: Access
) -> list[web.RouteDef]:
    render = make_aiohttp_handler(metrics.registry)

    async def scrape(http: web.Request) -> web.StreamResponse:
        access.guard(http, config.admin.listen)
        pinned = await store.pin_counts()
        metrics.set_gauges(in_flight=len(flights), pending=len(desk.pending()), pinned=pinned)
        return await render(http)

    return [web.get("/metrics", scrape)]


def health_routes(flights: Flights) -> list[web.RouteDef]:
    async def healthz(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readyz(_: web.Request) -> web.Response:
        if flights.ready:
            return web.json_response({"status": "ready"})
        return web.json_response({"status": "draining"}, status=503)

    return [web.get("/healthz", healthz), web.get("/readyz", readyz)]
