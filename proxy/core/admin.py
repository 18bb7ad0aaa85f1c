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


class Page(Struct, Generic[T]):
    data: list[T]
    next: str | None


class Status(Struct):
    version: str
    ready: bool
    in_flight: int
    approvals_pending: int
    pinned_sessions: dict[str, int]
    stopped_clients: list[str]
    failing_tasks: list[str]


class TargetReport(Struct):
    route: str
    name: str
    provider: str
    model: str | None
    up: bool = True
    """False while its breaker is open."""
    down_until: float | None = None
    """When a trial request is next let through."""
    in_flight: int = 0
    """At its provider, from all routes."""
    attempts: int = 0
    failures: int = 0
    last_success_at: float | None = None
    last_failure_at: float | None = None
    last_error: str | None = None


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
