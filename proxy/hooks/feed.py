"""Events on their way out of the process. Each reader has a bounded queue, so none can slow it."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from proxy.core.clock import Clock
from proxy.core.hooks import EVENT_TYPES
from proxy.formats import json
from proxy.telemetry.events import Bus, EventDropped, InternalEvent

_MOST_EVENTS = 10_000
_MOST_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Published:
    type: str
    json: bytes


class Subscription:
    def __init__(self, name: str, types: Collection[str], bus: Bus) -> None:
        self.name = name
        self.types = types
        self.overflowed = False
        self._bus = bus
        self._queue: asyncio.Queue[Published] = asyncio.Queue()
        self._bytes = 0

    def offer(self, event: Published) -> None:
        if self._queue.qsize() >= _MOST_EVENTS or self._bytes > _MOST_BYTES:
            self.overflowed = True
            self.count_drop()
        else:
            self._bytes += len(event.json)
            self._queue.put_nowait(event)

    def count_drop(self) -> None:
        self._bus.emit(EventDropped(self.name))

    async def take(self) -> Published:
        event = await self._queue.get()
        self._bytes -= len(event.json)
        return event

    def done(self) -> None:
        """The event last taken has been dealt with."""
        self._queue.task_done()

    async def caught_up(self) -> None:
        await self._queue.join()


class Feed:
    def __init__(self, bus: Bus, clock: Clock) -> None:
        self._bus = bus
        self._clock = clock
        self._subscriptions: list[Subscription] = []

    @contextmanager
    def subscribed(self, name: str, types: Collection[str] = EVENT_TYPES) -> Iterator[Subscription]:
        subscription = Subscription(name, types, self._bus)
        self._subscriptions.append(subscription)
        self._bus.ask_again()
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)
            self._bus.ask_again()

    def wants(self, event_type: str) -> bool:
        return any(event_type in each.types for each in self._subscriptions)

    def on_event(self, event: InternalEvent) -> None:
        published = None
        for subscription in self._subscriptions:
            if event.type in subscription.types:
                published = published or self._publish(event)
                subscription.offer(published)

    def _publish(self, event: InternalEvent) -> Published:
        when = datetime.fromtimestamp(self._clock(), UTC).isoformat(timespec="milliseconds")
        body = {"type": event.type, "timestamp": when.replace("+00:00", "Z"), "data": event.data()}
        return Published(event.type, json.dumps(body))
