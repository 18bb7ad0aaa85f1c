"""The requests in flight: the one way to cancel them, and how many fit."""

import asyncio
import math
from collections.abc import Callable, Collection, Iterable, Iterator

from proxy.core.failure import overloaded
from proxy.core.turn import CancelCause
from proxy.relay.context import RequestContext
from proxy.relay.memory import FULL, MemoryLimit, MemoryReservation
from proxy.server.loop_guard import BY_LOOP, loop_error
from proxy.store.clients import Clients
from proxy.telemetry import events


class ActiveRequests:
    EVENTS = (
        events.Elsewhere,
        events.SessionCancelled,
        events.SessionStopped,
        events.StopInherited,
        events.SessionDeleted,
    )

    def __init__(self) -> None:
        self._all: dict[str, RequestContext] = {}
        self._ended = asyncio.Event()
        self.ready = True
        """Whether a load balancer should send requests here."""
        self.accepting = True

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[RequestContext]:
        return iter(list(self._all.values()))

    def get(self, request_id: str) -> RequestContext | None:
        return self._all.get(request_id)

    def sessions(self) -> set[str]:
        return {context.turn.session for context in self if context.turn.session}

    def cancel_shut_out(self, clients: Clients) -> None:
        """Those whose client is gone, or whose key is revoked or has expired."""
        known = (it for it in self if it.turn.client and not it.cause)
        _cancel((it for it in known if not clients.still_admits(it.caller)), CancelCause.CANCEL)

    def add(self, context: RequestContext) -> None:
        self._all[context.turn.id] = context

    def remove(self, context: RequestContext) -> None:
        del self._all[context.turn.id]
        self._ended.set()

    def on_event(self, event: events.InternalEvent, at: float = math.inf) -> None:
        """The store's word is acted on at once, with no `await` in which a retry could slip out."""
        match event:
            case events.Elsewhere():
                self.on_event(event.event, event.at)
            case events.SessionCancelled(session=session):
                _cancel(self._of([session]), CancelCause.CANCEL, at)
            case events.SessionStopped(session=None, client=client):
                _cancel((each for each in self if each.turn.client == client), CancelCause.STOP, at)
            case events.SessionStopped(session=str(session), children=children, by=by):
                self._stop([*children, session], by, at)
            case events.StopInherited(sessions=sessions, by=by):
                self._stop(sessions, by, at)
            case events.SessionDeleted(session=session):
                for context in self._of([session]):
                    if context.arrived <= at:
                        context.forgotten = True
                        context.cancel(CancelCause.CANCEL)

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

    def _stop(self, family: Collection[str], by: str | None, at: float) -> None:
        # These name a parent that the store keeps no link to, as when their own id is inferred.
        members = set(family)
        unlinked = (it for it in self if it.parent in members and it.turn.session not in members)
        for context in [*unlinked, *self._of(family)]:
            if context.arrived <= at:
                if by == BY_LOOP and not context.cause:
                    context.refusal = loop_error(context.endpoint.api)
                context.cancel(CancelCause.STOP)

    def _of(self, sessions: Collection[str]) -> list[RequestContext]:
        order: dict[str | None, int] = {session: at for at, session in enumerate(sessions)}
        found = (each for each in self if each.turn.session in order)
        return sorted(found, key=lambda each: order[each.turn.session])

    async def _until_gone(self, contexts: list[RequestContext]) -> None:
        for context in contexts:
            while context.turn.id in self._all:
                self._ended.clear()
                await self._ended.wait()


class Capacity:
    """`limits.concurrent` and `limits.buffered`, which stalled uploads cannot keep from others.

    When either is full, the client whose unfinished uploads take the most loses its oldest.
    """

    def __init__(self, buffered: int) -> None:
        self.memory = MemoryLimit(buffered, self._reclaim)
        self._entered: set[RequestContext] = set()
        self._uploads: dict[RequestContext, None] = {}
        """The oldest first."""

    def enter(self, context: RequestContext, limit: int, *, uploading: bool) -> None:
        """Raises ProxyError if `limit` requests are in, and none gives way."""
        if len(self._entered) >= limit:
            message = f"backstay is at limits.concurrent ({limit})."
            if (upload := self._first_to_go(lambda _: 1)) is None:
                raise overloaded(message)
            self._evict(upload, message)
        self._entered.add(context)
        if uploading:
            self._uploads[context] = None

    def uploaded(self, context: RequestContext) -> None:
        self._uploads.pop(context, None)

    def leave(self, context: RequestContext) -> None:
        self._entered.discard(context)
        self._uploads.pop(context, None)
        context.body_memory.hold(0)

    def _reclaim(self, needy: MemoryReservation) -> bool:
        upload = self._first_to_go(lambda it: it.body_memory.size)
        if upload is None or upload.body_memory is needy:
            return False
        self._evict(upload, FULL)
        return True

    def _first_to_go(self, share: Callable[[RequestContext], int]) -> RequestContext | None:
        by_client: dict[str | None, list[RequestContext]] = {}
        for upload in filter(share, self._uploads):
            by_client.setdefault(upload.turn.client, []).append(upload)
        # A client's only upload keeps its place, as any other request does.
        several = [each for each in by_client.values() if len(each) > 1]
        return max(several, key=lambda each: sum(map(share, each)))[0] if several else None

    def _evict(self, upload: RequestContext, message: str) -> None:
        upload.refuse(overloaded(message))
        self.leave(upload)


def _cancel(contexts: Iterable[RequestContext], cause: CancelCause, at: float = math.inf) -> None:
    for context in contexts:
        if context.arrived <= at:
            context.cancel(cause)
