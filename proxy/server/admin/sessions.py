"""Looking at sessions, and acting on them."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct

from proxy.approvals.pending import PendingApprovals
from proxy.config import Config
from proxy.core.failure import ProxyError, bad_request
from proxy.core.session import Effects, Pin, SessionSummary, Stop
from proxy.core.turn import CallStatus, CancelCause, Turn
from proxy.server.active import ActiveRequest, ActiveRequests
from proxy.server.admin.operations import Call, Nothing, Operation, Page, Paging
from proxy.sessions import identity
from proxy.store import Store

State = Literal["idle", "running", "waiting", "stopped"]


class Filter(Paging):
    client: str = ""
    state: Literal["", "idle", "running", "waiting", "stopped"] = ""
    turns: Annotated[int, Meta(ge=0, description="At most this many of each one's last.")] = 2**31
    search: Annotated[str, Meta(description="A part of the id, in any case.")] = ""
    routing: Annotated[
        Literal["", "rescued", "pinned"],
        Meta(description="`rescued` takes those with a rescue in the window, and the pinned."),
    ] = ""

    def takes_routing_of(self, summary: SessionSummary) -> bool:
        return not self.routing or any(
            each.pin or (each.rescues and self.routing == "rescued")
            for each in summary.routes.values()
        )


class RouteView(Struct):
    rescues: int
    pinned: Pin | None


class SessionView(Struct):
    id: str
    state: State
    effects: Effects
    client: str | None
    parent: str | None
    created_at: float
    seen_at: float
    stop: Stop | None
    routes: dict[str, RouteView]
    turn_count: int
    turns: list[Turn]


class Acted(Struct):
    """`known` tells whether the session had been seen. `cancelled` counts the requests ended."""

    id: str
    state: State
    effects: Effects
    known: bool
    cancelled: int


class ClientView(Struct):
    name: str
    stopped: bool
    cancelled: int


@dataclass(frozen=True, slots=True)
class SessionsApi:
    config: Config
    store: Store
    active_requests: ActiveRequests
    pending_approvals: PendingApprovals

    def operations(self) -> list[Operation]:
        actions = (self.cancel, self.stop, self.resume, self.unpin)
        return [
            Operation("GET", "/admin/sessions", self.list_sessions, Filter),
            Operation("GET", "/admin/sessions/{id}", self.show),
            Operation("DELETE", "/admin/sessions/{id}", self.delete),
            *(Operation("POST", f"/admin/sessions/{{id}}/{it.__name__}", it) for it in actions),
            Operation("POST", "/admin/clients/{name}/stop", self.stop_client),
            Operation("POST", "/admin/clients/{name}/resume", self.resume_client),
        ]

    async def list_sessions(self, call: Call[Filter]) -> Page[SessionView]:
        """The sessions, the newest first."""
        wanted, active_requests = call.given, self._flights_by_session()
        before = math.inf if wanted.position is None else wanted.position
        views: list[SessionView] = []
        found = self.store.summaries(wanted.client or None, before, wanted.search.lower())
        async for summary in found:
            if not wanted.takes_routing_of(summary):
                continue
            if wanted.state in (
                "",
                await self._state(summary, active_requests.get(summary.id, [])),
            ):
                if len(views) == wanted.limit:
                    return Page(views, repr(views[-1].created_at))
                views.append(
                    await self._view(summary, active_requests.get(summary.id, []), wanted.turns)
                )
                await asyncio.sleep(0)  # Turns that come from memory are decoded with no wait.
        return Page(views, None)

    async def show(self, call: Call[Nothing]) -> SessionView:
        """One session, with its turns, the oldest first."""
        summary = await self.store.summary(call.id)
        if summary is None:
            raise ProxyError(404, "session_not_found", "No session has this id.")
        active_requests = self._flights_by_session()[call.id]
        return await self._view(summary, active_requests, self.config.sessions.max_turns)

    async def cancel(self, call: Call[Nothing]) -> Acted:
        """End what is in flight. The session's next request works."""
        return await self._act(call.id, self.store.cancel)

    async def stop(self, call: Call[Nothing]) -> Acted:
        """Cancel the session and its descendants, and refuse their requests until it is resumed."""
        clients = self.config.clients
        if clients and not identity.client_of(call.id, clients):
            # No request could ever have this id, so the stop would only seem to work.
            raise bad_request(f"`id` must be CLIENT:ID, with one of: {', '.join(clients)}.")
        return await self._act(call.id, partial(self.store.stop, by=call.operator.name))

    async def resume(self, call: Call[Nothing]) -> Acted:
        """Lift the session's own stop. One on an ancestor or on its client still holds."""
        return await self._act(call.id, self.store.resume)

    async def unpin(self, call: Call[Nothing]) -> Acted:
        """Drop the session's pins."""
        return await self._act(call.id, self.store.unpin)

    async def delete(self, call: Call[Nothing]) -> Acted:
        """Cancel the session, then forget all about it, its stop included."""
        return await self._act(call.id, self.store.delete)

    async def stop_client(self, call: Call[Nothing]) -> ClientView:
        """Stop all of a client's sessions, whatever ids it picks."""
        self._require_client(call.id)
        stopping = self.store.stop_client(call.id, call.operator.name)
        return ClientView(call.id, True, await self._ended_by(stopping))

    async def resume_client(self, call: Call[Nothing]) -> ClientView:
        """Lift a client's stop."""
        if call.id not in await self.store.stopped_clients():
            self._require_client(call.id)
        await self.store.resume_client(call.id)
        return ClientView(call.id, False, 0)

    async def _act(self, session: str, step: Callable[[str], Awaitable[None]]) -> Acted:
        known = await self.store.summary(session) is not None
        cancelled = await self._ended_by(step(session))
        if summary := await self.store.summary(session):
            view = await self._view(summary, self._flights_by_session()[session], turns=0)
            return Acted(session, view.state, view.effects, known, cancelled)
        return Acted(session, "idle", Effects.NONE, known, cancelled)

    async def _ended_by(self, step: Awaitable[None]) -> int:
        """Waits for those requests to end, so that whatever the caller reads next shows it."""
        live = [each for each in self.active_requests if not each.cause]
        await step
        await self.active_requests.settled()
        return sum(each.cause in (CancelCause.CANCEL, CancelCause.STOP) for each in live)

    async def _view(
        self, summary: SessionSummary, active_requests: list[ActiveRequest], turns: int
    ) -> SessionView:
        sent = (call for each in active_requests for call in each.writer.transcript.tool_calls())
        running_calls = any(call.status is CallStatus.DELIVERED for call in sent)
        return SessionView(
            summary.id,
            await self._state(summary, active_requests),
            Effects.UNKNOWN if running_calls else summary.effects,
            summary.client,
            summary.parent,
            summary.created_at,
            summary.seen_at,
            summary.stop,
            {name: RouteView(len(each.rescues), each.pin) for name, each in summary.routes.items()},
            summary.turn_count,
            await self.store.turns(summary.id, turns) if turns and summary.turn_count else [],
        )

    def _flights_by_session(self) -> defaultdict[str | None, list[ActiveRequest]]:
        active_requests = defaultdict(list)
        for active in self.active_requests:
            active_requests[active.turn.session].append(active)
        return active_requests

    def _require_client(self, name: str) -> None:
        if name not in self.config.clients:
            raise ProxyError(404, "client_not_found", "No client in the config has this name.")

    async def _state(self, summary: SessionSummary, active_requests: list[ActiveRequest]) -> State:
        if summary.stop:
            return "stopped"
        if not (active_requests or summary.running):
            return "idle"
        held = await self.pending_approvals.pending_anywhere()
        return "waiting" if any(each.session == summary.id for each in held) else "running"
