"""A worker's outlook, which takes in the other workers."""

import asyncio
import struct
import time
from bisect import bisect_left
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from types import NoneType

from aiohttp import web
from msgspec import msgpack
from msgspec.structs import replace

from proxy.core.admin import TargetReport
from proxy.core.failure import overloaded
from proxy.core.turn import CancelCause
from proxy.hooks.feed import Published, Subscription
from proxy.server.active import ActiveRequests
from proxy.server.outlook import Condition, Outlook
from proxy.server.workers import calls
from proxy.server.workers.calls import Figures, Step, Totals
from proxy.store import StoreError
from proxy.store.redis.store import RedisStore
from proxy.telemetry.events import Bus, RequestFinished
from proxy.telemetry.traffic import Window
from proxy.transport.local import Peer

_JOIN_SECONDS = 1.0
_RETRY_SECONDS = 0.05
_MOST_ENDED = 10_000
_SIZES = struct.Struct("!HI")
"""Of an event's type and its JSON. Two zeros say that events were dropped."""


@dataclass(frozen=True)
class GroupOutlook(Outlook):
    supervisor: Peer
    siblings: Sequence[Peer]
    slot: int

    def routes(self) -> list[web.RouteDef]:
        """What the supervisor and the siblings ask of this worker."""
        assert isinstance(self.store, RedisStore)
        settler = _Settler(self.store, self.active_requests, self.health.bus)
        return [
            calls.answering("figures", self.own_figures),
            calls.answering("settle", settler.settle, Step),
            calls.answering("delivering", super().delivering),
            calls.answering("flush", super().history_written),
            calls.streaming("events", self._own_events),
        ]

    async def own_figures(self) -> Figures:
        return Figures(self.own_condition(), self.metrics.counts(), self.metrics.process())

    async def look(self) -> tuple[Condition, Window]:
        try:
            totals = await calls.ask(self.supervisor, "totals", Totals)
        except OSError:
            raise overloaded("backstay is shutting down.") from None
        self.metrics.show(totals.figures.counts, totals.figures.process)
        # A sibling may be a moment behind with a reload, or with a provider that is disabled.
        own, whole = self.own_condition(), totals.figures.condition
        reports = {(each.route, each.name): each for each in whole.targets}
        targets = [_shown(it, reports.get((it.route, it.name), it)) for it in own.targets]
        routes = {
            name: health if health == "disabled" else whole.routes.get(name, health)
            for name, health in own.routes.items()
        }
        return replace(whole, targets=targets, routes=routes), Window.of(totals.traffic)

    @asynccontextmanager
    async def events(self, types: Collection[str]) -> AsyncIterator[Subscription]:
        async with super().events(types) as subscription:
            joined = {peer: asyncio.Event() for peer in self.siblings}
            readers = [asyncio.create_task(_follow(*it, subscription)) for it in joined.items()]
            try:
                with suppress(TimeoutError):  # One is being replaced, and has nothing to tell yet.
                    async with asyncio.timeout(_JOIN_SECONDS):
                        for each in joined.values():
                            await each.wait()
                yield subscription
            finally:
                for reader in readers:
                    reader.cancel()

    async def ended_by(self, step: Awaitable[object]) -> int:
        began_at = time.monotonic()
        ended = await super().ended_by(step)
        with suppress(OSError):
            ended += await calls.ask(self.supervisor, "settle", int, Step(self.slot, began_at))
        return ended

    async def delivering(self) -> set[str]:
        sessions = await super().delivering()
        with suppress(OSError):
            sessions |= await calls.ask(self.supervisor, "delivering", set[str], self.slot)
        return sessions

    async def history_written(self) -> None:
        with suppress(OSError):
            await calls.ask(self.supervisor, "flush", NoneType)

    async def _own_events(self, http: web.Request) -> web.StreamResponse:
        types, response = msgpack.decode(await http.read(), type=set[str]), web.StreamResponse()
        with self.feed.subscribed("admin", types) as subscription, suppress(ConnectionError):
            await response.prepare(http)
            while not subscription.overflowed:
                event = await subscription.take()
                name = event.type.encode()
                await response.write(_SIZES.pack(len(name), len(event.json)) + name + event.json)
            await response.write(_SIZES.pack(0, 0))
        return response


class _Settler:
    """Acts on what a sibling's operator has done, before that sibling answers."""

    def __init__(self, store: RedisStore, active_requests: ActiveRequests, bus: Bus) -> None:
        self._store, self._active_requests = store, active_requests
        self._ended_at: deque[float] = deque(maxlen=_MOST_ENDED)
        bus.subscribe(self._finished, RequestFinished)

    async def settle(self, step: Step) -> int:
        """Returns how many requests operators have ended here since the step began."""
        with suppress(StoreError):
            await self._store.sync()
        await self._active_requests.settled()
        if ended := len(self._ended_at) - bisect_left(self._ended_at, step.began_at):
            with suppress(StoreError):  # So that their turns are stored before the sibling looks.
                await self._store.sync()
        return ended

    def _finished(self, event: RequestFinished) -> None:
        if event.turn.cancelled_by in (CancelCause.CANCEL, CancelCause.STOP):
            self._ended_at.append(time.monotonic())


def _shown(own: TargetReport, whole: TargetReport) -> TargetReport:
    health = own.health if own.health == "disabled" else whole.health
    return replace(whole, provider=own.provider, model=own.model, health=health)


async def _follow(sibling: Peer, joined: asyncio.Event, subscription: Subscription) -> None:
    """After a death, the next call waits at the socket that the replacement is handed."""
    while True:
        with suppress(OSError, EOFError):
            async with sibling.stream("events", msgpack.encode([*subscription.types])) as stream:
                joined.set()
                while any(sizes := _SIZES.unpack(await stream.readexactly(_SIZES.size))):
                    name, body = [await stream.readexactly(size) for size in sizes]
                    subscription.offer(Published(name.decode(), body))
                subscription.overflowed = True
                return
        await asyncio.sleep(_RETRY_SECONDS)
