"""The one writer to a client's socket."""

import asyncio
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from aiohttp import web
from aiohttp.http import StreamWriter

from proxy.core.failure import ProxyError
from proxy.core.stream import Frame, StreamEvent
from proxy.deadlines import Alarm, Deadline
from proxy.formats import FORMATS, error_body, sse
from proxy.formats.base import Encoder
from proxy.relay.memory import MemoryLimit, MemoryReservation
from proxy.relay.outlet import Rest
from proxy.sessions.transcript import Transcript
from proxy.transport.server import DeferredStreamResponse

STREAM_HEADERS = {
    "content-type": sse.CONTENT_TYPE,
    "cache-control": "no-cache, no-transform",
    "x-accel-buffering": "no",
}
# Codex gives up after 300 s of comments. Real events bind the stream to an opening, so they
# are used only when a silence nears that, or has lasted very many heartbeats.
_LONGEST_ON_COMMENTS = 240.0
_MOST_COMMENTS = 20
_LAST_WORD_SECONDS = 5.0
_AT_ONCE = 16 * 1024
"""Any socket takes this much without its reader's help."""
_SLICE = 256 * 1024
_CHUNK = b"%x\r\n%b\r\n"


class ClientGoneError(Exception):
    """Not a ClientError or an OSError, so that it can never be blamed on a provider."""


def error_response(
    api: str, error: ProxyError, headers: Mapping[str, str] | None = None
) -> web.Response:
    headers = {**(headers or {}), **error.headers}
    if not error.retryable:
        headers["x-should-retry"] = "false"
    body = error_body(api, error)
    return web.Response(
        status=error.status, body=body, content_type="application/json", headers=headers
    )


