"""Just enough HTTP to see every byte, and to leave at any of them."""

import asyncio
import socket
import struct
from collections.abc import AsyncIterator, Mapping
from typing import Self, cast

BROKEN = (OSError, asyncio.IncompleteReadError, ValueError)
"""What a connection raises when it dies, or carries something that is not HTTP."""


def message(method: str, path: str, headers: Mapping[str, str], body: bytes = b"") -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    head = f"{method} {path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
    return f"{head}content-length: {len(body)}\r\n{lines}\r\n".encode() + body


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, port: int, *, narrow: bool = False) -> Self:
        """Little fits in a `narrow` one, so that a reader who dawdles soon holds up the writer."""
        if not narrow:
            return cls(*await asyncio.open_connection("127.0.0.1", port))
        raw = socket.socket()
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)  # The writer's buffer follows.
        raw.setblocking(False)
        try:
            await asyncio.get_running_loop().sock_connect(raw, ("127.0.0.1", port))
        except OSError:
            raw.close()
            raise
        return cls(*await asyncio.open_connection(sock=raw))

    async def dawdle(self, seconds: float) -> None:
        transport = cast(asyncio.Transport, self._writer.transport)
        if not transport.is_closing() and transport.is_reading():
            transport.pause_reading()
            await asyncio.sleep(seconds)
            if not transport.is_closing():
                transport.resume_reading()

    def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(data)

    async def head(self) -> tuple[int, dict[str, str]]:
        first, *lines = (await self._reader.readuntil(b"\r\n\r\n"))[:-4].decode().split("\r\n")
        pairs = (line.split(": ", 1) for line in lines)
        status = int(first.removeprefix("HTTP/1.1 ")[:3])
        return status, {name.lower(): value for name, value in pairs}

    async def body(self, headers: Mapping[str, str]) -> AsyncIterator[bytes]:
        if "content-length" in headers:
            yield await self._reader.readexactly(int(headers["content-length"]))
            return
        while size := int(await self._reader.readuntil(b"\r\n"), 16):
            yield (await self._reader.readexactly(size + 2))[:-2]
        await self._reader.readexactly(2)

    async def ask(self, request: bytes) -> tuple[int, bytes]:
        self.write(request)
        status, headers = await self.head()
        return status, b"".join([chunk async for chunk in self.body(headers)])

    def close(self, *, reset: bool = False) -> None:
        if reset and not self._writer.is_closing():
            raw = self._writer.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._writer.transport.abort()


async def ask(port: int, request: bytes) -> tuple[int, bytes]:
    """One exchange, on a connection of its own."""
    connection = await Connection.open(port)
    try:
        return await connection.ask(request)
    finally:
        connection.close()
