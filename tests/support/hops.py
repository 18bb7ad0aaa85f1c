"""What can stand between two ends of a connection."""

import asyncio
from contextlib import asynccontextmanager, suppress

from yarl import URL


@asynccontextmanager
async def listening(handle):
    """A TCP server on loopback. Yields its URL."""
    tasks = set()

    async def accept(reader, writer):
        tasks.add(asyncio.current_task())
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await handle(reader, writer)
        finally:
            writer.transport.abort()

    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)


async def _splice(reader, writer, port, idle=None):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)

    async def pump(source, sink, patience):
        with suppress(OSError):
            while data := await asyncio.wait_for(source.read(65536), patience):
                sink.write(data)

    outward = asyncio.create_task(pump(reader, far_writer, None))
    try:
        await pump(far_reader, writer, idle)
    finally:
        outward.cancel()
        far_writer.close()


def impatient_hop(url, idle):
    """Cuts a connection on which nothing has come back for `idle` seconds."""
    return listening(lambda reader, writer: _splice(reader, writer, URL(url).port, idle))


def egress_proxy(seen):
    """Tunnels CONNECT to that port on loopback, and adds each request's head to `seen`."""

    async def tunnel(reader, writer):
        seen.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await _splice(reader, writer, int(seen[-1].split()[1].rpartition(":")[2]))

    return listening(tunnel)


class Tarpit:
    """Accepts a connection and never answers, so a TLS client stays in its handshake."""

    def __init__(self):
        self.connections = 0
        self.reached, self.left = asyncio.Event(), asyncio.Event()

    @asynccontextmanager
    async def serving(self):
        async with listening(self._hold) as url:
            yield url.replace("http:", "https:")

    async def _hold(self, reader, _writer):
        self.connections += 1
        try:
            while await reader.read(65536):
                self.reached.set()
        finally:
            self.left.set()
