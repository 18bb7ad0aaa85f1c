"""How one process of the group calls another.

An inbox is a pair of sockets that the supervisor makes, and every process inherits the sending one.
A caller sends a fresh connection through it. So there is no file to guard or to lose, and a call
to a worker that has died waits for its replacement.
"""

import asyncio
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from types import NoneType
from typing import Any, TypeVar

from msgspec import msgpack

from proxy.telemetry.tasks import RunningTasks

T = TypeVar("T")

_SIZE = struct.Struct("!I")
_HANDOVER_SECONDS = 1.0


class Call:
    """A connection that carries whole messages. Raises OSError if the other side is gone."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def send(self, *messages: object) -> None:
        if self._writer.is_closing():
            raise ConnectionError
        bodies = map(msgpack.encode, messages)
        self._writer.write(b"".join(_SIZE.pack(len(body)) + body for body in bodies))
        await self._writer.drain()

    async def receive(self, kind: type[T]) -> T:
        try:
            (size,) = _SIZE.unpack(await self._reader.readexactly(_SIZE.size))
            return msgpack.decode(await self._reader.readexactly(size), type=kind)
        except EOFError:
            raise ConnectionError from None

    async def hung_up(self) -> None:
        await self._reader.read()

    def close(self) -> None:
        self._writer.close()


Handler = Callable[[Call], Coroutine[None, None, None]]


class Peer:
    """Another process, by the sending end of its inbox. Raises OSError if it is gone."""

    def __init__(self, inbox: socket.socket) -> None:
        inbox.setblocking(False)
        self._inbox = inbox

    async def ask(self, name: str, answer: type[T], given: object = None) -> T:
        async with self.calling(name, answer, given) as (answered, _):
            return answered

    @asynccontextmanager
    async def calling(
        self, name: str, answer: type[T], given: object
    ) -> AsyncIterator[tuple[T, Call]]:
        """Yields the answer, and the call, on which more may follow."""
        near, far = socket.socketpair()
        with far, closing(Call(*await asyncio.open_unix_connection(sock=near))) as call:
            socket.send_fds(self._inbox, [b"."], [far.fileno()])
            # macOS may discard a socket that is closed on its way. But an open one hides a death.
            asyncio.get_running_loop().call_later(_HANDOVER_SECONDS, far.close)
            await call.send(name, given)
            answered = await call.receive(answer)
            far.close()
            yield answered, call


def answering(work: Callable[..., Awaitable[object]], given: Any = NoneType) -> Handler:
    """`given` is the type of the argument that `work` takes, if it takes one."""

    async def handle(call: Call) -> None:
        argument = await call.receive(given)
        await call.send(await (work() if given is NoneType else work(argument)))

    return handle


@contextmanager
def taking_calls(inbox: socket.socket, handlers: Mapping[str, Handler]) -> Iterator[None]:
    """A handler runs to its end even if its caller has stopped waiting."""
    loop, tasks = asyncio.get_running_loop(), RunningTasks()

    async def answer(connection: socket.socket) -> None:
        with (
            suppress(OSError),
            closing(Call(*await asyncio.open_unix_connection(sock=connection))) as call,
        ):
            await handlers[await call.receive(str)](call)

    def take() -> None:
        for connection in receive_sockets(inbox)[1]:
            tasks.start(answer(connection))

    loop.add_reader(inbox, take)
    try:
        yield
    finally:
        loop.remove_reader(inbox)
        for task in tasks:
            task.cancel()


def receive_sockets(line: socket.socket) -> tuple[bytes, list[socket.socket]]:
    """One byte, and any socket that came with it. That is lost if no descriptor is free."""
    try:
        word, descriptors, _, _ = socket.recv_fds(line, 1, 1)
    except ConnectionError:
        return b"", []
    return word, [*map(private_socket, descriptors)]


def private_socket(descriptor: int) -> socket.socket:
    """One that no program started by this process inherits."""
    (made := socket.socket(fileno=descriptor)).set_inheritable(False)
    return made
