"""One line for each event. Whatever is not written here goes through `Markup.quote`."""

from dataclasses import dataclass

from proxy.core.approval import Approval, Decision
from proxy.core.clock import Clock
from proxy.core.text import dollars
from proxy.core.turn import Turn
from proxy.notify.discretion import without_contents
from proxy.notify.markup import Markup
from proxy.telemetry import events

LINK_PATH = "/approve/"

_COMMAND = 300
_SENTENCE = 160
_LOOP_ACTIONS = {"ask": "Its next such call is held.", "stop": "It is stopped."}


def time_left(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:.0f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{max(seconds, 0):.0f} s"


@dataclass(frozen=True, slots=True)
class Wording:
    markup: Markup
    public_url: str | None
    clock: Clock

    def line(self, event: events.InternalEvent) -> str:
        """A subclass of an event comes before its parent."""
        quote, who = self.markup.quote, self._who
        match event:
            case events.ApprovalResolved(approval=it):
                verdict = "Denied" if it.decision is Decision.DENY else f"Allowed ({it.decision})"
                return f"{verdict} by {quote(it.decided_by)}: {self._call(it)}."
            case events.ApprovalRequested(approval=it):
                return f"Approval needed: {self._call(it)}. {self._how_to_decide(it)}"
            case events.ApprovalHeartbeat():
                left = self._until(event.expires_at)
                return f"{who(event.session)} still waits for approval {event.id}, for {left} more."
            case events.RuleMatched():
                command = self.markup.command(event.command, _COMMAND)
                rules = ", ".join(event.rules)
                return (
                    f"{who(event.session, event.client)} called {quote(event.tool)} with "
                    f"{command}, which matches {quote(rules, _SENTENCE)}."
                )
            case events.SessionLooping():
                tools = quote(", ".join(event.tools), _SENTENCE)
                outcome = _LOOP_ACTIONS.get(event.action, "It goes on.")
                return (
                    f"{who(event.session)} is going in circles: {tools} gave the same result "
                    f"{event.repeats} times running. {outcome}"
                )
            case events.BudgetWarning():
                spent = isinstance(event, events.BudgetExceeded) or event.spent >= event.usd
                return (
                    f"{who(event.session, event.client)} has {'' if spent else 'nearly '}spent its "
                    f"budget: {dollars(event.spent)} of {dollars(event.usd)}."
                )
            case events.TargetDown():
                why = quote(": ".join(filter(None, (event.reason, event.error))), _SENTENCE)
                rest = self._until(event.until)
                return f"{self._target(event)} is down, and rests for {rest}: {why}."
            case events.TargetUp():
                return f"{self._target(event)} is up again."
            case events.RequestStarted():
                return f"{who(event.session, event.client)} asked {quote(event.model)}."
            case events.RequestFinished(turn=turn):
                return f"{who(turn.session, turn.client)} ended a request: {self._ending(turn)}."
            case events.AttemptFailed():
                why = quote(": ".join(filter(None, (event.result, event.error))), _SENTENCE)
                return f"{who(event.session, event.client)} failed at {quote(event.target)}: {why}."
            case events.SessionRescued():
                failed, rescuer = quote(event.from_target), quote(event.to_target)
                return f"{who(event.session)} was rescued by {rescuer} after {failed} failed."
            case events.SessionPinned():
                return f"{who(event.session)} is pinned to {quote(event.target)}."
            case events.SessionUnpinned():
                target, why = quote(event.target), quote(event.reason)
                return f"{who(event.session)} is no longer pinned to {target}: {why}."
            case events.SessionCancelled():
                return f"{who(event.session)} had its requests cancelled."
            case events.SessionStopped():
                return f"{who(event.session, event.client)} is stopped."
            case events.SessionResumed():
                return f"{who(event.session, event.client)} is resumed."
            case events.SessionDeleted():
                return f"{who(event.session)} is deleted."
        raise NotImplementedError(event.type)

    def _who(self, session: str | None, client: str | None = None) -> str:
        if session:
            return f"Session {self.markup.quote(session)}"
        return f"Client {self.markup.quote(client)}" if client else "A caller"

    def _call(self, approval: Approval) -> str:
        quote = self.markup.quote
        command = self.markup.command(without_contents(approval), _COMMAND, approval.secrets)
        where = f" in session {quote(approval.session)}" if approval.session else ""
        rules = quote(", ".join(approval.rules), _SENTENCE)
        return f"{command}, by {quote(approval.tool)}{where}, matches {rules}"

    def _how_to_decide(self, approval: Approval) -> str:
        within = f"Decide within {self._until(approval.expires_at)}:"
        if self.public_url:
            url = f"{self.public_url}{LINK_PATH}{approval.id}{approval.link_secret}"
            return f"{within} {self.markup.link(url)}"
        approve, deny = (f"backstay approvals {it} {approval.id}" for it in ("approve", "deny"))
        return f"{within} {self.markup.quote(approve)} or {self.markup.quote(deny)}"

    def _target(self, event: events.TargetUp) -> str:
        return f"Target {self.markup.quote(event.target)} of route {self.markup.quote(event.route)}"

    def _ending(self, turn: Turn) -> str:
        target = f" at {self.markup.quote(turn.target)}" if turn.target else ""
        error = f", with {self.markup.quote(turn.error)}" if turn.error else ""
        cost = f", for {dollars(turn.usd)}" if turn.usd else ""
        return f"{turn.outcome}{target} after {turn.duration:.1f} s{error}{cost}"

    def _until(self, moment: float) -> str:
        return time_left(moment - self.clock())
