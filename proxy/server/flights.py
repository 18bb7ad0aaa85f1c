"""The requests in flight, and the one way to cancel them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from proxy.model.turn import CancelCause, Turn
from proxy.relay.budget import Lease
from proxy.relay.writer import Writer


@dataclass(slots=True, eq=False)
class Flight:
    turn: Turn
    writer: Writer
    lease: Lease
    arrived: float
    task: asyncio.Task[web.StreamResponse] | None = None
    """Does the work. It is the handler's child, as a cancelled handler gets no last word."""
    cause: CancelCause | None = None

    def cancel(self, cause: CancelCause) -> None:
        """The first cause stands."""
        if self.cause is None and self.task and self.task.cancel():
            self.cause = cause


class Flights:
    def __init__(self) -> None:
        self._all: set[Flight] = set()
        self._idle = asyncio.Event()
        self._idle.set()
        self.ready = True
        """Whether a load balancer should send requests here."""
        self.accepting = True

    def __len__(self) -> int:
        return len(self._all)

    def add(self, flight: Flight) -> None:
        self._all.add(flight)
        self._idle.clear()

    def remove(self, flight: Flight) -> None:
        self._all.discard(flight)
        if not self._all:
            self._idle.set()

    def cancel(self, cause: CancelCause, which: Callable[[Turn], bool] = lambda _: True) -> None:
        for flight in [each for each in self._all if which(each.turn)]:
            flight.cancel(cause)

    async def drain(self, seconds: float) -> None:
        """Let requests finish, then end the rest with an error that their clients retry."""
        self.ready = self.accepting = False
        try:
            await asyncio.wait_for(self._idle.wait(), seconds)
        except TimeoutError:
            pass
        finally:
            self.cancel(CancelCause.SHUTDOWN)
        await self._idle.wait()
