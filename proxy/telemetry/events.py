"""What happens in the proxy, and the bus that tells whoever listens."""

from collections.abc import Callable
from typing import ClassVar

import structlog
from msgspec import Struct

from proxy.model.turn import Turn

log = structlog.get_logger()


class RequestStarted(Struct, frozen=True):
    type: ClassVar[str] = "request.started"
    turn: Turn


class RequestFinished(Struct, frozen=True):
    type: ClassVar[str] = "request.finished"
    turn: Turn


class AttemptEnded(Struct, frozen=True):
    type: ClassVar[str] = "attempt.ended"
    route: str
    target: str
    result: str


class SessionRescued(Struct, frozen=True):
    type: ClassVar[str] = "session.rescued"
    session: str | None
    route: str
    from_target: str
    to_target: str


class SessionPinned(Struct, frozen=True):
    type: ClassVar[str] = "session.pinned"
    session: str
    route: str
    target: str
    until: float | None


class SessionUnpinned(Struct, frozen=True):
    type: ClassVar[str] = "session.unpinned"
    session: str
    route: str
    target: str
    reason: str


Event = (
    RequestStarted
    | RequestFinished
    | AttemptEnded
    | SessionRescued
    | SessionPinned
    | SessionUnpinned
)


class Bus:
    """Listeners run at once and must not wait, so that a finaliser can emit with no `await`."""

    def __init__(self, *listeners: Callable[[Event], None]) -> None:
        self._listeners = listeners

    def emit(self, event: Event) -> None:
        for listener in self._listeners:
            try:
                listener(event)
            except Exception:
                log.exception("listener.failed", type=event.type)
