"""Reading one provider's stream: first what is held back, then the rest as it comes."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from proxy.core.stream import (
    SMALLEST_FRAME,
    Finish,
    Frame,
    Runnable,
    is_content,
)
from proxy.deadlines import Deadline, Watchdog, is_being_cancelled, running_time
from proxy.formats.base import MalformedError
from proxy.formats.streams import StreamReader
from proxy.relay.frame_buffer import FrameBuffer
from proxy.relay.memory import MemoryReservation
from proxy.relay.outlet import Offer, Rest, send
from proxy.transport.response import EPILOGUE_SECONDS, Response

# A held event is kept both as it came and decoded, which takes several times its size.
_HELD_EVENT_COST = 6
_AFTER_AN_ERROR = 1.0
"""Seconds to wait for a failed answer's usage or cause. The next target waits too."""


def too_large(limit: int) -> MalformedError:
    return MalformedError(f"its answer is over limits.body ({limit} bytes)")


class UpstreamStream:
    """The frame on which an agent would run a call waits, with all after it, for a whole answer.

    An agent sends its request again after a break, and would then run the call a second time.
    """

    def __init__(
        self,
        response: Response,
        reader: StreamReader,
        watchdog: Watchdog,
        memory: MemoryReservation,
        *,
        idle: float,
        thinking: float,
        limit: int,
    ) -> None:
        self._response = response
        self._reader = reader
        self._watchdog = watchdog
        self._memory = memory
        self._idle = idle
        self._thinking = thinking
        self._limit = limit
        self._held = FrameBuffer()
        self._offer: Offer
        self._rest: Rest | None = None
        self._closing: FrameBuffer | None = None
        """The frames that wait for the answer to be whole."""
        self._closing_size = 0
        self._pieces = self._reports = 0
        self._thinking_ends = self._epilogue_ends = 0.0

    async def hold_back(
        self,
        on_content: Callable[[], None],
        *,
        whole: bool,
        withheld: Callable[[Sequence[Frame]], bool] = lambda _: False,
    ) -> bool:
        """Reads until there is content to send, or to the end if `whole`. False if it broke before.

        `withheld` tells whether the first content would be kept from the client anyway.
        A blank answer is read to its end, and `on_content` is not called for it.
        """
        reader, size, silent = self._reader, 0, True
        while not reader.over:
            chunk = await (self._response.read() if self._watch() else self._read_epilogue())
            frames = reader.feed(chunk)
            if (reader.failed or reader.over) and not reader.finished:
                frames = []  # The start of a broken answer would only rule out a fallback.
            if silent and ((reader.is_whole and not reader.blank) or _has_content(frames)):
                silent = False
                on_content()
            free = self._unheld(frames, len(chunk))
            self._held.add(free)
            size = self._within_limit(size + len(chunk), self._held)
            self._memory.resize(size * _HELD_EVENT_COST if whole or self._closing else size)
            if not (whole or silent) and _has_content(free):
                if not withheld(free):
                    return True
                whole = True
        return reader.finished

    async def pass_on(self, offer: Offer) -> None:
        await _send_all(self._held, offer)
        if not self._reader.over:
            self._offer = offer
            # In a task of its own, so that an event that must wait wakes no dozen coroutines.
            await asyncio.create_task(self._stream_on())
            if self._rest:
                await self._rest()  # Here, so that the turn ends as the client sees it end.
        if self._closing and self._reader.finished:
            await _send_all(self._closing, offer)

    async def _stream_on(self) -> None:
        while not self._reader.over:
            if self._rest:
                await self._rest()
                self._rest = None
            if self._expect_more():
                await self._response.pump(self._take)
            else:
                self._take(await self._read_epilogue())

    def _take(self, chunk: bytes) -> bool:
        """False if it leaves something for `_stream_on` to wait for, or the stream is over."""
        reader = self._reader
        frames = reader.feed(chunk)
        if reader.called or reader.checks:
            frames = self._unheld(frames, len(chunk))
        if reader.finished or reader.failed or reader.over:
            self._rest = partial(send, self._offer, frames)
        elif frames:
            self._rest = self._offer(frames)
        if self._rest:
            self._watchdog.excused = True
            return False
        return self._expect_more()

    def _expect_more(self) -> bool:
        size = self._reader.pending + self._closing_size * _HELD_EVENT_COST
        if size != self._memory.size:
            self._memory.resize(size)
        return self._watch()

    def _unheld(self, frames: list[Frame], size: int) -> list[Frame]:
        """The frames that may go now. `size` is that of the bytes that they came from."""
        free = 0
        if self._closing is None:
            if self._reader.is_whole:
                return frames
            waits = (Runnable, Finish) if self._reader.checks else Runnable
            for frame in frames:
                if any(isinstance(event, waits) for event in frame.events):
                    break
                free += 1
            else:
                return frames
            self._closing = FrameBuffer()
        self._closing.add(frames[free:])
        self._closing_size = self._within_limit(self._closing_size + size, self._closing)
        return frames[:free]

    def _within_limit(self, size: int, held: FrameBuffer) -> int:
        """However short an event is, it takes room to hold."""
        if (size := max(size, held.count * SMALLEST_FRAME)) > self._limit:
            raise too_large(self._limit)
        return size

    def _watch(self) -> bool:
        """Sets the time-out of the next read. False if the outcome is known already."""
        reader, watchdog = self._reader, self._watchdog
        watchdog.excused = settled = reader.finished or reader.failed
        if reader.pieces > self._pieces:
            self._pieces = reader.pieces
            self._thinking_ends = self._epilogue_ends = 0.0
            watchdog.allow("idle", self._idle)
            if reader.length + reader.pieces > self._limit or reader.kept > self._limit:
                raise too_large(self._limit)
        elif reader.thinking or reader.reports > self._reports:
            self._reports = reader.reports
            self._thinking_ends = self._thinking_ends or running_time() + self._thinking
            if running_time() < self._thinking_ends:
                watchdog.allow(watchdog.name, watchdog.seconds)
        return not settled

    async def _read_epilogue(self) -> bytes:
        """Usage and the end marker, or nothing if the connection breaks or keeps them too long."""
        seconds = min(self._idle, EPILOGUE_SECONDS if self._reader.finished else _AFTER_AN_ERROR)
        self._epilogue_ends = self._epilogue_ends or running_time() + seconds
        if (left := self._epilogue_ends - running_time()) > 0:
            with suppress(OSError), Deadline(left):
                return await self._response.read()
        if is_being_cancelled():
            raise asyncio.CancelledError
        return b""


def _has_content(frames: list[Frame]) -> bool:
    for frame in frames:
        for event in frame.events:
            if is_content(event):
                return True
    return False


async def _send_all(held: FrameBuffer, offer: Offer) -> None:
    while earlier := held.take_earlier():
        await send(offer, earlier)
        await asyncio.sleep(0)  # A long answer must not keep other requests waiting.
    await send(offer, held.latest)
    held.latest = []
