"""What happened: requests, the audit trail, runs, outages and traffic over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct

from proxy.core.admin import Page
from proxy.core.failure import ProxyError
from proxy.core.history import (
    AuditEntry,
    HistoryStatus,
    Outage,
    Report,
    RequestRecord,
    Run,
    Timeline,
)
from proxy.core.session import Effects
from proxy.core.turn import Outcome, Routing
from proxy.history import History, audit, outages, requests, rollups, sessions
from proxy.history.report import report
from proxy.history.schema import key_at
from proxy.server.admin.names import SessionNames
from proxy.server.admin.operations import NEXT, AdminRequest, NoParams, Operation, Paging, required
from proxy.server.admin.sessions import SessionsApi, no_session
from proxy.server.admin.times import Since, Until, period

T = TypeVar("T")


class Period(Struct, forbid_unknown_fields=True):
    since: Since = "24h"
    until: Until = ""


class ReportFilter(Struct, forbid_unknown_fields=True):
    since: Since = ""


class PeriodPaging(Paging):
    cursor: Annotated[str, NEXT, Meta(pattern=r"^[0-9]{0,19}$")] = ""
    since: Since = ""
    until: Until = ""

    def keys(self, now: float) -> tuple[int, int]:
        first, end = map(key_at, period(self.since, self.until, now))
        return first, min(end, int(self.cursor or end))

    def page(self, found: Sequence[tuple[int, T]]) -> Page[T]:
        """`found` has one more than the limit if there is another page."""
        cursor = str(found[self.limit - 1][0]) if len(found) > self.limit else None
        return Page([item for _, item in found[: self.limit]], cursor)


class RequestFilter(PeriodPaging):
    session: str = ""
    client: str = ""
    route: str = ""
    target: Annotated[str, Meta(description="The one that answered.")] = ""
    outcome: Outcome | None = None
    routing: Routing | None = None
    trouble: Annotated[
        Literal["", "failed", "unanswered"],
        Meta(
            description="`failed` takes the interrupted too. `unanswered`: its client left first."
        ),
    ] = ""
    error: Annotated[str, Meta(description="The code of the error that the client got.")] = ""
    tag: Annotated[str, Meta(description="NAME=VALUE, or a name alone.")] = ""
    id: Annotated[str, Meta(description="The caller's or a provider's, which may repeat.")] = ""


class AuditFilter(PeriodPaging):
    type: Annotated[str, Meta(description="Globs, with commas between.", max_length=500)] = ""
    session: str = ""
    client: str = ""
    search: Annotated[str, Meta(description="A part of any of its values, in any case.")] = ""


class RunFilter(PeriodPaging):
    cursor: Annotated[str, NEXT, Meta(pattern=r"^[0-9]{0,9}$")] = ""
    since: Since = "24h"
    client: str = ""
    sort: Literal["seen", "usd", "requests"] = "seen"


@dataclass(frozen=True, slots=True)
class HistoryApi:
    kept: History | None
    names: SessionNames
    live: SessionsApi

    @property
    def history(self) -> History:
        return required(self.kept)

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/admin/requests", self.list_requests, RequestFilter),
            Operation("GET", "/admin/requests/{id}", self.show_request),
            Operation("GET", "/admin/audit", self.audit, AuditFilter),
            Operation("GET", "/admin/sessions/{id}/report", self.report, ReportFilter),
            Operation("GET", "/admin/runs", self.list_runs, RunFilter),
            Operation("GET", "/admin/timeline", self.timeline, Period),
            Operation("GET", "/admin/outages", self.list_outages, PeriodPaging),
            Operation("GET", "/admin/history", self.history_status),
        ]

    async def list_requests(self, request: AdminRequest[RequestFilter]) -> Page[RequestRecord]:
        """The requests that have ended, the one that began last first."""
        params, history = request.params, self.history
        wanted = {name: getattr(params, name) for name in requests.FILTERS}
        wanted["session"] = await self.names.whole(params.session)
        keys, limit = params.keys(history.now()), params.limit + 1
        return params.page(
            await history.read(lambda db: requests.matching(db, wanted, limit, *keys))
        )

    async def show_request(self, request: AdminRequest[NoParams]) -> RequestRecord:
        """By backstay's id, or else the newest with that `x-request-id` or provider's id."""
        if found := await self.history.read(lambda db: requests.with_id(db, request.id)):
            return found
        raise ProxyError(404, "request_not_found", "No request in the history has this id.")

    async def audit(self, request: AdminRequest[AuditFilter]) -> Page[AuditEntry]:
        """Decisions, grants, pins, stops, ups and downs and admin actions, the newest first."""
        params, history = request.params, self.history
        since, before = params.keys(history.now())
        query = partial(
            audit.matching,
            limit=params.limit + 1,
            since=since,
            before=before,
            types=params.type.split(",") if params.type else (),
            sessions=[await self.names.whole(params.session)] if params.session else (),
            client=params.client,
            search=params.search,
        )
        return params.page(await history.read(query))

    async def report(self, request: AdminRequest[ReportFilter]) -> Report:
        """What a session and its descendants did, even if the state store has forgotten them."""
        history, view = self.history, await self.live.view_of(request.id)
        since, _ = period(request.params.since, "", history.now())
        family = await history.read(partial(sessions.family_of, session=request.id))
        if view:  # History learns of a session only when its first request ends.
            known = {member.id for member in family}
            for each in await self.live.summaries_of([view.id, *view.children]):
                if each.id not in known:
                    seen = each.id, each.client, each.parent, each.created_at, each.seen_at
                    family.append(sessions.Seen(*seen))
        if not family:
            raise no_session()
        found = await history.read(partial(report, family=family, since=since))
        if view:
            found.state, found.stop, found.budget = view.state, view.stop, view.budget
            found.effects = Effects.worst([found.effects, view.effects])
            held, ids = await self.live.approvals.pending_anywhere(), {view.id, *view.children}
            found.waiting = [history.shown(each) for each in held if each.session in ids]
        return found

    async def list_runs(self, request: AdminRequest[RunFilter]) -> Page[Run]:
        """The topmost sessions that were active in a period, each with its descendants."""
        params, history = request.params, self.history
        since, until = period(params.since, params.until, history.now())
        offset, limit = int(params.cursor or 0), params.limit + 1
        runs = await history.read(
            lambda db: sessions.runs(db, since, until, params.client, params.sort, limit, offset)
        )
        return params.page([*enumerate(runs, start=offset + 1)])

    async def timeline(self, request: AdminRequest[Period]) -> Timeline:
        """Requests, failures, refusals, rescues and dollars, in about 200 steps at most."""
        params, now = request.params, self.history.now()
        since, until = period(params.since, params.until, now)
        until = until if params.until else now // 60 * 60 + 60
        return await self.history.read(lambda db: rollups.timeline(db, since, until))

    async def list_outages(self, request: AdminRequest[PeriodPaging]) -> Page[Outage]:
        """Those that touch a period, the one that began last first."""
        params, now = request.params, self.history.now()
        since, before = period(params.since, params.until, now)[0], params.keys(now)[1]
        query = partial(outages.during, since=since, before=before, limit=params.limit + 1)
        return params.page(await self.history.read(query))

    async def history_status(self, _: AdminRequest[NoParams]) -> HistoryStatus:
        """Whether this process can write its history."""
        return self.history.status()
