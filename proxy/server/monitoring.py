"""The routes that Prometheus and load balancers call."""

from contextlib import suppress

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from proxy.approvals.pending import PendingApprovals
from proxy.clients.access import Access
from proxy.core.fleet import differences
from proxy.relay.context import Services
from proxy.server.active import ActiveRequests
from proxy.server.admin.tokens import Tokens
from proxy.server.fleet import Fleet
from proxy.store import StoreError
from proxy.telemetry.metrics import Metrics
from proxy.telemetry.tasks import TaskHealth


def metrics_routes(
    services: Services,
    metrics: Metrics,
    active_requests: ActiveRequests,
    pending_approvals: PendingApprovals,
    access: Access,
    tokens: Tokens,
    fleet: Fleet,
) -> list[web.RouteDef]:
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
        metrics.set_gauges(
            in_flight=len(active_requests),
            pending=len(pending_approvals.pending()),
            store_up=store.up,
        )
        metrics.set_disabled({it: it in store.providers.disabled for it in config.providers})
        reports = services.health.reports()
        metrics.set_health(reports, services.health.routes(reports))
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
