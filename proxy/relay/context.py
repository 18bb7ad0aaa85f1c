"""Everything that the relay needs to know about one request."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from msgspec import Struct

from proxy.config import Route, Target
from proxy.core.request import Caller, Request
from proxy.core.session import Session
from proxy.core.stream import Frame, StreamEvent
from proxy.core.turn import Turn
from proxy.relay.memory import MemoryLimit
from proxy.relay.writer import Writer


class Outlet(Protocol):
    """Where the answer goes: the writer, or something that middleware has put before it."""

    async def send(self, frames: Sequence[Frame]) -> None: ...

    def withholds(self, frames: Sequence[Frame]) -> bool:
        """Whether an answer's first content, which is among these, would not go out at once."""

    async def answer(self, status: int, body: bytes, events: Sequence[StreamEvent]) -> None: ...

    async def settle(self) -> None:
        """Wait until the writer has been given all that was sent."""


class Exchange(Struct, frozen=True):
    request: Request
    caller: Caller
    route: Route
    session: Session | None
    turn: Turn
    writer: Writer
    outlet: Outlet
    budget: MemoryLimit
    arrived: float
    """By `time.perf_counter`."""
    reserve: Callable[[Target | None], Awaitable[None]] | None = None
    """Waits for room in the client's budget: for the request, or for an attempt at a target."""
