"""A worker's outlook, which takes in the other workers."""

import asyncio
import time
from bisect import bisect_left
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from types import NoneType
from typing import Any

from msgspec.structs import replace

from proxy.core.admin import TargetReport
from proxy.core.failure import overloaded
from proxy.core.turn import CancelCause
from proxy.hooks.feed import Published, Subscription
from proxy.server.active import ActiveRequests
from proxy.server.outlook import Condition, Outlook
from proxy.server.workers.calls import Figures, Step, Totals
from proxy.server.workers.inbox import Call, Handler, Peer, answering
from proxy.store import StoreError
from proxy.store.redis.store import RedisStore
from proxy.telemetry.events import Bus, RequestFinished
from proxy.telemetry.traffic import Window

_JOIN_SECONDS = 1.0
_RETRY_SECONDS = 0.05
_MOST_ENDED = 10_000
_EVENT_OR_NONE: Any = Published | None


@dataclass(frozen=True)
class GroupOutlook(Outlook):
    supervisor: Peer
    siblings: Sequence[Peer]
    slot: int

    def handlers(self) -> dict[str, Handler]:
        """What the supervisor and the siblings ask of this worker."""
        assert isinstance(self.store, RedisStore)
        settler = _Settler(self.store, self.active_requests, self.health.bus)
        return {
            "figures": answering(self.own_figures),
            "settle": answering(settler.settle, Step),
            "delivering": answering(super().delivering),
            "flush": answering(super().history_written),
            "events": self._own_events,
        }

    async def own_figures(self) -> Figures:
        return Figures(self.own_condition(), self.metrics.counts(), self.metrics.process())

    async def look(self) -> tuple[Condition, Window]:
        try:
            totals = await self.supervisor.ask("totals", Totals)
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
            ended += await self.supervisor.ask("settle", int, Step(self.slot, began_at))
        return ended

    async def delivering(self) -> set[str]:
        sessions = await super().delivering()
        with suppress(OSError):
            sessions |= await self.supervisor.ask("delivering", set[str], self.slot)
        return sessions

    async def history_written(self) -> None:
        with suppress(OSError):
            await self.supervisor.ask("flush", NoneType)

    async def _own_events(self, call: Call) -> None:
        with self.feed.subscribed("admin", await call.receive(set[str])) as subscription:
            forwarding = asyncio.create_task(_forward(subscription, call))
            try:
                await call.hung_up()
            finally:
                forwarding.cancel()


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


async def _forward(subscription: Subscription, call: Call) -> None:
    """A first None says that it has subscribed, and a second that events were dropped."""
    with suppress(OSError):
        await call.send(None)
        while not subscription.overflowed:
            await call.send(await subscription.take())
        await call.send(None)


async def _follow(sibling: Peer, joined: asyncio.Event, subscription: Subscription) -> None:
    while True:
        with suppress(OSError):
            async with sibling.calling("events", NoneType, [*subscription.types]) as (_, call):
                joined.set()
                while event := await call.receive(_EVENT_OR_NONE):
                    subscription.offer(event)
                subscription.overflowed = True
                return
        await asyncio.sleep(_RETRY_SECONDS)
