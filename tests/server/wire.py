"""A client that sends and reads only as much as a test tells it to."""

import asyncio
import json
import socket

from yarl import URL


class Wire:
    def __init__(self, url):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
        self._socket.connect(("127.0.0.1", URL(url).port))
        self._socket.setblocking(False)
        self.address = self._socket.getsockname()
        self._loop = asyncio.get_running_loop()

    async def send(self, data):
        await self._loop.sock_sendall(self._socket, data)
        return self

    async def post(self, path, body, headers=(), *, only=None):
        """Sends the head, and the first `only` bytes of the body."""
        data = json.dumps(body).encode()
        fields = {"host": "localhost", "content-length": len(data), **dict(headers)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.rest = data[only:]
        return await self.send(f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + data[:only])

    async def head(self):
        """The status and the headers of a reply."""
        text = await self.read_to(b"\r\n\r\n")
        status, *lines = text.decode().lower().strip().split("\r\n")
        return int(status.split()[1]), dict(line.split(": ", 1) for line in lines)

    async def read_to(self, end):
        text = b""
        while not text.endswith(end):
            byte = await self.read(1)
            assert byte, f"closed after {text!r}"
            text += byte
        return text

    async def read(self, size):
        """Less only if the connection ends."""
        data = bytearray()
        async with asyncio.timeout(20):
            while len(data) < size:
                try:
                    more = await self._loop.sock_recv(self._socket, min(size - len(data), 1 << 20))
                except ConnectionError:
                    break
                if not more:
                    break
                data += more
        return bytes(data)

    def half_close(self):
        self._socket.shutdown(socket.SHUT_WR)

    def close(self):
        self._socket.close()
