"""What the admin API and the command line say to each other.

Names and docstrings here are published in the OpenAPI description. The command line may meet a
proxy of an earlier release, so a new field needs a default.
"""

from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import astuple

from proxy.core.approval import Decision
from proxy.core.ledger import UsageRow
from proxy.core.session import Effects, Pin, Stop
from proxy.core.turn import Turn

T = TypeVar("T")

SessionState = Literal["idle", "running", "waiting", "stopped"]
TargetHealth = Literal["up", "unused", "failing", "silent", "down", "untried"]
RouteHealth = Literal["up", "failing", "down"]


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


class UsageView(UsageRow):
    """`usd` is the cost that is known. It is null, not 0, if some attempts are `unpriced`."""

    usd: float | None  # type: ignore[assignment]

    @classmethod
    def of(cls, row: UsageRow) -> "UsageView":
        view = cls(*astuple(row))
        view.usd = None if row.unpriced and not row.usd else row.usd
        return view


class Deciding(Struct, forbid_unknown_fields=True):
    """The model reads the `reason` for a denial."""

    decision: Decision
    reason: Annotated[str, Meta(max_length=2000)] | None = None
