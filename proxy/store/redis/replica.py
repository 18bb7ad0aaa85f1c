"""Staying connected, and keeping up with the other replicas."""

import asyncio
import math
import os
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

import structlog
from msgspec.json import encode
from redis.asyncio import Connection
from redis.exceptions import RedisError

from proxy.config.state import RedisUrl
from proxy.deadlines import Deadline
from proxy.store.base import StoreError
from proxy.store.records import StoredStop
from proxy.store.redis import script
from proxy.store.redis.approvals import RedisApprovals
from proxy.store.redis.cache import Memory
from proxy.store.redis.connection import ask, connected, explain, locate, may_evict_anything
from proxy.store.redis.ledger import RedisLedger
from proxy.store.redis.notices import Notice, decode_notice
from proxy.store.redis.runner import Link
from proxy.store.redis.wire import Wire
from proxy.telemetry import events
from proxy.telemetry.tasks import supervise

_CONNECT_SECONDS = 5.0
_RETRY_SECONDS = 0.5
_BEAT_SECONDS = 1.0

log = structlog.get_logger()


@dataclass(slots=True)
class Replica:
    """A message on the channel only says "look now", so a lost one costs a beat and no more."""

    url: RedisUrl
    link: Link
    memory: Memory
    ledger: RedisLedger
    shared_approvals: RedisApprovals
    bus: events.Bus
    running: Callable[[], Collection[str]]
    _task: asyncio.Task[None] = field(init=False)
    _joined: asyncio.Future[None] = field(init=False)
    _news: asyncio.Event = field(default_factory=asyncio.Event)
    _syncing: asyncio.Lock = field(default_factory=asyncio.Lock)
    full: bool = False

    async def join(self) -> None:
        """Returns with the stops loaded, or raises StoreError."""
        self._joined = asyncio.get_running_loop().create_future()
        self._task = supervise("redis-link", self._stay, self.bus)
        try:
            await self._joined
        except BaseException:
            self._task.cancel()
            raise

    async def leave(self) -> None:
        with suppress(StoreError):
            await self.sync()  # Steps run in order, so all that was told has then been written.
        self._task.cancel()
        await asyncio.wait([self._task])
        self.link.detach("backstay is shutting down.")

    async def sync(self, *, renew: bool = False, everything: bool = False) -> None:
        async with self._syncing:
            asked_at = time.perf_counter()
            reply = await self.link.ask_behind_backlog(
                "sync",
                running=[*self.running()] if renew else [],
                holding=[*self.shared_approvals.holding] if renew else [],
                places=self.ledger.places() if renew else {},
                everything=everything,
            )
            self.link.heard, now, notices, stops, links, revoked, lapsed, full = reply
            self.link.set_time(float(now), asked_at)
            self._note_room(full=bool(full))
            self.memory.learn_links(links)
            self.memory.learn_revoked(revoked)
            if stops:
                known = self.memory.stops
                self.memory.learn_stops(*stops)
                # Until the link is up, even later requests are let in without these stops.
                self._enforce_stops(known, math.inf if self.link.problem else asked_at)
            for approval in lapsed:
                self.shared_approvals.withdraw(approval)
            for notice in map(decode_notice, notices):
                self._act_on(notice, float(now) - notice.at)
            await self.ledger.sync(everything=everything)

    async def _stay(self) -> None:
        while True:
            try:
                await self._serve()
            except Exception as error:
                cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                problem, was_up = explain(self.url, cause), self.link.problem is None
                self.link.detach(problem)
                if not self._joined.done():
                    return self._joined.set_exception(StoreError(problem))
                if was_up:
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
                news = await stack.enter_async_context(connected(self.url, *address))
                await ask(news, "SUBSCRIBE", script.PREFIX)
                await self._introduce(steps)
            self.link.attach(wire := Wire(steps))
            async with asyncio.TaskGroup() as tasks:
                for work in (wire.read(), wire.write(), wire.watch(), self._listen(news)):
                    tasks.create_task(work)
                await self.sync(renew=True, everything=True)
                self._now_up()
                tasks.create_task(self._follow())
                while True:
                    await asyncio.sleep(_BEAT_SECONDS)
                    await self.sync(renew=True)

    async def _introduce(self, connection: Connection) -> None:
        link, memory = self.link, self.memory
        stops = (*memory.stops.values(), *memory.client_stops.values())
        given = link.arguments(
            epoch=link.epoch,
            new_epoch=os.urandom(8).hex(),
            stops=[encode(stop).decode() for stop in stops],
            parents=memory.parents,
            revoked=[*memory.revoked],
            acknowledged=link.acknowledged,
        )
        await ask(connection, "SCRIPT", "LOAD", script.SOURCE)
        if await may_evict_anything(connection):
            log.warning("state.evictable", advice="Set Redis's maxmemory-policy to noeviction.")
        asked_at = time.perf_counter()
        reply: Any = await ask(connection, *link.command("join", given))
        epoch, changes, now = reply[0]
        link.set_time(float(now), asked_at)
        if epoch != link.epoch:
            if link.epoch:
                log.warning("state.reset", stops_restored=len(stops))
            link.epoch, link.heard = epoch, changes

    def _now_up(self) -> None:
        self.link.problem = None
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

    async def _listen(self, news: Connection) -> NoReturn:
        while True:
            await news.read_response()
            self._news.set()

    async def _follow(self) -> NoReturn:
        while True:
            await self._news.wait()
            self._news.clear()
            await self.sync()

    def _enforce_stops(self, known: Mapping[str, StoredStop], asked_at: float) -> None:
        memory, now = self.memory, self.link.now()
        # What has been admitted since a stop on some conversations is another conversation.
        roots = (it for it, s in memory.stops.items() if not s.conversations or s != known.get(it))
        stopped = [it for it in (*memory.parents, *roots) if memory.is_stopped(it, now)]
        self.bus.emit(events.Elsewhere(events.StopInherited(stopped), asked_at))
        for client in memory.client_stops:
            self.bus.emit(events.Elsewhere(events.SessionStopped(None, client), asked_at))

    def _act_on(self, notice: Notice, age: float) -> None:
        if notice.type == "delete":
            self.memory.forget(notice.session)
        if notice.type in ("decision", "answer"):
            self.shared_approvals.receive(notice, age)
        elif notice.replica != self.link.replica:
            kind = events.SessionCancelled if notice.type == "cancel" else events.SessionDeleted
            self.bus.emit(events.Elsewhere(kind(notice.session), self.link.local_time(notice.at)))
