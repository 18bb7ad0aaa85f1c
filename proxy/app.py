"""Builds the proxy from a config. This is the only place that knows all the parts."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

from aiohttp import web

from proxy.approvals.pending import PendingApprovals
from proxy.approvals.reviewer import CallReviewer
from proxy.clients.access import Access
from proxy.clients.meter import Meter
from proxy.clients.reservations import Reservations
from proxy.config import Config
from proxy.config.prices import listed_tariff
from proxy.core.clock import Clock
from proxy.core.fleet import ReplicaHealth
from proxy.history import History
from proxy.hooks.feed import Feed
from proxy.hooks.registry import Hooks
from proxy.notify.notifier import Notifier
from proxy.relay.context import Services
from proxy.relay.health import Health
from proxy.server import monitoring, paths, process
from proxy.server.active import ActiveRequests, Capacity
from proxy.server.admin import admin_routes
from proxy.server.admin.approvals import ApprovalsApi
from proxy.server.admin.clients import ClientsApi
from proxy.server.admin.door import Door
from proxy.server.admin.fleet import FleetApi
from proxy.server.admin.history import HistoryApi
from proxy.server.admin.names import SessionNames
from proxy.server.admin.overview import OverviewApi
from proxy.server.admin.providers import ProvidersApi
from proxy.server.admin.routes import RoutesApi
from proxy.server.admin.runs import RunsApi
from proxy.server.admin.sessions import SessionsApi
from proxy.server.admin.sign_on import sign_on_routes
from proxy.server.admin.tokens import Tokens
from proxy.server.admin.usage import UsageApi
from proxy.server.console import console_routes
from proxy.server.cors import allow_origins
from proxy.server.fleet import Fleet
from proxy.server.generations import Generation, Generations
from proxy.server.lifecycle import Lifecycle
from proxy.server.link import LinkPage
from proxy.server.loop_guard import LoopGuard
from proxy.server.models import Catalogue
from proxy.server.outlook import Outlook
from proxy.server.phases import Phases
from proxy.server.runs import RunPaths, Runs
from proxy.store import Store, build_store
from proxy.telemetry.events import AttemptEnded, Bus, CapSet, StoreLost
from proxy.telemetry.logs import log_events
from proxy.telemetry.metrics import Metrics
from proxy.telemetry.tasks import TaskHealth, supervise
from proxy.telemetry.traces import recorder_from_environment
from proxy.telemetry.traffic import Traffic
from proxy.transport.auth import SignIns
from proxy.transport.provider import Upstreams
from proxy.transport.server import HANDLER_ARGS

if TYPE_CHECKING:
    from proxy.server.workers.worker import Worker

_SWEEP_SECONDS = 10.0
_EXPIRY_SECONDS = 0.5

# The app carries these itself, so that it behaves alike under any runner.
_HANDLER_ARGS = {
    "handler_cancellation": True,  # Else a request runs on after its client has left.
    **HANDLER_ARGS,
}


def create_app(
    config: Config,
    *,
    clock: Clock = time.time,
    reread: Callable[[], Config] | None = None,
    host: str | None = None,
    group: str | None = None,
    worker: "Worker | None" = None,
) -> web.Application:
    """The proxy as an aiohttp application.

    `clock` gives the time that windows and pins go by, and `reread` the config for a reload.
    `host` names its machine among replicas, and those of one `group` always reload together.
    `worker` is for `backstay serve` alone.
    """
    core = _Core(config, clock, host, group, worker)
    generations = core.fleet.generations = Generations(config, core.generation, reread)
    app = _application(config, core)
    app.router.register_resource(RunPaths(app.router, app.add_routes(generations.public_routes())))
    admin = _application(config, core) if config.admin.listen else app
    admin.add_routes(generations.admin_routes())
    paths.serve_all_others(app)
    if admin is not app:
        paths.serve_all_others(admin)

    async def resources(_: web.Application) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if core.recorder:
                stack.push_async_callback(core.recorder.export.close)
            await generations.start()
            stack.push_async_callback(generations.close)
            if core.history:
                await core.history.start()
                stack.push_async_callback(core.history.close)
            # It outlasts the store, whose last charges may yet spend a budget.
            core.notifier.configure(config)
            stack.push_async_callback(core.notifier.close)
            await core.store.open()
            stack.push_async_callback(core.store.close)
            stack.callback(supervise("sweep", partial(_sweep, core.store), core.bus).cancel)
            stack.callback(supervise("key-expiry", core.watch_expiry, core.bus).cancel)
            stack.callback(supervise("traffic", core.traffic.watch, core.bus).cancel)
            if config.admin.listen and worker:
                await stack.enter_async_context(worker.serving_admin(admin))
            elif config.admin.listen:
                beside = process.listening(admin, config.admin.listen)
                app[process.ADMIN_URL] = await stack.enter_async_context(beside)
            yield

    async def drain(_: web.Application) -> None:
        await core.active_requests.drain(generations.current.config.timeouts.drain)
        core.overview.hang_up()

    app[process.ACTIVE_REQUESTS], app[process.GENERATIONS] = core.active_requests, generations
    app.cleanup_ctx.append(resources)
    app.on_shutdown.append(drain)
    return app


class _Core:
    """The parts that outlive a reload."""

    def __init__(
        self,
        config: Config,
        clock: Clock,
        host: str | None,
        group: str | None,
        worker: "Worker | None",
    ) -> None:
        self.config, self.clock = config, clock
        self.bus, self.active_requests = bus, active_requests = Bus(), ActiveRequests()
        self.metrics, self.feed = Metrics(config), Feed(bus, clock)
        self.tasks, self.traffic = TaskHealth(bus), Traffic(self.metrics)
        self.sign_ins = SignIns(clock)
        self.capacity = Capacity(config.limits.buffered)
        self.store = store = build_store(
            config, bus, clock, active_requests.any_of, active_requests.sessions
        )
        self.health = Health(config, bus, clock, store.providers.disabled)
        self.fleet = Fleet(store, self._replica_health, host, group)
        place = config.history_store
        self.history = History(config, place, bus, clock, store.clients) if place else None
        self.runs = Runs(store, self.history, in_memory=config.state == "memory")
        self.loop_guard = LoopGuard()
        self.pending_approvals = PendingApprovals(config.heartbeat, store, self.history, bus, clock)
        self.notifier = Notifier(store, bus, clock)
        own = Outlook(
            store,
            self.history,
            active_requests,
            self.pending_approvals,
            self.health,
            self.feed,
            self.tasks,
            self.metrics,
            self.traffic,
        )
        self.worker, self.outlook = worker, worker.widen(own) if worker else own
        self.overview = OverviewApi(
            store, active_requests, self.pending_approvals, self.outlook, self.fleet
        )
        bus.subscribe(active_requests.on_event, *ActiveRequests.EVENTS)
        self.metrics.subscribe(bus)
        log_events(bus)
        bus.subscribe_to_types(self.feed.on_event, self.feed.wants)
        self.reservations = Reservations(active_requests, lambda: active_requests.accepting)
        bus.subscribe(lambda _: self.reservations.follow_limits(), CapSet)
        store.clients.watchers.append(self._follow_clients)
        self.meter = Meter(active_requests.get, store, bus, self.reservations.attempt_ended)
        bus.subscribe(self.meter.charge, AttemptEnded)
        bus.subscribe(self.pending_approvals.on_event, StoreLost)
        self.recorder = recorder_from_environment(clock)
        if self.recorder:
            bus.subscribe(self.recorder.on_event)

    def _replica_health(self) -> ReplicaHealth:
        if not self.active_requests.ready:
            return "draining"
        return "degraded" if self.tasks.failing() else "ready"

    def generation(self, config: Config) -> Generation:
        self.store.clients.require_prices(config)
        store, bus, clock, capacity = self.store, self.bus, self.clock, self.capacity
        active_requests, pending_approvals = self.active_requests, self.pending_approvals
        access, upstreams, hooks = (
            Access(config, store.clients),
            Upstreams(config, self.sign_ins),
            Hooks(config, self.feed, bus),
        )
        services = Services(config, upstreams, store, self.health, capacity.memory, bus, clock)

        reviewer = None
        if config.holds_calls:
            reviewer = CallReviewer(config, pending_approvals, hooks, store, bus, clock)
        phases = Phases(
            config,
            access,
            active_requests,
            capacity,
            self.reservations,
            hooks,
            reviewer,
            self.runs,
            self.loop_guard,
        )
        tokens = Tokens(config.admin)  # It may make a token, which the lifecycle must mask.
        handler = Lifecycle(services, phases, self.recorder).handler
        catalogue = Catalogue(config, access, upstreams, clock, store.providers.disabled)
        public = [web.post(it.path, handler(it)) for it in paths.model_paths()]
        public += [web.get(path, catalogue.list_models) for path in paths.listing_paths()]
        public += [web.get(path, catalogue.describe_model) for path in paths.entry_paths()]

        names = SessionNames(store, self.history)
        sessions = SessionsApi(
            config, store, self.history, active_requests, pending_approvals, self.outlook
        )
        apis = (
            sessions,
            HistoryApi(self.history, names, sessions),
            RunsApi(config, store.clients),
            ClientsApi(store, self.outlook),
            ApprovalsApi(pending_approvals, store, bus),
            UsageApi(store, self.history),
            RoutesApi(config, self.outlook),
            FleetApi(self.fleet),
            ProvidersApi(config, store.providers, self.outlook),
            self.overview,
        )
        door = Door(config, access, tokens, store)
        admin = admin_routes(door, names, bus, (it for api in apis for it in api.operations()))
        admin += monitoring.metrics_routes(services, self.outlook, access, tokens, self.fleet)
        admin += sign_on_routes(door, store, bus) + console_routes(door)
        links = LinkPage(config, pending_approvals, clock).routes()
        public += links
        admin += links if config.admin.listen else []

        async def start(stack: AsyncExitStack) -> None:
            await asyncio.to_thread(_load_prices, config)
            await stack.enter_async_context(upstreams)
            # Last, so that nothing can happen while two generations' hooks are listening.
            await stack.enter_async_context(hooks.running())

        take_over = partial(self._configure, config)
        return Generation(config, public, admin, start, take_over, hooks.stop_observing)

    def _follow_clients(self) -> None:
        self.active_requests.cancel_shut_out(self.store.clients)
        self.reservations.follow_limits()

    async def watch_expiry(self) -> None:
        while True:
            await asyncio.sleep(_EXPIRY_SECONDS)
            if self.store.clients.stored:
                self.active_requests.cancel_shut_out(self.store.clients)

    def _configure(self, config: Config) -> None:
        before, self.config = self.config, config
        for part in (self.metrics, self.health, self.store, self.notifier):
            part.configure(config)
        if self.history:
            self.history.configure(config)
        if self.worker:
            self.worker.reloaded()
        self.pending_approvals.heartbeat = config.heartbeat
        self.meter.forget_prices()
        self._follow_clients()
        if config.admin != before.admin:
            self.overview.hang_up()  # A reader's token may have been taken away.


def _load_prices(config: Config) -> None:
    """Now, so that no request waits for it."""
    for route in config.routes:
        for target in route.targets:
            listed_tariff(None if target.price else config.providers[target.provider].preset, "")


def _application(config: Config, core: _Core) -> web.Application:
    app = web.Application(handler_args=_HANDLER_ARGS)
    allow_origins(app, config.allowed_origins)
    app.add_routes(monitoring.health_routes(core.active_requests, core.tasks))
    return app


async def _sweep(store: Store) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        await store.sweep()
