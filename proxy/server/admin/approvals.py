"""Deciding on held calls, and taking grants back."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated

from msgspec import Meta, Struct

from proxy.approvals.pending import PendingApprovals
from proxy.config.admin import Role
from proxy.core.approval import Approval, Decision, Grant, Ruling
from proxy.core.failure import ProxyError
from proxy.server.admin.operations import Call, Nothing, Operation, Page, Paging, page_of
from proxy.store import Store

_CREATED_AT = attrgetter("created_at")


class Deciding(Struct, forbid_unknown_fields=True):
    """The model reads the `reason` for a denial."""

    decision: Decision
    reason: Annotated[str, Meta(max_length=2000)] | None = None


@dataclass(frozen=True, slots=True)
class ApprovalsApi:
    pending_approvals: PendingApprovals
    store: Store

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/admin/approvals", self.list_approvals, Paging),
            Operation("POST", "/admin/approvals/{id}", self.decide, Deciding, Role.APPROVER),
            Operation("GET", "/admin/grants", self.list_grants, Paging),
            Operation("DELETE", "/admin/grants/{id}", self.revoke),
        ]

    async def list_approvals(self, call: Call[Paging]) -> Page[Approval]:
        """The calls that wait for a decision, the oldest first."""
        return page_of(await self.pending_approvals.pending_anywhere(), call.given, _CREATED_AT)

    async def decide(self, call: Call[Deciding]) -> Approval:
        """Allow or deny a call. The first decision wins, and a later one gets 409."""
        given, by = call.given, call.operator.name
        return await self.pending_approvals.decide(
            Ruling(call.id, given.decision, given.reason, by)
        )

    async def list_grants(self, call: Call[Paging]) -> Page[Grant]:
        """What `session` and `always` decisions have granted, the oldest first."""
        return page_of(sorted(await self.store.grants(), key=_CREATED_AT), call.given, _CREATED_AT)

    async def revoke(self, call: Call[Nothing]) -> Grant:
        """Take a grant back."""
        if grant := await self.store.revoke(call.id):
            return grant
        raise ProxyError(404, "grant_not_found", "No grant has this id.")
