"""Staying connected, and keeping up with the other replicas."""

import asyncio
import math
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

import structlog
from msgspec.json import encode
from redis.asyncio import Connection
from redis.exceptions import RedisError, ResponseError

from proxy.config.state import RedisUrl
from proxy.deadlines import Deadline
from proxy.store.base import StoreError
from proxy.store.records import StoredStop
from proxy.store.redis import script
from proxy.store.redis.approvals import RedisApprovals
from proxy.store.redis.cache import ReplicaCache, decode_record
from proxy.store.redis.clients import RedisClients
from proxy.store.redis.connection import (
    Pipeline,
    ask,
    connected,
    explain,
    locate,
    may_evict_anything,
)
from proxy.store.redis.ledger import RedisLedger
from proxy.store.redis.providers import RedisProviders
from proxy.store.redis.roster import RedisRoster
from proxy.store.redis.runner import StepRunner
from proxy.store.redis.script import ReplicaMessage, decode_message
from proxy.telemetry import events
from proxy.telemetry.tasks import supervise

_CONNECT_SECONDS = 5.0
_RETRY_SECONDS = 0.5
_SYNC_SECONDS = 1.0

log = structlog.get_logger()


@dataclass(slots=True)
class Replica:
    """A message on the channel only says "look now", so a lost one only delays the next sync."""

    url: RedisUrl
    runner: StepRunner
    cache: ReplicaCache
    clients: RedisClients
    ledger: RedisLedger
    shared_approvals: RedisApprovals
    bus: events.Bus
    running: Callable[[], Collection[str]]
    providers: RedisProviders = field(init=False)
    roster: RedisRoster = field(init=False)
    _task: asyncio.Task[None] = field(init=False)
    _joined: asyncio.Future[None] = field(init=False)
    _woken: asyncio.Event = field(default_factory=asyncio.Event)
    _syncing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _synced_at: float = -math.inf
    full: bool = False

    def __post_init__(self) -> None:
        self.providers = RedisProviders(self.runner, self.sync)
        self.roster = RedisRoster(self.runner)

    async def join(self) -> None:
        """Returns with the stops loaded, or raises StoreError."""
        self._joined = asyncio.get_running_loop().create_future()
        self._task = supervise("redis-link", self._stay_connected, self.bus)
        try:
            await self._joined
            with suppress(StoreError):
                await self.roster.forget_dead()
        except BaseException:
            self._task.cancel()
            raise

    async def leave(self) -> None:
        await self.roster.leave()
        with suppress(StoreError):
            await self.sync()  # Steps run in order, so all that was enqueued has then been written.
        self._task.cancel()
        await asyncio.wait([self._task])
        self.runner.detach("backstay is shutting down.")

    async def sync(self, *, renew: bool = False, everything: bool = False) -> None:
        wanted_at = time.perf_counter()
        async with self._syncing:
            # One does for all that were waiting, so that many stops at once do not queue.
            if self._synced_at > wanted_at and not (renew or everything):
                return
            asked_at = time.perf_counter()
            reply = await self.runner.run_after_backlog(
                "sync",
                running=[*self.running()] if renew else [],
                holding=[*self.shared_approvals.holding] if renew else [],
                places=self.ledger.places() if renew else {},
                everything=everything,
                view=self.roster.own_view() if renew else None,
            )
            disabled, orders = reply.pop(0)
            self.providers.learn(disabled)
            self.roster.obey(orders)
            self.runner.heard, now, messages, stops, links, revoked, caps, lapsed, full = reply
            self.runner.set_time(float(now), asked_at)
            self._note_room(full=bool(full))
            self.cache.learn_links(links)
            self.cache.learn_revoked(revoked)
            if stops:
                known = self.cache.stops
                self.cache.learn_stops(*stops)
                # Until the connection is up, even later requests are let in without these stops.
                self._enforce_stops(known, math.inf if self.runner.problem else asked_at)
            for approval in lapsed:
                self.shared_approvals.withdraw(approval)
            for message in map(decode_message, messages):
                self._act_on(message, float(now) - message.at)
            self._learn_caps(caps)
            await self.clients.sync(everything=everything)
            await self.ledger.sync(renew=renew, everything=everything)
            self._synced_at = asked_at

    async def _stay_connected(self) -> None:
        while True:
            try:
                await self._serve()
            except Exception as error:
                cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                problem, was_up = explain(self.url, cause), self.runner.problem is None
                self.runner.detach(problem)
                if not self._joined.done():
                    return self._joined.set_exception(StoreError(problem))
                if was_up:
                    self.ledger.shares.note_loss()
                    log.error("state.failed", error=problem)
                    self.bus.emit(events.StoreLost())
                if not isinstance(cause, RedisError | OSError | StoreError):
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            with Deadline(_CONNECT_SECONDS):
                address = await locate(self.url)
                steps = await stack.enter_async_context(connected(self.url, *address))
                channel = await stack.enter_async_context(connected(self.url, *address))
                with suppress(ResponseError):  # Its user may be allowed only the other channel.
                    await ask(channel, "SUBSCRIBE", f"{script.PREFIX}roster")
                await ask(channel, "SUBSCRIBE", script.PREFIX)
                await self._handshake(steps)
            self.runner.attach(pipeline := Pipeline(steps))
            async with asyncio.TaskGroup() as tasks:
                for work in (
                    pipeline.read(),
                    pipeline.write(),
                    pipeline.watch(),
                    self._read_channel(channel),
                ):
                    tasks.create_task(work)
                await self.sync(renew=True, everything=True)
                self._mark_up()
                tasks.create_task(self._sync_when_woken())
                while True:
                    await asyncio.sleep(_SYNC_SECONDS)
                    await self.sync(renew=True)

    async def _handshake(self, connection: Connection) -> None:
        runner, cache = self.runner, self.cache
        stops = (*cache.stops.values(), *cache.client_stops.values())
        given = runner.arguments(
            epoch=runner.epoch,
            new_epoch=os.urandom(8).hex(),
            stops=[encode(stop).decode() for stop in stops],
            parents=cache.links(),
            revoked=[*cache.revoked],
            disabled=self.providers.to_restore(),
            view=self.roster.own_view(),
            acknowledged=runner.acknowledged,
        )
        await ask(connection, "SCRIPT", "LOAD", script.SOURCE)
        if await may_evict_anything(connection):
            log.warning("state.evictable", advice="Set Redis's maxmemory-policy to noeviction.")
        asked_at = time.perf_counter()
        reply: Any = await ask(connection, *runner.command("join", given))
        epoch, changes, now = reply[0]
        runner.set_time(float(now), asked_at)
        if epoch != runner.epoch:
            if runner.epoch:
                log.warning("state.reset", stops_restored=len(stops))
            runner.epoch, runner.heard = epoch, changes

    def _mark_up(self) -> None:
        self.runner.problem = None
        self.ledger.catch_up()
        if self._joined.done():
            log.info("state.recovered")
        else:
            self._joined.set_result(None)

    def _note_room(self, *, full: bool) -> None:
        if full and not self.full:
            log.error("state.full", error=f"Redis at {self.url} is full, so turns are not stored.")
        elif self.full and not full:
            log.info("state.has_room")
        self.full = full

    async def _read_channel(self, channel: Connection) -> NoReturn:
        while True:
            await channel.read_response()
            self._woken.set()

    async def _sync_when_woken(self) -> NoReturn:
        while True:
            await self._woken.wait()
            self._woken.clear()
            await self.sync()

    def _enforce_stops(self, known: Mapping[str, StoredStop], asked_at: float) -> None:
        cache, now = self.cache, self.runner.now()
        # What has been admitted since a stop on some conversations is another conversation.
        roots = (it for it, s in cache.stops.items() if not s.conversations or s != known.get(it))
        stopped_by: dict[str | None, list[str]] = {}
        for session in (*cache.parents, *roots):
            if stop := cache.stop_over(session, now):
                stopped_by.setdefault(stop.by, []).append(session)
        for by, sessions in stopped_by.items():
            self.bus.emit(events.Elsewhere(events.StopInherited(sessions, by), asked_at))
        for client in cache.client_stops:
            self.bus.emit(events.Elsewhere(events.SessionStopped(None, client), asked_at))

    def _learn_caps(self, capped: Sequence[tuple[str, list[str]]]) -> None:
        for session, fields in capped:
            self.cache.learn(session, decode_record(fields))
        if capped:
            self.bus.emit(events.CapSet())

    def _act_on(self, message: ReplicaMessage, age: float) -> None:
        if message.type == "delete":
            self.cache.forget(message.session)
        if message.type in ("decision", "answer"):
            self.shared_approvals.receive(message, age)
        elif message.replica != self.runner.replica:
            kind = events.SessionCancelled if message.type == "cancel" else events.SessionDeleted
            self.bus.emit(
                events.Elsewhere(kind(message.session), self.runner.local_time(message.at))
            )
