"""What the clients, the providers and the operator write down. Times are by one monotonic clock."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from bench.soak.plan import Request, Try

NEVER = math.inf
KEPT_DECISIONS = 2000
"""How many decided approvals the soaked proxy remembers."""
LAST_MOMENT = 1.5
"""A worker that is killed may lose the counts and the history of this many seconds."""


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: dict[str, str]
    fate: str
    secret: str
    """In both halves of the arguments, and in nothing that a denial quotes."""


@dataclass(slots=True)
class Arrival:
    """A request as it reached a provider, and the answer that the provider set out to give."""

    at: float
    target: str
    reused: bool
    step: Try
    said: str | None
    """The text that it was asked to go on from."""
    text: str
    reasoning: str
    calls: list[Call]
    pieces: int
    finished: bool = False
    """Whether it sent all of that, and its finish reason."""
    ended: float = NEVER


@dataclass(slots=True)
class Ruling:
    """A call that the operator was asked about."""

    secret: str
    decision: str | None = None
    sent: float = NEVER
    status: int | None = None
    """None if the process was killed before it answered."""
    approval: str = ""


@dataclass(slots=True)
class Order:
    """A cancel or a stop."""

    deed: str
    sent: float
    acknowledged: float = NEVER
    fenced: float = NEVER
    """By now the providers had read every byte that was sent before the acknowledgement."""
    lifting: float = NEVER
    lifted: float = NEVER


@dataclass(slots=True)
class Record:
    request: Request
    life: int
    """Which process it went to: each kill begins another life. Each worker has its own."""
    began: float
    ended: float = NEVER
    end: Literal["complete", "left", "broken", "hung"] = "hung"
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    chunks: list[tuple[float, bytes]] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    rulings: list[Ruling] = field(default_factory=list)
    acted: bool = False
    """Whether the request's act came while it was under way."""


@dataclass(slots=True)
class Story:
    records: list[Record] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Census:
    """What the process holds."""

    tasks: list[str]
    descriptors: list[str]
    rss: int
    blocks: int
    """Python's allocated blocks, after a collection."""


@dataclass(frozen=True, slots=True)
class Kept:
    """What the admin API has of one round."""

    requests: list[dict[str, Any]] = field(default_factory=list)
    audit: list[dict[str, Any]] = field(default_factory=list)
    spent: dict[str, float] = field(default_factory=dict)
    """How much the total of each query for usage rose."""


@dataclass(slots=True)
class Round:
    """All that happened up to a quiet point, and what was found there."""

    stories: list[Story] = field(default_factory=list)
    reloads: list[tuple[str, int]] = field(default_factory=list)
    kills: dict[int, float] = field(default_factory=dict)
    """When each life was ended."""
    mishaps: list[str] = field(default_factory=list)
    """What the operator or a provider met that no plan allows for."""
    workers: int = 1
    life: int = 0
    metrics: str = ""
    log: bytes = b""
    history: Kept = field(default_factory=Kept)
    idle: Census | None = None
    """Of this life, before its first request."""
    census: Census | None = None

    def remembers(self, record: Record) -> bool:
        """Whether the metrics and history must have it."""
        if self.workers == 1:
            return record.life == self.life
        return record.ended + LAST_MOMENT < self.kills.get(record.life, NEVER)
