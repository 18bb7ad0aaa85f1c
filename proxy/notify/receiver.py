"""One entry of `notify`: it sends a message at a time, and the more there are the less often."""

import asyncio
import time
from collections import deque
from contextlib import suppress

import structlog

from proxy.config.notify import Notify
from proxy.notify.backlog import Backlog, Message
from proxy.notify.service import Service
from proxy.notify.wording import Wording
from proxy.telemetry.events import Bus, EventDropped, InternalEvent
from proxy.telemetry.tasks import supervise

_WINDOW = 60.0
_LONGEST_PAUSE_FOR_CALLS = 10
_FAREWELL_SECONDS = 3.0

log = structlog.get_logger()


class Receiver:
    name: str
    types: frozenset[str]
    wording: Wording

    def __init__(self, entry: Notify, bus: Bus) -> None:
        self.service = Service(entry)
        self.backlog = Backlog()
        self._bus = bus
        self._wake = asyncio.Event()
        self._closing = False
        self._sending: Message | None = None
        self._sent_at: deque[float] = deque(maxlen=6)
        self._pause_for_calls = 0
        self._task = supervise("notify", self._run, bus)

    def add(self, event: InternalEvent) -> None:
        self.backlog.add(event)
        self._wake.set()

    async def close(self) -> None:
        """What waits goes out at once, if the service is quick enough."""
        self._closing = True
        self._wake.set()
        await asyncio.wait([self._task], timeout=_FAREWELL_SECONDS)
        self._task.cancel()
        if lost := len(self.backlog) + (self._sending.events if self._sending else 0):
            self._failed(lost, "it had not answered when backstay stopped waiting")

    async def _run(self) -> None:
        while self.backlog or not self._closing:
            pause = self._pause() if self.backlog else None
            if pause is not None and pause <= 0:
                await self._send(self.backlog.take(self.wording, self.service.room))
                continue
            self._wake.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wake.wait()

    def _pause(self) -> float:
        """It doubles with each message of the last minute. A call waits only behind other calls."""
        if self._closing or not self._sent_at:
            return 0
        last = self._sent_at[-1]
        pause = 2.0 ** sum(last - _WINDOW < it < last for it in self._sent_at)
        if self.backlog.calls:
            pause = min(self._pause_for_calls, _LONGEST_PAUSE_FOR_CALLS)
        return last + pause - time.monotonic()

    async def _send(self, message: Message) -> None:
        self._sent_at.append(time.monotonic())
        self._sending, self._pause_for_calls = message, len(message.calls)
        failure = await asyncio.wrap_future(self.service.send(message))
        self._sending = None
        if failure is None:
            return
        self._failed(message.events, failure.cause)
        if failure.transient and not self._closing:  # A call is worth telling of while it waits.
            for call in (each for each in message.calls if each.approval.decision is None):
                self.backlog.add(call)
                self._pause_for_calls = _LONGEST_PAUSE_FOR_CALLS

    def _failed(self, events: int, cause: str) -> None:
        service = self.service.name
        log.error("notify.failed", receiver=self.name, service=service, events=events, error=cause)
        self._bus.emit(EventDropped(self.name, events))
