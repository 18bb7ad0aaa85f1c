"""What the supervisor and its workers tell each other. They ask by HTTP, in a private folder."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct, msgpack

from proxy.server.outlook import Condition
from proxy.telemetry.metrics import Counts
from proxy.telemetry.traffic import Snapshot
from proxy.transport.local import Peer

T = TypeVar("T")

SUPERVISOR = "supervisor"
_LARGEST_CALL = 1 << 28


class Word(IntEnum):
    """One byte on a worker's line."""

    # From the supervisor. The first two come with a connection.
    PUBLIC = 0
    ADMIN = 1
    # From the worker.
    READY = 2
    TAKEN = 3
    DRAINING = 4


class Source(Struct, frozen=True):
    """A config file as it was read."""

    text: str
    read_at: float


@dataclass(frozen=True, slots=True)
class Brief:
    """All that a worker is started with."""

    group: str
    folder: Path
    slot: int
    slots: int
    line: int
    """The descriptor down which its connections come."""
    door: int
    """The descriptor on which it is called. Its replacement gets the same."""
    file: Path
    source: Source
    fixed: Mapping[str, object]
    """The values of the keys that need a restart, as they were when `serve` began."""
    terminal: bool


class Step(Struct):
    """An operator's change to the store, through the worker in `slot`. The clock is monotonic."""

    slot: int
    began_at: float


class Figures(Struct):
    """One worker's, or those of all together."""

    condition: Condition
    counts: Counts
    process: dict[str, float]


class Totals(Struct):
    figures: Figures
    traffic: list[Snapshot]


async def ask(peer: Peer, name: str, answer: type[T], given: object = None) -> T:
    return msgpack.decode(await peer.call(name, msgpack.encode(given)), type=answer)


def answering(name: str, work: Callable[..., Awaitable[object]], given: Any = None) -> web.RouteDef:
    """`given` is the type of the argument that `work` takes, if it takes one."""

    async def handle(http: web.Request) -> web.Response:
        arguments = [msgpack.decode(await http.read(), type=given)] if given else []
        return web.Response(body=msgpack.encode(await asyncio.shield(work(*arguments))))

    return streaming(name, handle)


def streaming(name: str, handle: Handler) -> web.RouteDef:
    return web.post(f"/{name}", handle)


@asynccontextmanager
async def taking_calls(door: socket.socket, *routes: web.RouteDef) -> AsyncIterator[None]:
    app, loop = web.Application(client_max_size=_LARGEST_CALL), asyncio.get_running_loop()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()

    # The loop's own server would remove the socket's file as it closed.
    async def accept() -> None:
        assert runner.server
        while True:
            with suppress(OSError):
                while True:
                    connection, _ = await loop.sock_accept(door)
                    await loop.connect_accepted_socket(runner.server, connection)
            await asyncio.sleep(0.1)  # It is out of descriptors.

    door.setblocking(False)
    accepting = asyncio.create_task(accept())
    try:
        yield
    finally:
        accepting.cancel()
        await runner.cleanup()
