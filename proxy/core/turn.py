"""The record of one request."""

import os
import re
from collections.abc import Collection
from enum import StrEnum

from msgspec import Struct

from proxy.core.usage import Usage

LONGEST_KEPT = 4096
"""The bytes that history keeps of a call's arguments."""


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
    model: str | None = None
    status: int | None = None
    """The provider's HTTP status."""
    provider_id: str | None = None
    """The provider's id for the request."""
    usage: Usage | None = None
    """What it was charged for, which is an estimate if the provider reported nothing."""
    usd: float | None = None
    unpriced: bool = False
    """Whether some or all of its cost is not known, and so is not in `usd`."""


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
    usd: float | None = None
    """What its attempts are known to have cost. It is null, not 0, if some are `unpriced`."""
    tags: dict[str, str] = {}

    @property
    def unanswered(self) -> bool:
        """Whether its client left while a target had yet to answer."""
        return self.cancelled_by is CancelCause.CLIENT and bool(self.attempts) and not self.target


class Notes(Struct):
    """What history alone is told of a request, besides its turn."""

    parent: str | None = None
    caller_id: str | None = None
    answered: Collection[str] = ()
    """The earlier calls whose results it brought."""
    arguments: dict[str, str] = {}
    """Those that are to be kept, by their call's id. They are not masked yet."""
    approvals: dict[str, str] = {}
    """The id of each held call's approval."""
    secrets: Collection[str] = ()
    """The caller's own, to be masked in the arguments."""


def new_request_id(started_at: float) -> str:
    """It ends in its millisecond, so that history finds it with no index of its own."""
    return f"{os.urandom(6).hex()}{int(started_at * 1000):012x}"


def time_in(request_id: str) -> float | None:
    found = re.fullmatch(r"[0-9a-f]{12}([0-9a-f]{12})", request_id)
    return int(found[1], 16) / 1000 if found else None


def known_cost(usd: float, unpriced: float) -> float | None:
    """A cost that is not known is never shown as 0."""
    return None if unpriced and not usd else usd
