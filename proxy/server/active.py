"""The requests in flight, and the one way to cancel them."""

import asyncio
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from aiohttp import web

from proxy.config import Config, Route
from proxy.core.failure import ProxyError
from proxy.core.ledger import Claim
from proxy.core.request import Request
from proxy.core.turn import CancelCause, Turn
from proxy.relay.memory import MemoryReservation
from proxy.relay.writer import Writer
from proxy.telemetry import events


@dataclass(slots=True, eq=False)
class ActiveRequest:
    turn: Turn
    writer: Writer
    lease: MemoryReservation
    arrived: float
    task: asyncio.Task[web.StreamResponse] | None = None
    """Does the work. It is the handler's child, as a cancelled handler gets no last word."""
    cause: CancelCause | None = None
    refusal: ProxyError | None = None
    parent: str | None = None
    body: bytes = b""
    claim: Claim | None = None
    admitted: tuple[Config, Route, Request] | None = None
    announced: bool = False
    forgotten: bool = False
    """Its session was deleted, so its turn must not be stored."""

    def cancel(self, cause: CancelCause) -> None:
        """The first cause stands."""
        if self.task and self.task.cancel():
            self.cause = self.cause or cause
            self.writer.seal()

    def refuse(self, error: ProxyError) -> None:
        """Ends it with this error, from outside its task."""
        if self.task and self.task.cancel():
            self.refusal = error

    def announce(self, bus: events.Bus) -> None:
        """Emits `request.started` once: as soon as the request is named, or else as it ends."""
        if not self.announced:
            self.announced, turn = True, self.turn
            bus.emit(
                events.RequestStarted(turn.id, turn.session, turn.client, turn.route, turn.model)
            )


class ActiveRequests:
    HEEDS = (
        events.Elsewhere,
        events.SessionCancelled,
        events.SessionStopped,
        events.StopInherited,
        events.SessionDeleted,
    )

    def __init__(self) -> None:
        self._all: dict[str, ActiveRequest] = {}
        self._landed = asyncio.Event()
        self.ready = True
        """Whether a load balancer should send requests here."""
        self.accepting = True

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[ActiveRequest]:
        return iter(list(self._all.values()))

    def get(self, request_id: str) -> ActiveRequest | None:
        return self._all.get(request_id)

    def sessions(self) -> set[str]:
        return {active.turn.session for active in self if active.turn.session}

    def cancel_all_but(self, clients: Collection[str]) -> None:
        """For when clients have been removed from the config."""
        removed = (it for it in self if it.turn.client and it.turn.client not in clients)
        _cancel(removed, CancelCause.CANCEL)

    def add(self, active: ActiveRequest) -> None:
        self._all[active.turn.id] = active

    def remove(self, active: ActiveRequest) -> None:
        del self._all[active.turn.id]
        self._landed.set()

    def on_event(self, event: events.InternalEvent, at: float = math.inf) -> None:
        """The store's word is acted on at once, with no `await` in which a retry could slip out."""
        match event:
            case events.Elsewhere():
                self.on_event(event.event, event.at)
            case events.SessionCancelled(session=session):
                _cancel(self._of([session]), CancelCause.CANCEL, at)
            case events.SessionStopped(session=None, client=client):
                _cancel((each for each in self if each.turn.client == client), CancelCause.STOP, at)
            case events.SessionStopped(session=str(session), children=children):
                self._stop([*children, session], at)
            case events.StopInherited(sessions=sessions):
                self._stop(sessions, at)
            case events.SessionDeleted(session=session):
                for active in self._of([session]):
                    if active.arrived <= at:
                        active.forgotten = True
                        active.cancel(CancelCause.CANCEL)

    async def settled(self) -> None:
        """Wait until every request that has been cancelled has ended."""
        await self._until_gone([each for each in self if each.cause])

    async def drain(self, seconds: float) -> None:
        """Let requests finish, then end the rest with an error that their clients retry."""
        self.ready = self.accepting = False
        try:
            async with asyncio.timeout(seconds):
                await self._until_gone(list(self))
        except TimeoutError:
            pass
        finally:
            _cancel(self, CancelCause.SHUTDOWN)
        await self.settled()

    def any_of(self, sessions: Collection[str]) -> bool:
        return bool(self._of(sessions))

    def _stop(self, family: Collection[str], at: float) -> None:
        # These name a parent that the store keeps no link to, as when their own id is inferred.
        members = set(family)
        unlinked = (it for it in self if it.parent in members and it.turn.session not in members)
        _cancel([*unlinked, *self._of(family)], CancelCause.STOP, at)

    def _of(self, sessions: Collection[str]) -> list[ActiveRequest]:
        order: dict[str | None, int] = {session: at for at, session in enumerate(sessions)}
        found = (each for each in self if each.turn.session in order)
        return sorted(found, key=lambda each: order[each.turn.session])

    async def _until_gone(self, active_requests: list[ActiveRequest]) -> None:
        for active in active_requests:
            while active.turn.id in self._all:
                self._landed.clear()
                await self._landed.wait()


def _cancel(
    active_requests: Iterable[ActiveRequest], cause: CancelCause, at: float = math.inf
) -> None:
    for active in active_requests:
        if active.arrived <= at:
            active.cancel(cause)
