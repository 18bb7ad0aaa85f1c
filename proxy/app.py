"""Builds the proxy from a config. This is the only place that knows all the parts."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from aiohttp import web
from aiohttp.typedefs import Middleware

from proxy.approvals.desk import Desk
from proxy.approvals.judge import Judge
from proxy.config import Config
from proxy.hooks.feed import Feed
from proxy.hooks.registry import Hooks
from proxy.model.clock import Clock
from proxy.relay.health import Health
from proxy.relay.services import Services
from proxy.server import handlers, paths, process
from proxy.server.access import Access
from proxy.server.admin import admin_routes
from proxy.server.admin.approvals import ApprovalsApi
from proxy.server.admin.overview import OverviewApi
from proxy.server.admin.sessions import SessionsApi
from proxy.server.admission import Admission
from proxy.server.approval import approval_middleware
from proxy.server.cors import allow_origins
from proxy.server.flights import Flights
from proxy.server.lifecycle import Lifecycle
from proxy.server.models import Catalogue
from proxy.store import Store, build_store
from proxy.telemetry.events import Bus
from proxy.telemetry.logs import log_event
from proxy.telemetry.metrics import Metrics
from proxy.upstream.provider import Upstreams

_SWEEP_SECONDS = 10.0

# The app carries these itself, so that it behaves alike under any runner.
_HANDLER_ARGS = {
    "handler_cancellation": True,  # Else a request runs on after its client has left.
    "auto_decompress": False,  # Else a bad body gets aiohttp's error, not the caller's format.
    "keepalive_timeout": 3630,  # Longer than a load balancer's, which should close first.
}


def create_app(config: Config, *, clock: Clock = time.time) -> web.Application:
    """The proxy as an aiohttp application. `clock` gives the time that windows and pins go by."""
    bus, flights, access = Bus(), Flights(), Access(config)
    metrics, health, feed = Metrics(config), Health(config, bus, clock), Feed(bus, clock)
    bus.subscribe(flights.on_event, metrics.on_event, log_event, feed.on_event)
    store = build_store(config, bus, clock, flights.any_of)
    upstreams = Upstreams(config)
    hooks = Hooks(config, feed)
    desk = Desk(config.heartbeat, store, bus, clock)

    lifecycle = Lifecycle(config, Admission(config, access, flights, store, hooks, bus), clock)
    app = _application(config, flights, lifecycle.middleware())
    if config.approvals:
        judge = Judge(config.approvals, desk, hooks, store, clock)
        app.middlewares.append(approval_middleware(judge, config.limits.body))
    services = Services(config, upstreams, store, health, bus, clock)
    app.add_routes(handlers.model_routes(services, Catalogue(config, access, upstreams, clock)))

    admin = _application(config, flights) if config.admin.listen else app
    overview = OverviewApi(store, flights, desk, health, feed)
    apis = (SessionsApi(config, store, flights, desk), ApprovalsApi(desk, store), overview)
    operations = [operation for api in apis for operation in api.operations()]
    admin.add_routes(admin_routes(config, access, operations))
    admin.add_routes(handlers.metrics_routes(services, metrics, flights, desk, access))

    async def resources(_: web.Application) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(hooks.running())
            await store.open()
            stack.push_async_callback(store.close)
            stack.callback(asyncio.create_task(_sweep(store)).cancel)
            await stack.enter_async_context(upstreams)
            if config.admin.listen:
                beside = process.listening(admin, config.admin.listen)
                app[process.ADMIN_URL] = await stack.enter_async_context(beside)
            yield

    async def drain(_: web.Application) -> None:
        await flights.drain(config.timeouts.drain)
        overview.hang_up()

    app[process.FLIGHTS] = flights
    app.cleanup_ctx.append(resources)
    app.on_shutdown.append(drain)
    return app


def _application(config: Config, flights: Flights, *middlewares: Middleware) -> web.Application:
    app = web.Application(
        middlewares=[paths.errors_in_callers_format, *middlewares], handler_args=_HANDLER_ARGS
    )
    allow_origins(app, config.allowed_origins)
    app.add_routes(handlers.health_routes(flights))
    return app


async def _sweep(store: Store) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        await store.sweep()
