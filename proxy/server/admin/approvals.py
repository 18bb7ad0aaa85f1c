"""Deciding on held calls, and taking grants back."""

from dataclasses import dataclass
from operator import attrgetter

from proxy.approvals.pending import PendingApprovals
from proxy.config.admin import Role
from proxy.core.admin import Deciding, Page
from proxy.core.approval import Approval, Grant, Ruling
from proxy.core.failure import ProxyError
from proxy.server.admin.operations import AdminRequest, NoParams, Operation, Paging, page_of
from proxy.store import Store
from proxy.telemetry.events import Bus, GrantRevoked

_CREATED_AT = attrgetter("created_at")


@dataclass(frozen=True, slots=True)
class ApprovalsApi:
    approvals: PendingApprovals
    store: Store
    bus: Bus

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/admin/approvals", self.list_approvals, Paging),
            Operation("POST", "/admin/approvals/{id}", self.decide, Deciding, Role.APPROVER),
            Operation("GET", "/admin/grants", self.list_grants, Paging),
            Operation("DELETE", "/admin/grants/{id}", self.revoke),
        ]

    async def list_approvals(self, request: AdminRequest[Paging]) -> Page[Approval]:
        """The calls that wait for a decision, the oldest first."""
        return page_of(await self.approvals.pending_anywhere(), request.params, _CREATED_AT)

    async def decide(self, request: AdminRequest[Deciding]) -> Approval:
        """Allow or deny a call. The first decision wins, and a later one gets 409."""
        params, by = request.params, request.operator.name
        return await self.approvals.decide(Ruling(request.id, params.decision, params.reason, by))

    async def list_grants(self, request: AdminRequest[Paging]) -> Page[Grant]:
        """What `session` and `always` decisions have granted, the oldest first."""
        grants = sorted(await self.store.grants(), key=_CREATED_AT)
        return page_of(grants, request.params, _CREATED_AT)

    async def revoke(self, request: AdminRequest[NoParams]) -> Grant:
        """Take a grant back."""
        if grant := await self.store.revoke(request.id):
            self.bus.emit(GrantRevoked(grant))
            return grant
        raise ProxyError(404, "grant_not_found", "No grant has this id.")
