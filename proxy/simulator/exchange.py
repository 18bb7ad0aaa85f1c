"""Plays one step in reply to one request."""

import asyncio
import socket
import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from aiohttp import web

from proxy.simulator.endpoints import Endpoint
from proxy.simulator.formats import Format
from proxy.simulator.parts import lay_out
from proxy.simulator.steps import Drop, Ending, Raw, Reply, Seen, Silence, Status, Step
from proxy.simulator.wire import JSON, encode

_BEFORE_A_FAULT = 0.02
"""Seconds. A fault that is read together with the first pieces is not one in mid-stream."""
_TURNS_TO_READ = 10


class Connection:
    """What one reply goes out on, and the ways to end it."""

    def __init__(self, request: web.Request, headers: Mapping[str, str]) -> None:
        self._request = request
        self.response = web.StreamResponse(headers=headers)

    async def open(
        self, content_type: str, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        self.response.set_status(status)
        self.response.headers["Content-Type"] = content_type
        self.response.headers.update(headers or {})
        await self.response.prepare(self._request)

    async def write(self, chunk: bytes) -> None:
        """Waits while the peer is behind."""
        await self.response.write(chunk)

    async def send(
        self,
        body: bytes,
        content_type: str = JSON,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """A whole reply, headers and body in one write."""
        self.response = web.Response(body=body, headers=self.response.headers)
        await self.open(content_type, status, headers)
        await self.response.write_eof()

    async def send_status(self, step: Status, format_: type[Format], tag: str) -> None:
        content_type = JSON
        match step.body:
            case None:
                body = encode(format_.error(step.code, tag, step.message))
            case bytes():
                body = step.body
            case str():
                body, content_type = step.body.encode(), "text/plain; charset=utf-8"
            case _:
                body = encode(step.body)
        self.response.headers.update(format_.error_headers(step.code))
        await self.send(body, content_type, step.code, step.headers)

    async def end(self, last: bytes = b"") -> None:
        """`last` shares a write with the end of the body, so no peer can leave between them."""
        await self.response.write_eof(last)

    async def end_by(self, ending: Ending) -> None:
        match ending:
            case "end":
                await self.end()
            case "hang":
                await self.hang()
            case "reset":
                await self.reset()

    async def hang(self) -> None:
        """Ends only by the handler's cancellation, when the connection goes."""
        await asyncio.Event().wait()

    def close(self) -> None:
        self._transport.close()

    async def reset(self) -> None:
        transport = self._transport
        if transport.get_write_buffer_size():  # An abort would discard it.
            transport.set_write_buffer_limits(high=1, low=0)
            await self._request.writer.drain()
        # Closing with a linger time of zero sends RST in place of FIN.
        linger = struct.pack("ii", 1, 0)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        transport.abort()

    @property
    def _transport(self) -> asyncio.Transport:
        transport = self._request.transport
        if transport is None or transport.is_closing():
            raise ConnectionResetError("the peer has left")
        return transport


@dataclass(slots=True)
class Responder:
    connection: Connection
    seen: Seen
    endpoint: Endpoint
    provider: str
    tag: str
    on_progress: Callable[[], None]

    async def play(self, step: Step) -> None:
        match step:
            case Reply():
                await self._reply(step)
            case Status():
                await self.connection.send_status(step, self.endpoint.format, self.tag)
            case Raw():
                await self._raw(step)
            case Silence():
                await self.connection.hang()
            case Drop(reset=True):
                await self.connection.reset()
            case Drop():
                self.connection.close()
            case _:
                raise TypeError(f"not a step: {step!r}")

    async def _reply(self, step: Reply) -> None:
        parts = [] if step.fault == "empty" else lay_out(step.answer, self.provider)
        request = self.seen.json | ({"model": self.seen.model} if self.seen.model else {})
        answer = self.endpoint.format(self.tag, request, parts, step.answer.at_limit)
        answer.placeholders, answer.input_tokens = step.placeholders, step.input_tokens
        if self.seen.stream:
            await self._streamed(step, answer)
        else:
            await self._unstreamed(step, answer)

    async def _streamed(self, step: Reply, answer: Format) -> None:
        await self.connection.open(answer.stream_type, headers={"Cache-Control": "no-cache"})
        if step.fault == "empty":
            await self.connection.end(answer.empty())
            return
        await self.connection.write(answer.opening())
        if step.delay:
            await asyncio.sleep(step.delay)
        pieces = answer.pieces()
        await self._pieces(islice(pieces, step.after), step.pace)
        if step.gate:
            await step.gate.wait()
        elif step.fault and step.after:
            await asyncio.sleep(_BEFORE_A_FAULT)
            await _give_way(_TURNS_TO_READ)
        match step.fault:
            case None:
                await self._pieces(pieces, step.pace)
                await self.connection.end(answer.closing())
            case "error":
                await self.connection.end(answer.overloaded())
            case "abort":
                await self.connection.end(answer.aborted())
            case "garbage":
                await self.connection.end(answer.garbage)
            case "done" if self.seen.sent == answer.length:
                await self.connection.end(answer.closing(finished=False))
            case "done":
                await self.connection.end(answer.end_marker)
            case _:
                await self.connection.end_by("end" if step.fault == "close" else step.fault)

    async def _pieces(self, pieces: Iterable[bytes], pace: float) -> None:
        for piece in pieces:
            if pace and self.seen.sent:
                await asyncio.sleep(pace)
            await self.connection.write(piece)
            self._count(1)

    async def _unstreamed(self, step: Reply, answer: Format) -> None:
        if step.delay:
            await asyncio.sleep(step.delay)
        if step.gate:
            await step.gate.wait()
        match step.fault:
            case None | "done":
                await self.connection.send(*self._body(answer, finished=step.fault is None))
                self._count(answer.length)
            case "error":
                await self.connection.send(encode(answer.error(answer.overloaded_status, self.tag)))
            case "abort":
                await self.connection.send(encode(answer.whole_aborted()))
            case "empty":
                await self.connection.send(encode(answer.whole_empty()))
            case "garbage":
                await self.connection.send(b"<garbage>")
            case _:
                body, content_type = self._body(answer, finished=True)
                await self.connection.open(content_type)
                await self.connection.write(body[: len(body) // 2])
                await self.connection.end_by("end" if step.fault == "close" else step.fault)

    def _body(self, answer: Format, *, finished: bool) -> tuple[bytes, str]:
        instead = self.endpoint.body
        return (encode(instead(answer)), JSON) if instead else answer.body(finished=finished)

    async def _raw(self, step: Raw) -> None:
        content_type = self.endpoint.format.stream_type
        await self.connection.open(content_type, step.status, step.headers)
        for chunk in step.chunks:
            if isinstance(chunk, asyncio.Event):
                await chunk.wait()
                continue
            await _give_way(_TURNS_TO_READ if self.seen.sent else 1)
            await self.connection.write(chunk)
            self._count(1)
        await self.connection.end_by(step.then)

    def _count(self, pieces: int) -> None:
        self.seen.sent += pieces
        self.on_progress()


async def _give_way(turns: int) -> None:
    """A reader on the same loop needs turns of it, not time, to take what has been written."""
    for _ in range(turns):
        await asyncio.sleep(0)
