"""What happens in the proxy, and the bus that carries it to subscribers."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, TypeVar

import msgspec
import structlog
from msgspec import Struct, field

from proxy.core.approval import Approval, Grant
from proxy.core.ledger import Charge
from proxy.core.turn import Notes, Turn
from proxy.core.usage import Usage

log = structlog.get_logger()


class InternalEvent(Struct, frozen=True):
    """Those whose type is in `EVENT_TYPES` also go to hooks, so their fields are kept for good."""

    type: ClassVar[str]

    def data(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields


class RequestStarted(InternalEvent, frozen=True):
    type = "request.started"
    id: str
    session: str | None
    client: str | None
    route: str | None
    model: str | None


class RequestFinished(InternalEvent, frozen=True):
    type = "request.finished"
    turn: Turn
    notes: Notes = field(default_factory=Notes)

    def data(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self.turn)
        del fields["partial_text"]  # A model's words are for the admin API alone.
        return fields


class AttemptEnded(InternalEvent, frozen=True):
    type = "attempt.ended"
    id: str
    session: str | None
    client: str | None
    route: str
    target: str
    model: str
    result: str
    error: str | None
    usage: Usage | None
    length: int
    """How many characters of answer had arrived."""
    sent: bool = True
    """Whether the request reached the provider. One that did not costs nothing."""
    status: int | None = None


class AttemptFailed(AttemptEnded, frozen=True):
    type = "attempt.failed"


class SessionRescued(InternalEvent, frozen=True):
    type = "session.rescued"
    session: str | None
    route: str
    from_target: str
    to_target: str


class SessionPinned(InternalEvent, frozen=True):
    type = "session.pinned"
    session: str
    route: str
    target: str
    until: float | None


class SessionUnpinned(InternalEvent, frozen=True):
    type = "session.unpinned"
    session: str
    route: str
    target: str
    reason: str


class SessionCancelled(InternalEvent, frozen=True):
    type = "session.cancelled"
    session: str


class SessionStopped(InternalEvent, frozen=True):
    """With no session, all of the client's sessions."""

    type = "session.stopped"
    session: str | None
    client: str | None
    children: list[str] = []
    """All its known descendants, the youngest generation first."""
    by: str | None = None

    def data(self) -> dict[str, Any]:
        fields = super().data()
        del fields["by"]  # An operator's name is for the admin API alone.
        return fields


class StopInherited(InternalEvent, frozen=True):
    """A session has turned out to be under a stop, and so have its descendants."""

    type = "stop.inherited"
    sessions: list[str]
    by: str | None = None


class SessionResumed(InternalEvent, frozen=True):
    type = "session.resumed"
    session: str | None
    client: str | None


class SessionDeleted(InternalEvent, frozen=True):
    type = "session.deleted"
    session: str


class SessionLooping(InternalEvent, frozen=True):
    """`tools` are those of one cycle, and `action` is what is done about it."""

    type = "session.looping"
    session: str
    client: str | None
    tools: list[str]
    repeats: int
    action: str


class BudgetWarning(InternalEvent, frozen=True):
    """With no session, the budget is the client's own."""

    type = "budget.warning"
    session: str | None
    client: str | None
    usd: float
    spent: float


class BudgetExceeded(BudgetWarning, frozen=True):
    type = "budget.exceeded"


class ApprovalRequested(InternalEvent, frozen=True):
    type = "approval.requested"
    approval: Approval

    def data(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self.approval)


class ApprovalResolved(ApprovalRequested, frozen=True):
    """Also for a call that a rule denied or a grant allowed, which never waited."""

    type = "approval.resolved"


class ApprovalHeartbeat(InternalEvent, frozen=True):
    type = "approval.heartbeat"
    id: str
    session: str | None
    expires_at: float


class RuleMatched(InternalEvent, frozen=True):
    """A call has matched rules whose action is `log`."""

    type = "rule.matched"
    session: str | None
    client: str | None
    rules: list[str]
    tool: str
    command: str


class GrantCreated(InternalEvent, frozen=True):
    type = "grant.created"
    grant: Grant

    def data(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self.grant)


class GrantRevoked(GrantCreated, frozen=True):
    type = "grant.revoked"


class AdminActed(InternalEvent, frozen=True):
    """`id` is what it acted on, and `status` is that of its answer."""

    type = "admin.action"
    by: str
    action: str
    id: str | None
    status: int | None
    session: str | None
    client: str | None
    params: dict[str, Any]


class HistoryChanged(InternalEvent, frozen=True):
    type = "history.changed"
    up: bool
    dropped: int = 0


class TargetUp(InternalEvent, frozen=True):
    """`route` and `target` are those of the request that showed it."""

    type = "target.up"
    route: str
    target: str
    provider: str
    model: str


class TargetDown(TargetUp, frozen=True):
    type = "target.down"
    reason: str
    until: float
    status: int | None = None
    error: str | None = None


class Charged(InternalEvent, frozen=True):
    type = "charged"
    charge: Charge


class Elsewhere(InternalEvent, frozen=True):
    """Another replica's event, which that replica has logged and given to the hooks."""

    type = "elsewhere"
    event: InternalEvent
    at: float
    """By `time.perf_counter`. A request that arrived later is not affected."""


class StoreLost(InternalEvent, frozen=True):
    """The store that replicas share has gone down."""

    type = "store.lost"


class CapSet(InternalEvent, frozen=True):
    """An operator has set a session's cap, here or at another replica."""

    type = "cap.set"


class EventDropped(InternalEvent, frozen=True):
    type = "event.dropped"
    hook: str
    count: int = 1


Listener = Callable[[Any], None]
_Kind = TypeVar("_Kind", bound=InternalEvent)


class Bus:
    """Listeners run at once and must not wait, so that a finaliser can emit with no `await`."""

    def __init__(self) -> None:
        self._subscribed: list[tuple[Listener, Callable[[type[InternalEvent]], bool]]] = []
        self._listeners_of = cache(self._find_listeners)

    def subscribe(self, listener: Callable[[_Kind], None], *kinds: type[_Kind]) -> None:
        """It gets these kinds of event and their subclasses, or all if none is named."""
        self._subscribed.append((listener, lambda kind: not kinds or issubclass(kind, kinds)))
        self.ask_again()

    def subscribe_to_types(self, listener: Listener, wants: Callable[[str], bool]) -> None:
        self._subscribed.append((listener, lambda kind: wants(kind.type)))
        self.ask_again()

    def ask_again(self) -> None:
        """Each `wants` is asked once about a type, until this is called."""
        self._listeners_of.cache_clear()

    def emit(self, event: InternalEvent) -> None:
        for listener in self._listeners_of(type(event)):
            try:
                listener(event)
            except Exception:
                log.exception("listener.failed", type=event.type)

    def _find_listeners(self, kind: type[InternalEvent]) -> list[Listener]:
        return [listener for listener, wants in self._subscribed if wants(kind)]
