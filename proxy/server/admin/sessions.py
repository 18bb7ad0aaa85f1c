"""Looking at sessions, and acting on them."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Annotated, Literal

from msgspec import Meta, Struct

from proxy.approvals.pending import PendingApprovals
from proxy.config import Config
from proxy.core.admin import (
    Acted,
    Capping,
    ClientView,
    Page,
    RouteView,
    SessionBudget,
    SessionState,
    SessionView,
)
from proxy.core.failure import ProxyError, bad_request
from proxy.core.session import Effects, SessionSummary
from proxy.history import History, sessions
from proxy.history.sums import Sums
from proxy.server.active import ActiveRequests
from proxy.server.admin.operations import AdminRequest, NoParams, Operation, Paging, required
from proxy.server.outlook import Outlook
from proxy.sessions import identity
from proxy.store import Store

_MOST_NAMED = 20

_Active = set[str]
_SORTED_BY = {"requests": "turn_count", "seen": "seen_at"}


class Deleting(Struct, forbid_unknown_fields=True):
    history: Annotated[bool, Meta(description="Also erase its requests from history.")] = False


class SessionFilter(Paging):
    client: str = ""
    state: Literal["", "idle", "running", "waiting", "stopped"] = ""
    turns: Annotated[int, Meta(ge=0, description="At most this many of each one's last.")] = 2**31
    search: Annotated[str, Meta(description="A part of the id, in any case.")] = ""
    routing: Annotated[
        Literal["", "rescued", "pinned"],
        Meta(description="`rescued` takes those with a rescue in the window, and the pinned."),
    ] = ""
    sort: Annotated[
        Literal["", "usd", "requests", "seen"], Meta(description="The highest first.")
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
    history: History | None
    active_requests: ActiveRequests
    approvals: PendingApprovals
    outlook: Outlook

    def operations(self) -> list[Operation]:
        actions = (self.cancel, self.stop, self.resume, self.unpin)
        return [
            Operation("GET", "/admin/sessions", self.list_sessions, SessionFilter),
            Operation("GET", "/admin/sessions/{id}", self.show),
            Operation("DELETE", "/admin/sessions/{id}", self.delete, Deleting),
            *(Operation("POST", f"/admin/sessions/{{id}}/{it.__name__}", it) for it in actions),
            Operation("POST", "/admin/sessions/{id}/budget", self.budget, Capping),
            Operation("POST", "/admin/clients/{name}/stop", self.stop_client),
            Operation("POST", "/admin/clients/{name}/resume", self.resume_client),
        ]

    async def list_sessions(self, request: AdminRequest[SessionFilter]) -> Page[SessionView]:
        """The sessions, the newest first unless they are sorted."""
        wanted, active = request.params, self.active_requests.sessions()
        delivering = await self.outlook.delivering()
        page = await (self._sorted if wanted.sort else self._newest)(wanted, active)
        views = []
        for summary in page.data:
            views.append(await self._view(summary, active, delivering, wanted.turns))
            await asyncio.sleep(0)  # Turns that come from memory are decoded with no wait.
        await self._add_totals(views)
        return Page(views, page.next)

    async def show(self, request: AdminRequest[NoParams]) -> SessionView:
        """One session, with its turns, the oldest first."""
        if (view := await self.view_of(request.id, self.config.sessions.max_turns)) is None:
            raise no_session()
        await self._add_totals([view])
        return view

    async def view_of(self, session: str, turns: int = 0) -> SessionView | None:
        # First, so that a request which ends meanwhile is in the summary.
        delivering = await self.outlook.delivering()
        if (summary := await self.store.summary(session)) is None:
            return None
        return await self._view(summary, self.active_requests.sessions(), delivering, turns)

    async def summaries_of(self, ids: Iterable[str]) -> list[SessionSummary]:
        return [summary for each in ids if (summary := await self.store.summary(each))]

    async def cancel(self, request: AdminRequest[NoParams]) -> Acted:
        """End what is in flight. The session's next request works."""
        return await self._act(request.id, self.store.cancel)

    async def stop(self, request: AdminRequest[NoParams]) -> Acted:
        """Cancel the session and its descendants, and refuse their requests until it is resumed."""
        self._require_possible(request.id)
        return await self._act(request.id, partial(self.store.stop, by=request.operator.name))

    async def resume(self, request: AdminRequest[NoParams]) -> Acted:
        """Lift the session's own stop. One on an ancestor or on its client still holds."""
        return await self._act(request.id, self.store.resume)

    async def budget(self, request: AdminRequest[Capping]) -> SessionView:
        """Set the cap of the session and its descendants together. It need not have begun."""
        self._require_possible(request.id)
        await self.store.set_cap(request.id, request.params.usd, request.params.when_spent)
        if (view := await self.view_of(request.id)) is None:
            raise no_session()
        await self._add_totals([view])
        return view

    async def unpin(self, request: AdminRequest[NoParams]) -> Acted:
        """Drop the session's pins."""
        return await self._act(request.id, self.store.unpin)

    async def delete(self, request: AdminRequest[Deleting]) -> Acted:
        """Cancel the session, then forget all about it, its stop and its cap included."""
        acted = await self._act(request.id, self.store.delete)
        if request.params.history and self.history:
            await self.outlook.history_written()  # Else another worker could bring some back.
            family = await self.history.read(partial(sessions.family_of, session=request.id))
            acted.known |= bool(family)  # History outlasts the store's memory of a session.
            await self.history.erase(request.id)
        return acted

    async def stop_client(self, request: AdminRequest[NoParams]) -> ClientView:
        """Stop all of a client's sessions, whatever ids it picks."""
        self._require_client(request.id)
        stopping = self.store.stop_client(request.id, request.operator.name)
        return ClientView(request.id, True, await self.outlook.ended_by(stopping))

    async def resume_client(self, request: AdminRequest[NoParams]) -> ClientView:
        """Lift a client's stop."""
        if request.id not in await self.store.stopped_clients():
            self._require_client(request.id)
        await self.store.resume_client(request.id)
        return ClientView(request.id, False, 0)

    async def _act(self, session: str, step: Callable[[str], Awaitable[None]]) -> Acted:
        known = await self.store.summary(session) is not None
        cancelled = await self.outlook.ended_by(step(session))
        if view := await self.view_of(session):
            return Acted(session, view.state, view.effects, known, cancelled)
        return Acted(session, "idle", Effects.NONE, known, cancelled)

    async def _matching(
        self, wanted: SessionFilter, active: _Active, before: float = math.inf
    ) -> AsyncIterator[SessionSummary]:
        found = self.store.summaries(wanted.client or None, before, wanted.search.lower())
        async for summary in found:
            if wanted.takes_routing_of(summary) and (
                not wanted.state or wanted.state == await self._state(summary, active)
            ):
                yield summary

    async def _newest(self, wanted: SessionFilter, active: _Active) -> Page[SessionSummary]:
        found: list[SessionSummary] = []
        before = math.inf if wanted.position is None else wanted.position
        async for summary in self._matching(wanted, active, before):
            if len(found) == wanted.limit:
                return Page(found, repr(found[-1].created_at))
            found.append(summary)
        return Page(found, None)

    async def _sorted(self, wanted: SessionFilter, active: _Active) -> Page[SessionSummary]:
        """The cursor is a rank, since these orders change with every request."""
        found = [summary async for summary in self._matching(wanted, active)]
        if wanted.sort == "usd":
            query = partial(sessions.sums_of, sessions=[each.id for each in found])
            sums = await required(self.history).read(query)
            found.sort(key=lambda it: sums[it.id].usd if it.id in sums else 0, reverse=True)
        else:
            found.sort(key=attrgetter(_SORTED_BY[wanted.sort]), reverse=True)
        end = int(wanted.position or 0) + wanted.limit
        return Page(found[end - wanted.limit : end], str(end) if end < len(found) else None)

    async def _add_totals(self, views: list[SessionView]) -> None:
        query = partial(sessions.sums_of, sessions=[view.id for view in views])
        if self.history and (sums := await self.history.glance(query)) is not None:
            for view in views:
                view.usd = sums.get(view.id, Sums()).totals()["usd"]

    async def _view(
        self, summary: SessionSummary, active: _Active, delivering: set[str], turns: int
    ) -> SessionView:
        family = [summary, *await self.summaries_of(summary.descendants)]
        running_calls = any(member.id in delivering for member in family)
        return SessionView(
            summary.id,
            await self._state(summary, active),
            Effects.UNKNOWN if running_calls else Effects.worst(it.effects for it in family),
            summary.client,
            summary.parent,
            summary.created_at,
            summary.seen_at,
            summary.stop,
            {name: RouteView(len(each.rescues), each.pin) for name, each in summary.routes.items()},
            summary.turn_count,
            await self.store.turns(summary.id, turns) if turns and summary.turn_count else [],
            [*summary.descendants],
            summary.turn_count,
            budget=SessionBudget(summary.cap.usd, summary.cap.spent) if summary.cap else None,
        )

    def _require_possible(self, session: str) -> None:
        """A stop or a cap on an id that no request could ever have would only seem to work."""
        clients = self.store.clients
        if clients.keys_required and not identity.client_of(session, clients):
            few = 0 < len(clients) <= _MOST_NAMED
            which = f"one of: {', '.join(clients)}" if few else "a client's name"
            raise bad_request(f"`id` must be CLIENT:ID, with {which}.")

    def _require_client(self, name: str) -> None:
        if name not in self.store.clients:
            raise no_client()

    async def _state(self, summary: SessionSummary, active: _Active) -> SessionState:
        if summary.stop:
            return "stopped"
        if not (summary.id in active or summary.running):
            return "idle"
        held = await self.approvals.pending_anywhere()
        return "waiting" if any(each.session == summary.id for each in held) else "running"


def no_client() -> ProxyError:
    return ProxyError(404, "client_not_found", "No client has this name.")


def no_session() -> ProxyError:
    return ProxyError(404, "session_not_found", "No session has this id.")
