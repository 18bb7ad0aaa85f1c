"""What the admin API answers from history. The rules at the top of `admin.py` hold here too."""

from typing import Any

from msgspec import UNSET, Struct, UnsetType, field

from proxy.core.admin import SessionBudget
from proxy.core.runs import Exit
from proxy.core.session import Effects, Stop
from proxy.core.turn import CallStatus, Turn
from proxy.core.usage import Usage


class KeptCall(Struct, kw_only=True):
    id: str
    name: str
    status: CallStatus
    arguments: str | None = None
    """Their first 4 KiB as text, with secrets masked. Null unless `history.tool_calls` keeps it."""
    approval: str | None = None
    """The id of its approval, if it was held."""


class RequestRecord(Turn):
    """A request that has ended. Records are stored, so a new field needs a default."""

    partial_text: UnsetType | None = UNSET  # type: ignore[assignment]
    """Never there."""
    tool_calls: list[KeptCall] = field(default_factory=list)  # type: ignore[assignment]
    parent: str | None = None
    caller_id: str | None = None
    """The caller's `x-request-id`."""
    answered: list[str] = field(default_factory=list)
    """The ids of earlier calls whose results it brought."""


class AuditEntry(Struct):
    """In the form of an event. `timestamp` is ISO 8601, in UTC."""

    type: str
    timestamp: str
    data: dict[str, Any]


class Totals(Struct, kw_only=True):
    """`usd` is the cost that is known. It is null, not 0, if some attempts are `unpriced`."""

    requests: int
    failures: int
    """The requests that were `failed` or `interrupted`."""
    refusals: int
    """The requests that were `rejected`."""
    rescues: int
    tokens: Usage
    usd: float | None
    unpriced: int


class Point(Totals):
    at: float
    """When its step begins."""


class Timeline(Struct):
    """`since` and `until` are widened to whole minutes. Every step has a point."""

    since: float
    until: float
    step: int
    points: list[Point]
    total: Totals


class Outage(Struct):
    """A target failed three times running for one model, or its breaker opened."""

    route: str
    target: str
    model: str
    started_at: float
    last_failure_at: float
    ended_at: float | None = None
    """Null until the target has answered again."""
    reason: str = ""
    """The kind of the failure that made it an outage, which `status` and `error` also describe."""
    status: int | None = None
    error: str | None = None
    failures: int = 0
    """How many attempts failed."""
    clients: dict[str, int] = {}
    """The failed attempts of each of the first 100 clients that it hit."""
    sessions: dict[str, int] = {}
    """The same, for sessions."""


class Member(Totals):
    """One session of a run, with its own totals."""

    id: str
    parent: str | None
    seen_at: float


class Run(Totals):
    """A session with its descendants, and their totals together."""

    id: str
    client: str | None
    started_at: float
    seen_at: float
    children: list[str]
    sessions: list[Member]
    """The session itself, then its descendants."""


class TargetTotals(Totals):
    """A request counts where it was answered, and tokens and dollars where they were charged."""

    route: str
    target: str
    model: str


class ReportedCall(KeptCall):
    request: str
    session: str | None
    at: float


class Report(Run):
    """Each list has the oldest first."""

    last_request: RequestRecord | None
    """Of the session and its descendants. It tells how the run ended."""
    targets: list[TargetTotals]
    outages: list[Outage]
    """Those on the run's routes while it ran."""
    pins: list[dict[str, Any]]
    """The data of each `session.pinned`, with its `timestamp`."""
    decisions: list[dict[str, Any]]
    """The data of each `approval.resolved`, with its `timestamp`."""
    events: list[AuditEntry]
    """The rest of its audit trail, such as stops."""
    tool_calls: list[ReportedCall]
    """Those that are still `delivered` had no result, and so may have run."""
    effects: Effects
    truncated: list[str]
    """The lists that hold only their newest part."""
    state: str = "forgotten"
    """A session's state, or `forgotten` once only history knows of it."""
    stop: Stop | None = None
    waiting: list[dict[str, Any]] = []
    """The calls that are held now, in the form of `decisions`."""
    logged: list[dict[str, Any]] = []
    """The data of each `rule.matched`, with its `timestamp`."""
    budget: SessionBudget | None = None
    exit: Exit | None = None
    """How the command of `backstay run` ended."""


class HistoryStatus(Struct):
    store: str
    up: bool
    problem: str | None
    queued: int
    dropped: int
    """The records that this process could not write."""
