"""The verdict on one complete tool call: rules and hooks first, then grants, then a person."""

import asyncio
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace

from aiohttp import web

from proxy.approvals.pending import PendingApprovals
from proxy.approvals.rules import Rulebook, is_granted
from proxy.approvals.site import site_of
from proxy.config import Config
from proxy.config.approvals import Approvals
from proxy.core.approval import LOOP, Approval, Decider, Decision, Finding
from proxy.core.clock import Clock
from proxy.core.hooks import ToolCall
from proxy.core.secrets import mask, secrets_in
from proxy.core.shell import Action, Rule
from proxy.core.turn import LONGEST_KEPT, Turn
from proxy.formats.calls import SeenCall
from proxy.hooks.registry import Hooks
from proxy.sessions import identity
from proxy.sessions.loops import Loop
from proxy.store import Store, StoreError
from proxy.telemetry.events import Bus, RuleMatched

# Nothing keeps an unstreamed request alive, and agents give up on one after 300 s.
_LONGEST_UNSTREAMED = 280.0
_TICK = 1e-6

# Long calls take turns, since each thread takes its share of the interpreter from the event loop.
_LONG = 32 * 1024
_LONG_CALLS = ThreadPoolExecutor(1, "review")


class CallReviewer:
    def __init__(
        self,
        config: Config,
        pending_approvals: PendingApprovals,
        hooks: Hooks,
        store: Store,
        bus: Bus,
        clock: Clock,
    ) -> None:
        approvals, site = config.approvals or Approvals(), site_of(config)
        self._rulebook = Rulebook(approvals, site)
        self._logbook = Rulebook(approvals, site, logging=True)
        self._timeout = approvals.timeout
        self._pending_approvals = pending_approvals
        self._hooks = hooks
        self._store = store
        self._bus = bus
        self._clock = clock
        self._newest = 0.0
        self._loop: Loop | None = None

    def against(self, loop: Loop) -> "CallReviewer":
        """For one answer. It also holds the calls that would go on with the loop."""
        reviewer = copy(self)
        reviewer._loop = loop
        return reviewer

    def cares_about(self, call: SeenCall) -> bool:
        return self._may_hold(call) or self._logbook.could_match(call)

    def may_yet_care_about(self, call: SeenCall) -> bool:
        if self._loop and not call.named:
            return True
        return self._rulebook.could_come_to_match(call) or self._logbook.could_come_to_match(call)

    async def verdict(self, call: SeenCall, turn: Turn, http: web.Request) -> Approval | None:
        """None if the call may go to the client, else its denial."""
        whole = replace(call, complete=True)
        if self._logbook.could_match(whole):
            self._log(await _examined(self._logbook, whole, http), turn, http)
        if call.named and not (call.contradicted or self._may_hold(whole)):
            return None  # It waited only to be logged, or for a path that never came.
        finding = await _examined(self._rulebook, whole, http)
        rules = [*finding.rules]
        if self._loop and self._loop.has(call.name, call.text):
            rules.append(LOOP)
        if not _denying(rules):
            rules += await self._hooks.review(
                lambda: ToolCall(turn.session, turn.client, call.tool, _copied(finding.arguments))
            )
        if not rules:
            return None

        own_session = turn.session is not None and not identity.is_inferred(turn.session)
        if denying := _denying(rules):
            approval = self._approval(call, finding, denying, turn, http)
            self._pending_approvals.resolve(approval, Decision.DENY, Decider.RULE, None)
            return approval
        try:
            grants = await self._store.grants_for(
                turn.session if own_session else None, turn.client
            )
        except StoreError:
            grants = None
        approval = self._approval(call, finding, rules, turn, http)
        if grants is None:
            self._pending_approvals.resolve(
                approval, Decision.DENY, Decider.ERROR, "Its grants are unknown."
            )
        elif is_granted(rules, finding, grants):
            self._pending_approvals.resolve(approval, Decision.ONCE, Decider.GRANT, None)
        else:
            await self._pending_approvals.wait(approval, finding.digest, own_session=own_session)
        return approval if approval.decision is Decision.DENY else None

    def _may_hold(self, call: SeenCall) -> bool:
        is_looping = self._loop is not None and call.name in self._loop.tools
        return is_looping or self._hooks.reviews_calls or self._rulebook.could_match(call)

    def _log(self, finding: Finding, turn: Turn, http: web.Request) -> None:
        if rules := [rule.name for rule in finding.rules if rule.action is Action.LOG]:
            secrets = secrets_in(http.headers, http.query)
            command = mask(finding.command[: 2 * LONGEST_KEPT], secrets)
            self._bus.emit(RuleMatched(turn.session, turn.client, rules, finding.tool, command))

    def _approval(
        self, call: SeenCall, finding: Finding, rules: list[Rule], turn: Turn, http: web.Request
    ) -> Approval:
        # No two are made at the same time, so that a time can serve as a cursor.
        now = self._newest = max(self._clock(), self._newest + _TICK)
        expires_at = now + self._timeout
        if not turn.stream:
            expires_at = min(expires_at, turn.started_at + _LONGEST_UNSTREAMED)
        call.approval = os.urandom(6).hex()
        approval = Approval(
            call.approval,
            turn.session,
            turn.client,
            finding.tool,
            finding.arguments,
            finding.command,
            [rule.name for rule in rules],
            [rule.reason for rule in rules],
            now,
            expires_at,
        )
        approval.secrets.extend(secrets_in(http.headers, http.query))
        return approval


async def _examined(book: Rulebook, call: SeenCall, http: web.Request) -> Finding:
    """In a thread, so that parsing a long script does not stall the other streams."""
    return await asyncio.get_running_loop().run_in_executor(
        _LONG_CALLS if call.size > _LONG else None, book.examine, call, http.headers.get("Host", "")
    )


def _copied(arguments: object) -> object:
    """`deepcopy` would hold up the event loop three times as long."""
    return pickle.loads(pickle.dumps(arguments))


def _denying(rules: list[Rule]) -> list[Rule]:
    return [rule for rule in rules if rule.action is Action.DENY]
