"""The connection that one reply goes out on, and the ways to end it."""

import asyncio
import socket
import struct
from collections.abc import Mapping

from aiohttp import web

from proxy.simulator.steps import Ending

JSON = "application/json"
EVENTS = "text/event-stream"


class Line:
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
