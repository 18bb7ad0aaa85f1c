"""A reply as its reader sees it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Protocol

EPILOGUE_SECONDS = 3.0
"""Once a reply's outcome is known, the rest of it is not worth a longer wait."""

_MOST_UNREAD = 256 * 1024
_COST_OF_A_PIECE = 64
_BURST = 16 * 1024
"""The loop reads a busy socket many times in a row, so this much waits for its reader's turn."""

Read = Callable[[], Awaitable[bytes]]
Take = Callable[[bytes], bool]
"""Is given what a read would return, and tells whether it is ready for more."""


class Source(Protocol):
    transport: asyncio.Transport

    def abandon(self) -> None: ...


class Body:
    """What has arrived and is not yet read. While that is much, no more is taken in."""

    __slots__ = ("_error", "_loop", "_pieces", "_size", "_source", "_take", "_timer", "_waiter")

    def __init__(self, source: Source, loop: asyncio.AbstractEventLoop) -> None:
        self._source: Source | None = source
        """None from the end on, when the connection may be another request's."""
        self._loop = loop
        self._pieces: list[bytes] = []
        self._size = 0
        self._error: OSError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._take: Take | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def at_eof(self) -> bool:
        return not (self._source or self._pieces or self._error)

    async def read(self) -> bytes:
        if self._source and not self._pieces:
            self._waiter = self._loop.create_future()
            await self._waiter
        if self._error and not self._pieces:
            raise self._error
        if self._size > _MOST_UNREAD and self._source:
            self._source.transport.resume_reading()
        return self._drain()

    async def pump(self, take: Take) -> None:
        self._take = take
        try:
            while self._take is not None:
                if self._source and not self._pieces:
                    self._waiter = self._loop.create_future()
                    await self._waiter
                elif not take(await self.read()):
                    return
        finally:
            self._take = self._waiter = None

    def add(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._size += len(piece) + _COST_OF_A_PIECE
        if self._size > _MOST_UNREAD and self._source:
            self._source.transport.pause_reading()

    def hand_over(self) -> None:
        """Gives a waiting reader what was added. One that pumps sleeps on, if it wants more."""
        if not (self._pieces and self._waiter) or self._waiter.done():
            return
        if self._take and self._size < _BURST:
            try:
                if self._take(self._drain()):
                    return
            except Exception as error:
                self._wake(error)
            self._take = None
        self._wake()

    def end(self, error: OSError | None = None) -> None:
        if self._size > _MOST_UNREAD and self._source and not error:
            self._source.transport.resume_reading()
        self._source, self._error = None, error
        if self._timer:
            self._timer.cancel()
        self._wake()

    def abandon_after(self, seconds: float) -> None:
        if self._source and not self._timer:
            self._timer = self._loop.call_later(seconds, self._source.abandon)

    def abandon(self) -> None:
        if self._source and not self._timer:
            with suppress(Exception):  # Failing to close must not hide how the request ended.
                self._source.abandon()

    def _drain(self) -> bytes:
        data, self._size = b"".join(self._pieces), 0
        self._pieces.clear()
        return data

    def _wake(self, error: Exception | None = None) -> None:
        if self._waiter and not self._waiter.done():
            if error:
                self._waiter.set_exception(error)
            else:
                self._waiter.set_result(None)


class Response:
    """A reply whose head has arrived. Its reader must close it. Header names are in lower case."""

    __slots__ = ("_body", "headers", "read", "request_headers", "status")

    def __init__(
        self,
        status: int,
        headers: Mapping[str, str],
        body: Body,
        request_headers: Mapping[str, str],
    ) -> None:
        self.status, self.headers, self.request_headers = status, headers, request_headers
        self._body = body
        self.read: Read = body.read
        """More of the body, or nothing at its end. What arrived before a break is never lost."""

    @property
    def at_eof(self) -> bool:
        """Whether the body is known to be all read. A wrapper around `read` may hold more."""
        return self._body.at_eof and self.read == self._body.read

    async def pump(self, take: Take) -> None:
        """Reads into `take` for as long as it is ready, and raises what it raises.

        It may be called outside any task: waking one for each event costs more than the event.
        """
        if self.read == self._body.read:
            await self._body.pump(take)
        else:
            while take(await self.read()):
                pass

    def release(self) -> None:
        """Spares the connection from `close`, to be used again if the body ends in time."""
        self._body.abandon_after(EPILOGUE_SECONDS)

    def close(self) -> None:
        self._body.abandon()
