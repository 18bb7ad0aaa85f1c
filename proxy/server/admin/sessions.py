"""Looking at sessions, and acting on them."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from proxy.approvals.pending import PendingApprovals
from proxy.config import Config
from proxy.core.admin import (
    Acted,
    ClientView,
    Page,
    RouteView,
    SessionState,
    SessionView,
)
from proxy.core.failure import ProxyError, bad_request
from proxy.core.session import Effects, SessionSummary
from proxy.core.turn import CallStatus, CancelCause
from proxy.relay.context import RequestContext
from proxy.server.active import ActiveRequests
from proxy.server.admin.operations import AdminRequest, NoParams, Operation, Paging
from proxy.sessions import identity
from proxy.store import Store


class SessionFilter(Paging):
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


@dataclass(frozen=True, slots=True)
class SessionsApi:
    config: Config
    store: Store
    active_requests: ActiveRequests
    approvals: PendingApprovals

    def operations(self) -> list[Operation]:
        actions = (self.cancel, self.stop, self.resume, self.unpin)
        return [
            Operation("GET", "/admin/sessions", self.list_sessions, SessionFilter),
            Operation("GET", "/admin/sessions/{id}", self.show),
            Operation("DELETE", "/admin/sessions/{id}", self.delete),
            *(Operation("POST", f"/admin/sessions/{{id}}/{it.__name__}", it) for it in actions),
            Operation("POST", "/admin/clients/{name}/stop", self.stop_client),
            Operation("POST", "/admin/clients/{name}/resume", self.resume_client),
        ]

    async def list_sessions(self, request: AdminRequest[SessionFilter]) -> Page[SessionView]:
        """The sessions, the newest first."""
        wanted, active = request.params, self._active_by_session()
        before = math.inf if wanted.position is None else wanted.position
        views: list[SessionView] = []
        found = self.store.summaries(wanted.client or None, before, wanted.search.lower())
        async for summary in found:
            if not wanted.takes_routing_of(summary):
                continue
            running = active.get(summary.id, [])
            if wanted.state in ("", await self._state(summary, running)):
                if len(views) == wanted.limit:
                    return Page(views, repr(views[-1].created_at))
                views.append(await self._view(summary, running, wanted.turns))
                await asyncio.sleep(0)  # Turns that come from memory are decoded with no wait.
        return Page(views, None)

    async def show(self, request: AdminRequest[NoParams]) -> SessionView:
        """One session, with its turns, the oldest first."""
        summary = await self.store.summary(request.id)
        if summary is None:
            raise ProxyError(404, "session_not_found", "No session has this id.")
        running = self._active_by_session()[request.id]
        return await self._view(summary, running, self.config.sessions.max_turns)

    async def cancel(self, request: AdminRequest[NoParams]) -> Acted:
        """End what is in flight. The session's next request works."""
        return await self._act(request.id, self.store.cancel)

    async def stop(self, request: AdminRequest[NoParams]) -> Acted:
        """Cancel the session and its descendants, and refuse their requests until it is resumed."""
        clients = self.config.clients
        if clients and not identity.client_of(request.id, clients):
            # No request could ever have this id, so the stop would only seem to work.
            raise bad_request(f"`id` must be CLIENT:ID, with one of: {', '.join(clients)}.")
        return await self._act(request.id, partial(self.store.stop, by=request.operator.name))

    async def resume(self, request: AdminRequest[NoParams]) -> Acted:
        """Lift the session's own stop. One on an ancestor or on its client still holds."""
        return await self._act(request.id, self.store.resume)

    async def unpin(self, request: AdminRequest[NoParams]) -> Acted:
        """Drop the session's pins."""
        return await self._act(request.id, self.store.unpin)

    async def delete(self, request: AdminRequest[NoParams]) -> Acted:
        """Cancel the session, then forget all about it, its stop included."""
        return await self._act(request.id, self.store.delete)

    async def stop_client(self, request: AdminRequest[NoParams]) -> ClientView:
        """Stop all of a client's sessions, whatever ids it picks."""
        self._require_client(request.id)
        stopping = self.store.stop_client(request.id, request.operator.name)
        return ClientView(request.id, True, await self._ended_by(stopping))

    async def resume_client(self, request: AdminRequest[NoParams]) -> ClientView:
        """Lift a client's stop."""
        if request.id not in await self.store.stopped_clients():
            self._require_client(request.id)
        await self.store.resume_client(request.id)
        return ClientView(request.id, False, 0)

    async def _act(self, session: str, step: Callable[[str], Awaitable[None]]) -> Acted:
        known = await self.store.summary(session) is not None
        cancelled = await self._ended_by(step(session))
        if summary := await self.store.summary(session):
            view = await self._view(summary, self._active_by_session()[session], turns=0)
            return Acted(session, view.state, view.effects, known, cancelled)
        return Acted(session, "idle", Effects.NONE, known, cancelled)

    async def _ended_by(self, step: Awaitable[None]) -> int:
        """Waits for those requests to end, so that whatever the caller reads next shows it."""
        live = [each for each in self.active_requests if not each.cause]
        await step
        await self.active_requests.settled()
        return sum(each.cause in (CancelCause.CANCEL, CancelCause.STOP) for each in live)

    async def _view(
        self, summary: SessionSummary, running: list[RequestContext], turns: int
    ) -> SessionView:
        sent = (call for each in running for call in each.writer.transcript.tool_calls())
        running_calls = any(call.status is CallStatus.DELIVERED for call in sent)
        return SessionView(
            summary.id,
            await self._state(summary, running),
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

    def _active_by_session(self) -> defaultdict[str | None, list[RequestContext]]:
        by_session = defaultdict(list)
        for active in self.active_requests:
            by_session[active.turn.session].append(active)
        return by_session

    def _require_client(self, name: str) -> None:
        if name not in self.config.clients:
            raise ProxyError(404, "client_not_found", "No client in the config has this name.")

    async def _state(self, summary: SessionSummary, running: list[RequestContext]) -> SessionState:
        if summary.stop:
            return "stopped"
        if not (running or summary.running):
            return "idle"
        held = await self.approvals.pending_anywhere()
        return "waiting" if any(each.session == summary.id for each in held) else "running"
