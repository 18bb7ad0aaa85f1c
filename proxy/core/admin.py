"""What the admin API and the command line say to each other.

Names and docstrings here are published in the OpenAPI description. The command line may meet a
proxy of an earlier release, so a new field needs a default.
"""

from typing import Annotated, Generic, Literal, TypeVar

from msgspec import UNSET, Meta, Struct, UnsetType

from proxy.core.approval import Decision
from proxy.core.fleet import ReplicaView
from proxy.core.ledger import WhenSpent
from proxy.core.session import Effects, Pin, Stop
from proxy.core.turn import Turn

T = TypeVar("T")

SessionState = Literal["idle", "running", "waiting", "stopped"]
TargetHealth = Literal["up", "unused", "failing", "silent", "down", "untried", "disabled"]
RouteHealth = Literal["up", "failing", "down", "disabled"]


class Page(Struct, Generic[T]):
    data: list[T]
    next: str | None


class Finding(Struct):
    level: Literal["good", "warn", "bad"]
    text: str


class Verdict(Struct):
    """The worst that is wrong, if anything is, and then the rest."""

    headline: Finding
    others: list[Finding]


class RouteTraffic(Struct, frozen=True):
    """Requests that ended in the last five minutes.

    `failed` includes the interrupted. `unanswered` are those whose client left before any answer.
    """

    requests: int
    failed: int
    rescues: int
    refused: int
    unanswered: int


class Status(Struct):
    version: str
    ready: bool
    in_flight: int
    approvals_pending: int
    pinned_sessions: dict[str, int]
    stopped_clients: list[str]
    failing_tasks: list[str]
    health: Verdict | None = None
    traffic: RouteTraffic | None = None
    """On all routes, and what was refused before it had one."""
    replicas: list[ReplicaView] = []


class TargetReport(Struct):
    route: str
    name: str
    provider: str
    model: str | None
    up: bool = True
    """False while its breaker is open, unless it is serving other models."""
    down_until: float | None = None
    """When a trial request is next let through."""
    in_flight: int = 0
    """At its provider, from all routes."""
    attempts: int = 0
    failures: int = 0
    last_success_at: float | None = None
    last_failure_at: float | None = None
    last_error: str | None = None
    health: TargetHealth | None = None
    tried_at: float | None = None
    sick_models: list[str] = []
    """Some of those that it fails for, while it serves others."""
    unanswered: int = 0
    """The requests that were given up since it last answered."""


class RouteView(Struct):
    rescues: int
    pinned: Pin | None


class SessionBudget(Struct):
    """`spent` is by the session and its descendants together."""

    usd: float
    spent: float


class Capping(Struct, forbid_unknown_fields=True):
    """`usd` is the whole cap, which what is spent already counts against."""

    usd: Annotated[float, Meta(ge=0)]
    when_spent: WhenSpent | None = None
    """Default: as it was, or else as the config's budget for sessions has it."""


class SessionView(Struct):
    id: str
    state: SessionState
    effects: Effects
    client: str | None
    parent: str | None
    created_at: float
    seen_at: float
    stop: Stop | None
    routes: dict[str, RouteView]
    turn_count: int
    turns: list[Turn]
    children: list[str] = []
    """Its descendants, which its `effects` covers."""
    requests: int = 0
    usd: float | None = None
    """Its own, from history. Null with no history, or if no cost is known."""
    budget: SessionBudget | None = None
    """Its own cap. An ancestor's holds for it too."""


class Acted(Struct):
    """`known` tells whether the session had been seen. `cancelled` counts the requests ended."""

    id: str
    state: SessionState
    effects: Effects
    known: bool
    cancelled: int


class ClientView(Struct):
    name: str
    stopped: bool
    cancelled: int


class UsageView(Struct):
    """`day` is in UTC. What the row is not grouped by is null.

    `usd` is the cost that is known. It is null, not 0, if some attempts are `unpriced`.
    """

    day: str | None = None
    client: str | None = None
    route: str | None = None
    target: str | None = None
    requests: int = 0
    """The attempts that were charged."""
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    usd: float | None = None
    unpriced: int = 0
    model: str | UnsetType | None = UNSET
    tag: str | UnsetType | None = UNSET
    """NAME=VALUE, or null for the requests with none. A request counts under each of its tags."""


class UsagePage(Page[UsageView]):
    total: UsageView | None = None
    """Of all the pages, with each request counted once. Only the first page has it."""


class Deciding(Struct, forbid_unknown_fields=True):
    """The model reads the `reason` for a denial."""

    decision: Decision
    reason: Annotated[str, Meta(max_length=2000)] | None = None
