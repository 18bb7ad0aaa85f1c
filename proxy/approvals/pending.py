"""Where a held call waits for a person. The first decision wins."""

import asyncio
import os
from dataclasses import dataclass, field

from proxy.core.approval import (
    UNREADABLE_ARGUMENTS,
    Approval,
    Decider,
    Decision,
    Grant,
    Ruling,
    already_decided,
    not_found,
)
from proxy.core.bounded import Bounded
from proxy.core.clock import Clock
from proxy.core.failure import ProxyError
from proxy.core.secrets import mask
from proxy.core.text import label
from proxy.deadlines import Deadline
from proxy.history import History
from proxy.store import Store, StoreError
from proxy.telemetry.events import (
    ApprovalHeartbeat,
    ApprovalRequested,
    ApprovalResolved,
    Bus,
    GrantCreated,
    InternalEvent,
    StoreLost,
)

_REMEMBERED = 10_000
_SEARCHED = 4096
_UNREACHABLE = "Nobody can be asked to approve it just now."


@dataclass(slots=True)
class _Waiting:
    approval: Approval
    digest: str
    own_session: bool
    claimed: bool = False
    decided: asyncio.Event = field(default_factory=asyncio.Event)


class PendingApprovals:
    def __init__(
        self, heartbeat: float, store: Store, history: History | None, bus: Bus, clock: Clock
    ) -> None:
        self._history = history
        self.heartbeat = heartbeat
        self._store = store
        self._bus = bus
        self._clock = clock
        self._waiting: dict[str, _Waiting] = {}
        self._outcomes = Bounded[str, str](_REMEMBERED)

    def pending(self) -> list[Approval]:
        """Those that this process holds, the oldest first."""
        return [each.approval for each in self._waiting.values()]

    async def pending_anywhere(self) -> list[Approval]:
        shared = self._store.shared_approvals
        return await shared.pending() if shared else self.pending()

    async def find(self, approval_id: str) -> Approval | None:
        """None unless it is waiting, here or at another replica."""
        if waiting := self._waiting.get(approval_id):
            return waiting.approval
        shared = self._store.shared_approvals
        return await shared.find(approval_id) if shared else None

    def on_event(self, event: InternalEvent) -> None:
        if isinstance(event, StoreLost):
            for approval in self.pending():
                self.resolve(approval, Decision.DENY, Decider.ERROR, _UNREACHABLE)

    async def wait(self, approval: Approval, digest: str, *, own_session: bool) -> None:
        """Returns with the approval decided. `own_session` is false for an inferred session."""
        waiting = self._waiting[approval.id] = _Waiting(approval, digest, own_session)
        left = approval.expires_at - self._clock()
        try:
            if shared := self._store.shared_approvals:
                await shared.post(approval, self._decide_here)
            if approval.decision is None:
                self._bus.emit(ApprovalRequested(approval))
            with Deadline(left):
                await self._beat_until(waiting)
        except StoreError:
            self.resolve(approval, Decision.DENY, Decider.ERROR, _UNREACHABLE)
        except TimeoutError:
            if waiting.claimed:  # A person was in time, and the store is still at work.
                await self._beat_until(waiting)
            self.resolve(approval, Decision.DENY, Decider.TIMEOUT, "Nobody approved it in time.")
        finally:
            self.resolve(approval, Decision.DENY, Decider.WITHDRAWN, "Its request ended.")

    async def decide(self, ruling: Ruling) -> Approval:
        if self._store.shared_approvals and ruling.approval not in self._waiting:
            return await self._store.shared_approvals.forward(ruling)
        return await self._decide_here(ruling)

    def resolve(self, approval: Approval, decision: Decision, by: str, reason: str | None) -> None:
        """Does nothing to an approval that is already decided."""
        if approval.decision is not None:
            return
        approval.decision, approval.decided_by, approval.reason = decision, by, reason
        if waiting := self._waiting.pop(approval.id, None):
            waiting.decided.set()
            self._outcomes[approval.id] = f"{decision}, by {by}"
            if shared := self._store.shared_approvals:
                shared.take_down(approval.id, self._outcomes[approval.id])
        self._bus.emit(ApprovalResolved(approval))

    async def _beat_until(self, waiting: _Waiting) -> None:
        approval = waiting.approval
        while approval.decision is None:
            try:
                async with asyncio.timeout(self.heartbeat):
                    await waiting.decided.wait()
            except TimeoutError:
                self._bus.emit(
                    ApprovalHeartbeat(approval.id, approval.session, approval.expires_at)
                )

    async def _decide_here(self, ruling: Ruling) -> Approval:
        waiting = self._waiting.get(ruling.approval)
        if waiting is None and ruling.approval not in self._outcomes:
            raise not_found()
        if waiting is None or waiting.claimed:
            raise self._too_late(ruling.approval)
        waiting.claimed = True
        # Shielded, so that an approver who hangs up leaves no call half decided.
        if problem := await asyncio.shield(self._carry_out(waiting, ruling)):
            raise problem
        return waiting.approval

    async def _carry_out(self, waiting: _Waiting, ruling: Ruling) -> Exception | None:
        approval, decision, by, grant = waiting.approval, ruling.decision, ruling.by, None
        if decision is not Decision.DENY:
            grant = self._grant(waiting, decision, by)
            try:
                await self._store.allow(approval.session, grant)
            except StoreError as error:
                self.resolve(approval, Decision.DENY, Decider.ERROR, "Its approval was not stored.")
                return StoreError(f"{error} The call is denied.")
            approval.grant = grant.id if grant else None
        if approval.decision is not None:
            if approval.grant:
                await self._store.revoke(approval.grant)
            return self._too_late(approval.id)
        self.resolve(approval, decision, by, ruling.reason)
        if grant:
            self._bus.emit(GrantCreated(grant))
        if self._history:  # Here, since another replica may be the one that acknowledges it.
            await self._history.flush()
        return None

    def _grant(self, waiting: _Waiting, scope: Decision, by: str) -> Grant | None:
        approval = waiting.approval
        if scope is Decision.ONCE or UNREADABLE_ARGUMENTS.name in approval.rules:
            return None
        if scope is Decision.SESSION and not waiting.own_session:
            return None
        return Grant(
            f"grant_{os.urandom(6).hex()}",
            scope,
            approval.session if scope is Decision.SESSION else None,
            approval.client,
            approval.rules,
            approval.tool,
            label(mask(approval.command[:_SEARCHED], approval.secrets)),
            waiting.digest,
            approval.created_at,
            by,
        )

    def _too_late(self, approval_id: str) -> ProxyError:
        return already_decided(self._outcomes.get(approval_id, "a moment ago"))
