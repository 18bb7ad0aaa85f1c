"""The record of one request."""

from enum import StrEnum

from msgspec import Struct

from proxy.core.usage import Usage


class Outcome(StrEnum):
    OK = "ok"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"
    REJECTED = "rejected"


class Routing(StrEnum):
    PRIMARY = "primary"
    RESCUED = "rescued"
    PINNED = "pinned"
    DIVERTED = "diverted"


class CancelCause(StrEnum):
    CLIENT = "client"
    CANCEL = "cancel"
    STOP = "stop"
    SHUTDOWN = "shutdown"


class CallStatus(StrEnum):
    WITHHELD = "withheld"
    DELIVERED = "delivered"
    ANSWERED = "answered"


class ToolCallRecord(Struct, frozen=True):
    id: str
    name: str
    status: CallStatus


class AttemptRecord(Struct, frozen=True, omit_defaults=True):
    target: str
    result: str
    """`ok`, `cancelled` or a failure's kind."""
    started_at: float
    duration: float
    error: str | None = None
    sent: bool = True
    """False if the request never reached the provider."""


class Turn(Struct):
    """Filled in as the request goes, and published once when it ends.

    Turns are stored, so a new field needs a default.
    """

    id: str
    endpoint: str
    started_at: float
    session: str | None = None
    client: str | None = None
    route: str | None = None
    model: str | None = None
    stream: bool = False
    outcome: Outcome | None = None
    status: int | None = None
    target: str | None = None
    routing: Routing | None = None
    attempts: list[AttemptRecord] = []
    usage: Usage | None = None
    partial_text: str | None = None
    tool_calls: list[ToolCallRecord] = []
    time_to_first_token: float | None = None
    duration: float = 0.0
    cancelled_by: CancelCause | None = None
    error: str | None = None
    """The code of the error that the client got."""
    dropped: list[str] = []
    """What was left out on the way to the targets that answered or, if none did, to the last."""

    @property
    def unanswered(self) -> bool:
        """Whether its client left while a target had yet to answer."""
        return self.cancelled_by is CancelCause.CLIENT and bool(self.attempts) and not self.target
