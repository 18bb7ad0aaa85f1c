"""Sessions, and what is known of each."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from proxy.core.ledger import Cap, Refusal


class Session(Struct, frozen=True):
    """The session that a request belongs to."""

    id: str
    sticky: bool = True
    """False while an inferred id may still be shared with an unrelated conversation."""
    marks: tuple[str, ...] = ()
    """For an inferred id: a hash of the history up to each of its first messages."""


class Pin(Struct, frozen=True):
    target: str
    since: float
    until: float | None


class PinState(Struct, frozen=True):
    """A session's recent rescues on one route, and its pin there."""

    rescues: tuple[float, ...] = ()
    pin: Pin | None = None

    @property
    def pinned_to(self) -> str | None:
        return self.pin.target if self.pin else None


class Rescue(Struct, frozen=True):
    by: str
    by_primary: bool
    pinned_to: str | None
    """The pin that the request followed when it began."""
    may_pin: bool = True
    """False for a rescuer that no session is pinned to."""


class Break(Struct, frozen=True):
    """A stream that broke after commit, and was not recovered."""

    route: str
    target: str
    at: float


class Stop(Struct, frozen=True):
    """It names the session, or else the client, that an operator stopped."""

    since: float
    until: float | None = None
    session: str | None = None
    client: str | None = None
    by: str | None = None
    """The admin token's name."""


class OpenCall(Struct, frozen=True, omit_defaults=True):
    """A tool call that was delivered, and that no request has carried a result for."""

    id: str
    turn: int
    cut: bool = False
    """Whether a cancel, a stop or a broken stream came after it."""
    mentions: int = 0
    """How often its id was in the history already. Some providers number calls afresh each turn."""


class Effects(StrEnum):
    """What a stop would leave behind."""

    NONE = "none"
    PARTIAL = "partial"
    UNKNOWN = "unknown"

    @classmethod
    def worst(cls, several: Iterable["Effects"]) -> "Effects":
        return max(several, key=[*cls].index, default=cls.NONE)


class Admission(Struct, frozen=True):
    stopped: bool
    open_calls: Sequence[OpenCall] = ()
    refusal: Refusal | None = None
    payers: Sequence[str] = ()
    """The session and its ancestors, with those of the parent that the request names."""
    caps: Sequence[Cap] = ()
    """On any of the payers."""
    stopped_by: str | None = None


class SessionSummary(Struct, frozen=True):
    id: str
    client: str | None
    parent: str | None
    created_at: float
    seen_at: float
    stop: Stop | None
    effects: Effects
    routes: Mapping[str, PinState]
    turn_count: int
    running: bool = False
    """Whether any replica has a request of it in flight, as far as a shared store knows."""
    descendants: Sequence[str] = ()
    cap: Cap | None = None
