"""Sessions, and where each stands with a route."""

from dataclasses import dataclass

from msgspec import Struct


@dataclass(frozen=True, slots=True)
class Session:
    """The session that a request belongs to."""

    id: str
    sticky: bool = True
    """False while an inferred id may still be shared with an unrelated conversation."""


class Pin(Struct, frozen=True):
    target: str
    since: float
    until: float | None


class Standing(Struct, frozen=True):
    """A session's recent rescues on one route, and its pin there."""

    rescues: tuple[float, ...] = ()
    pin: Pin | None = None

    @property
    def pinned_to(self) -> str | None:
        return self.pin.target if self.pin else None


@dataclass(frozen=True, slots=True)
class Rescue:
    by: str
    by_primary: bool
    pinned_to: str | None
    """The pin that the request followed when it began."""
