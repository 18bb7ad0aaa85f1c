"""Running steps on the server, and what becomes of them while it is away."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.json import encode

from proxy.config import Config, Sessions
from proxy.core.clock import Clock
from proxy.sessions import conversations
from proxy.sessions.effects import MOST_OPEN
from proxy.store.base import StoreError
from proxy.store.local.ledger import USAGE_DAYS
from proxy.store.local.table import GENERATIONS
from proxy.store.redis import script
from proxy.store.redis.connection import REPLY_TIMEOUT, Command, Pipeline
from proxy.telemetry import events

_BACKLOG_BYTES = 32 * 1024 * 1024
_TRIES_WITH_DEADLINE = 3
_RUN = tuple(map(str.encode, ("EVALSHA", script.DIGEST, "2", script.PREFIX, script.FORMAT_KEY)))
_EVENTS = {
    each.type: each
    for each in (
        events.SessionPinned,
        events.SessionUnpinned,
        events.SessionCancelled,
        events.SessionStopped,
        events.StopInherited,
        events.SessionResumed,
        events.SessionDeleted,
        events.BudgetWarning,
        events.BudgetExceeded,
    )
}


class _TooLateError(StoreError):
    def __init__(self) -> None:
        super().__init__("Redis took too long, so nothing was changed.")


class StepRunner:
    """Time is the server's, unless the app was given a clock of its own."""

    def __init__(self, bus: events.Bus, clock: Clock) -> None:
        self.replica = os.urandom(8).hex()
        self.epoch: str | None = None
        self.heard = 0
        """The number of the last change that this replica has acted on."""
        self.problem: str | None = "Redis is not connected."
        self._bus = bus
        self._own_clock = None if clock is time.time else clock
        self._offset = time.time() - time.perf_counter()
        self._rules = b""
        self._pipeline: Pipeline | None = None
        self._callers: set[asyncio.Future[Any]] = set()
        self._backlog: deque[tuple[str, bytes]] = deque()
        self._backlog_bytes = 0
        self._serial = 0

    def configure(self, config: Config) -> None:
        rules = {
            **config.sticky.model_dump(),
            **config.sessions.model_dump(),
            "replica": self.replica,
            "format": script.FORMAT,
            "generations": GENERATIONS,
            "most_open": MOST_OPEN,
            "most_conversations": conversations.MOST_KNOWN,
            "opening": conversations.OPENING,
            "most_spared": max(config.sessions.max, Sessions().max),
            "usage_days": USAGE_DAYS,
        }
        self._rules = encode(rules)

    def now(self) -> float:
        return self._own_clock() if self._own_clock else time.perf_counter() + self._offset

    def set_time(self, server_time: float, asked_at: float) -> None:
        """Moves the clock no further than it must: after a pause, a reading says little."""
        least, most = server_time - time.perf_counter(), server_time - asked_at
        self._offset = min(max(self._offset, least), most)

    def local_time(self, server_time: float) -> float:
        """By `time.perf_counter`."""
        return server_time - self._offset

    @property
    def acknowledged(self) -> int:
        """How many of the writes that nobody waits for the server has made."""
        return self._serial - len(self._backlog)

    def command(self, step: str, given: bytes, after: int = 0) -> Command:
        """`after` is how many of those writes must come before it."""
        epoch = (self.epoch or "").encode()
        return (*_RUN, step.encode(), given, self._rules, epoch, b"%d" % after)

    def arguments(self, **given: object) -> bytes:
        given = {"heard": self.heard, "now": self._own_clock and self._own_clock(), **given}
        return encode({name: value for name, value in given.items() if value is not None})

    def attach(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        for after, (step, given) in enumerate(self._backlog, self.acknowledged):
            self._send(step, given, after, self._written)

    def detach(self, problem: str) -> None:
        self._pipeline, self.problem = None, problem
        for caller in self._callers:
            if not caller.done():
                caller.set_exception(StoreError(problem))

    async def run(self, step: str, **given: object) -> Any:
        """Raises StoreError, and at once if the server is down or still taking the backlog."""
        if self.problem:
            raise StoreError(self.problem)
        return await self.run_after_backlog(step, **given)

    async def run_after_backlog(self, step: str, **given: object) -> Any:
        if self._pipeline is None:
            raise StoreError(self.problem)
        reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

        def deliver(result: object) -> None:
            if reply.done():
                return
            if isinstance(result, StoreError):
                reply.set_exception(result)
            else:
                reply.set_result(result)

        self._send(step, self.arguments(**given), self._serial, deliver)
        self._callers.add(reply)
        try:
            return await reply
        finally:
            self._callers.discard(reply)

    async def run_with_deadline(self, step: str, **given: object) -> Any:
        """Like `run`, for a step that must not run long after its caller was told it had failed."""
        for _ in range(_TRIES_WITH_DEADLINE):
            # It may be this process that held it up, and the caller is still waiting.
            with suppress(_TooLateError):
                deadline = time.perf_counter() + self._offset + REPLY_TIMEOUT
                return await self.run(step, deadline=deadline, **given)
        raise _TooLateError

    def enqueue(self, step: str, *, vital: bool = False, **given: object) -> None:
        """A write that nobody waits for. It outlasts an outage if it is vital or there is room."""
        if self._backlog_bytes > _BACKLOG_BYTES and not vital:
            return
        self._serial += 1
        arguments = self.arguments(serial=self._serial, **given)
        self._backlog.append((step, arguments))
        self._backlog_bytes += len(arguments)
        self._send(step, arguments, self._serial - 1, self._written)

    def _written(self, _: object) -> None:
        self._backlog_bytes -= len(self._backlog.popleft()[1])

    def _send(self, step: str, given: bytes, after: int, on_result: Callable[[Any], None]) -> None:
        def on_reply(reply: list[Any]) -> None:
            if not reply:
                return on_result(_TooLateError())
            for kind, fields in reply[1:]:
                self._bus.emit(msgspec.json.decode(fields, type=_EVENTS[kind], strict=False))
            return on_result(reply[0])

        if self._pipeline:
            self._pipeline.send(self.command(step, given, after), on_reply)