class Writer:
    """Knows what the client has seen, so it alone sends heartbeats and the last word."""

    def __init__(
        self,
        http: web.Request,
        api: str,
        transcript: Transcript,
        memory: MemoryLimit,
        stall_limit: float,
    ) -> None:
        self.transcript = transcript
        self.headers: dict[str, str] = {}
        """For the reply. One that is set after a heartbeat has opened the stream is not sent."""
        self.insist_on_events = False
        """Set during a wait that is known to be long, so that no heartbeat is a mere comment."""
        self._http = http
        self._api = api
        self._memory = memory
        self._stall_limit = stall_limit
        self._loop = http.task.get_loop()  # `get_running_loop` makes a system call.
        self._response: web.StreamResponse | None = None
        self._out: StreamWriter | None = None
        self._chunked_wire: asyncio.Transport | None = None
        self._encoder: Encoder
        self._heartbeat: asyncio.Task[None] | None = None
        self._timer: Alarm | None = None
        self._period = 0.0
        self._passed_type = ""
        self._wrote_at = self._event_at = self._loop.time()
        self.closed = False

    @property
    def status(self) -> int | None:
        return self._response.status if self._response is not None else None

    @property
    def response(self) -> web.StreamResponse:
        assert self._response is not None
        return self._response

    @property
    def delivered(self) -> bool:
        """Whether the whole answer has left the process."""
        return self.transcript.finished and not self._blocked

    @property
    def _blocked(self) -> bool:
        return self._http.protocol.writing_paused

    async def answer(self, status: int, body: bytes, events: Sequence[StreamEvent]) -> None:
        """The whole reply to an unstreamed request."""
        headers = self.headers | {"content-type": self._passed_type or "application/json"}
        if self._fits(body):
            self._response = web.Response(status=status, body=body, headers=headers)
            return self._conclude(events)
        # aiohttp would send it after the request has ended, where no limit and no drain sees it.
        self._response = response = DeferredStreamResponse(status=status, headers=headers)
        response.content_length = len(body)
        reservation = MemoryReservation(self._memory)
        reservation.hold(len(body))
        try:
            out = await response.prepare(self._http)
            assert isinstance(out, StreamWriter)
            for at in range(0, len(body), _SLICE):
                if at + _SLICE >= len(body):
                    self._conclude(events)
                await out.write(body[at : at + _SLICE], drain=False)
                await self._flush(self._stall_limit)
        except ConnectionError as error:
            raise ClientGoneError from error
        finally:
            reservation.resize(0)

    def withholds(self, frames: Sequence[Frame]) -> bool:
        return False

    def begin_stream(self, encoder: Encoder, *, heartbeat: float) -> None:
        """From now on, a silence opens the stream and keeps it alive."""
        self._encoder = encoder
        self._period = heartbeat
        self._wrote_at = self._event_at = self._loop.time()
        self._timer = Alarm(self._loop, heartbeat, self._check_silence)

    def begin_passing(self, encoder: Encoder, content_type: str) -> None:
        """For a reply that keeps its provider's type, and so can have no heartbeats."""
        self._encoder, self._passed_type = encoder, content_type

    def offer(self, frames: Sequence[Frame]) -> Rest | None:
        if self.closed or not (frames and (wire := self._free_wire())):
            return partial(self._send, frames)
        data = self._encode(frames)
        if self.transcript.ended:
            return partial(self._write, data)
        if data:
            wire.write(_CHUNK % (len(data), data))
        return None

    async def fail(self, error: ProxyError) -> web.StreamResponse:
        """The last word: a status if there is still time for one, else an event."""
        if self._out is None:
            if not (self._response is not None and self._response.prepared):
                return error_response(self._api, error, self.headers)
            if not self.delivered:
                self._hang_up()  # Its length tells the client that the answer was cut.
            return self._response
        if self._passed_type and not self.transcript.finished:
            await self._cut(self._out, error)
            return self.response
        if not self.transcript.finished:
            last = self._encoder.error(error)
        else:  # It came too late to matter: the client has its whole answer.
            last = b"" if self.transcript.ended else FORMATS[self._api].end_marker
        # Its head has promised to keep the connection, so a client that reads on may use it again.
        try:
            await self._out.write(last, drain=False)
            self._out.set_eof()
            await self._flush(_LAST_WORD_SECONDS)
        except (ConnectionError, ClientGoneError):
            self._hang_up()
        return self.response

    def close(self) -> None:
        """From now on only the last word is sent, whatever else is still on its way."""
        self.closed = True
        if self._timer:
            self._timer.cancel()
        if self._heartbeat:
            self._heartbeat.cancel()

    async def _send(self, frames: Sequence[Frame]) -> None:
        if self.closed:
            raise asyncio.CancelledError
        if frames:
            await self._write(self._encode(frames))

    async def _write(self, data: bytes) -> None:
        """Returns when the client has room for more."""
        ended = self.transcript.ended
        try:
            out = self._out or await self._open()
            if ended and self._fits(data):
                await out.write_eof(data)
                return
            await out.write(data, drain=False)
            if ended:
                out.set_eof()
            if ended or self._blocked:
                await self._flush(self._stall_limit)
        except ConnectionError as error:
            raise ClientGoneError from error

    def _encode(self, frames: Sequence[Frame]) -> bytes:
        """They count as sent from here on."""
        self._wrote_at = now = self._loop.time()
        pieces, events = [], []
        for frame in frames:
            pieces.append(self._encoder.forward(frame))
            events += frame.events
        if events:
            self._event_at = now
            self.transcript.add(events)
        return b"".join(pieces)

    def _free_wire(self) -> asyncio.Transport | None:
        """With nothing to wait for, aiohttp's writer would only add to the cost of each event."""
        wire = self._chunked_wire
        return None if not wire or wire.is_closing() or wire.get_write_buffer_size() else wire

    def _fits(self, data: bytes) -> bool:
        wire = self._http.transport
        return len(data) <= _AT_ONCE and not (wire and wire.get_write_buffer_size())

    def _conclude(self, events: Sequence[StreamEvent]) -> None:
        self.transcript.add(events)
        self.transcript.finished = True

    async def _flush(self, seconds: float) -> None:
        """Waits until the kernel has all that was written, so that no exit can cut it."""
        if not ((wire := self._http.transport) and wire.get_write_buffer_size()):
            return
        wire.set_write_buffer_limits(0)
        try:
            with Deadline(seconds):
                while self._blocked and not wire.is_closing():
                    # Once a wait of aiohttp's is cancelled, the next one raises that at once.
                    await asyncio.shield(self._drain())
        except TimeoutError:
            self._hang_up()  # A client that never reads has left, in effect.
        if self._blocked:
            raise ClientGoneError
        if not wire.is_closing():
            wire.set_write_buffer_limits()

    async def _drain(self) -> None:
        with suppress(ConnectionError):
            await self._http.writer.drain()

    async def _cut(self, out: StreamWriter, error: ProxyError) -> None:
        """Leaves the body without its end, which is the only error that sound can carry."""
        if self._passed_type == sse.CONTENT_TYPE:
            with suppress(ConnectionError):
                await out.write(self._encoder.error(error), drain=False)
        if not (wire := self._http.transport) or wire.is_closing():
            return
        if out.chunked:
            wire.close()
            self._loop.call_later(_LAST_WORD_SECONDS, wire.abort)
        else:  # In HTTP/1.0 an orderly close is the end of the body, so it takes a reset.
            linger = struct.pack("ii", 1, 0)
            wire.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            wire.abort()

    def _hang_up(self) -> None:
        if transport := self._http.transport:
            transport.abort()

    async def _open(self) -> StreamWriter:
        # `prepare` never suspends here, so a heartbeat and the first content cannot both open.
        headers = self.headers | STREAM_HEADERS
        if self._passed_type:
            headers["content-type"] = self._passed_type
        self._response = DeferredStreamResponse(headers=headers)
        out = await self._response.prepare(self._http)
        assert isinstance(out, StreamWriter)
        # They are encoded by now, and would take 3 KB for as long as the connection lasts.
        self._response.headers.clear()
        self.headers.clear()
        self._out = out
        self._chunked_wire = out.transport if out.chunked else None
        return out

    def _check_silence(self) -> None:
        now = self._loop.time()
        quiet = now - self._wrote_at
        # A provider's own comments keep the socket busy, but an agent ignores those too.
        patience = min(_LONGEST_ON_COMMENTS, _MOST_COMMENTS * self._period)
        needs_event = self.insist_on_events or now - self._event_at + self._period > patience
        wait = self._period - quiet
        if wait < 0.001 or needs_event:  # The loop's timers are no finer than this.
            wait = self._period
            if not self._blocked:
                self._heartbeat = self._loop.create_task(self._beat(needs_event))
        self._timer = Alarm(self._loop, wait, self._check_silence)

    async def _beat(self, needs_event: bool) -> None:
        if self.transcript.ended:
            return
        self._wrote_at = self._loop.time()
        data = (self._encoder.heartbeat() if needs_event else b"") or FORMATS[self._api].keep_alive
        with suppress(ConnectionError):  # The handler is about to be cancelled for it.
            await (self._out or await self._open()).write(data, drain=False)
