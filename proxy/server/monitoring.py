"""The routes that Prometheus and load balancers call."""

from contextlib import suppress

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from proxy.clients.access import Access
from proxy.core.fleet import differences
from proxy.relay.context import Services
from proxy.server.active import ActiveRequests
from proxy.server.admin.tokens import Tokens
from proxy.server.fleet import Fleet
from proxy.server.outlook import Outlook
from proxy.store import StoreError
from proxy.telemetry.tasks import TaskHealth


def metrics_routes(
    services: Services,
    outlook: Outlook,
    access: Access,
    tokens: Tokens,
    fleet: Fleet,
) -> list[web.RouteDef]:
    metrics = outlook.metrics
    render = make_aiohttp_handler(metrics.registry)

    async def scrape(http: web.Request) -> web.StreamResponse:
        config, store = services.config, services.store
        access.guard(http, config.admin.listen)
        if store.clients.keys_required:  # It names each client, with its budget and its spend.
            tokens.admit_scraper(http)
        with suppress(StoreError):  # These keep their last values, and `store_up` tells why.
            metrics.set_differences(differences(await fleet.replicas()))
            metrics.set_pinned(await store.pin_counts())
            for name, client in config.clients.items():
                if budget := client.budget:
                    metrics.set_budget(name, budget.usd, await store.ledger.spent(name, budget.per))
        now, _ = await outlook.look()
        metrics.set_gauges(
            in_flight=now.in_flight,
            pending=now.holding,
            store_up=now.store_up,
            history_up=now.history_up,
        )
        metrics.set_disabled({it: it in store.providers.disabled for it in config.providers})
        metrics.set_health(now.targets, now.routes)
        metrics.catch_up()
        return await render(http)

    return [web.get("/metrics", scrape)]


def health_routes(active_requests: ActiveRequests, tasks: TaskHealth) -> list[web.RouteDef]:
    async def healthz(_: web.Request) -> web.Response:
        # Still a 200: the task is restarted, and restarting the process would cut its streams.
        return web.json_response({"status": "degraded" if tasks.failing() else "ok"})

    async def readyz(_: web.Request) -> web.Response:
        if active_requests.ready:
            return web.json_response({"status": "ready"})
        response = web.json_response({"status": "draining"}, status=503)
        response.force_close()
        return response

    return [web.get("/healthz", healthz), web.get("/readyz", readyz)]
