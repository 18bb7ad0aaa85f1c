"""Builds the proxy from a config. This is the only place that knows all the parts."""

import asyncio
import time
from collections.abc import AsyncIterator

from aiohttp import web

from proxy.config import Config
from proxy.model.clock import Clock
from proxy.relay.ladder import Relay
from proxy.server import handlers, paths
from proxy.server.access import Access
from proxy.server.cors import allow_origins
from proxy.server.flights import Flights
from proxy.server.lifecycle import Lifecycle
from proxy.server.models import Catalogue
from proxy.server.process import FLIGHTS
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
    metrics = Metrics(config)
    bus = Bus(metrics.on_event, log_event)
    store = build_store(config, bus, clock)
    upstreams = Upstreams(config)
    access = Access(config)
    flights = Flights()

    async def resources(_: web.Application) -> AsyncIterator[None]:
        await store.open()
        sweeper = asyncio.create_task(_sweep(store))
        try:
            async with upstreams:
                yield
        finally:
            sweeper.cancel()
            await store.close()

    async def drain(_: web.Application) -> None:
        await flights.drain(config.timeouts.drain)

    lifecycle = Lifecycle(config, access, flights, bus, clock)
    app = web.Application(
        middlewares=[paths.errors_in_callers_format, lifecycle.middleware()],
        handler_args=_HANDLER_ARGS,
    )
    app[FLIGHTS] = flights
    app.cleanup_ctx.append(resources)
    app.on_shutdown.append(drain)
    allow_origins(app, config.allowed_origins)

    relay = Relay(config, upstreams, store, bus, clock)
    app.add_routes(handlers.model_routes(relay, Catalogue(config, access, upstreams, clock)))
    app.add_routes(handlers.monitoring_routes(metrics, store, flights, access))
    return app


async def _sweep(store: Store) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        await store.sweep()
