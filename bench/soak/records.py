"""What the clients, the providers and the operator write down. Times are by one monotonic clock."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from bench.soak.plan import Request, Try

NEVER = math.inf
KEPT_DECISIONS = 2000
"""How many decided approvals the soaked proxy remembers."""
LAST_MOMENT = 3.0
"""A process that is killed may lose about a second's counts and history, or more if it is busy."""
REACH = 1.0
"""Within this many seconds, every replica knows of a change."""
LEASE = 4.0
"""A process that is silent for longer loses its reservations and its held calls."""
_OUT_OF_TOUCH = ("stalled", "cut off", "frozen Redis", "killed Redis")


class Place(NamedTuple):
    """Where a connection leads, by process ids. With one worker the two are the same."""

    boot: int
    """The replica, from one start to its end."""
    life: int
    """The process that serves."""


NOWHERE = Place(0, 0)


class Span(NamedTuple):
    name: str
    life: int | None
    """None if it is a database's."""
    began: float
    ended: float

    def within(self, since: float, until: float) -> float:
        return max(min(self.ended, until) - max(self.began, since), 0)


@dataclass(slots=True)
class AdminCall:
    what: str
    place: Place
    sent: float
    ended: float = NEVER
    status: int | None = None
    body: bytes = b""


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
    at: Place = NOWHERE


@dataclass(slots=True)
class Order:
    """A cancel, a stop, or the issue or revocation of a key."""

    deed: str
    sent: float
    acknowledged: float = NEVER
    fenced: float = NEVER
    """By now the providers had read every byte that was sent before the acknowledgement."""
    lifting: float = NEVER
    lifted: float = NEVER
    at: Place = NOWHERE


@dataclass(slots=True)
class Record:
    request: Request
    place: Place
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
    key: dict[str, Any] = field(default_factory=dict)
    """As the admin API made it, for a stored client."""
    issue: Order | None = None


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
    reloads: list[tuple[str, int | None]] = field(default_factory=list)
    kills: dict[int, float] = field(default_factory=dict)
    """When each life was ended by `kill -9`."""
    drains: dict[int, float] = field(default_factory=dict)
    """The same for SIGTERM."""
    upheavals: list[Span] = field(default_factory=list)
    diary: list[Span] = field(default_factory=list)
    """When each process was `stalled`, `cut off` from Redis, or `writing` its history."""
    failed_calls: list[AdminCall] = field(default_factory=list)
    mishaps: list[str] = field(default_factory=list)
    """What the operator or a provider met that no plan allows for."""
    fleet: bool = False
    life: int = 0
    """The one whose census is taken."""
    metrics: dict[int, str] = field(default_factory=dict)
    """By boot."""
    hooked: Counter[str] = field(default_factory=Counter)
    webhooks: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    log: bytes = b""
    history: Kept = field(default_factory=Kept)
    idle: Census | None = None
    """Of this life, before its first request."""
    census: Census | None = None

    def records(self) -> Iterator[Record]:
        return (record for story in self.stories for record in story.records)

    def has_ended(self, life: int, by: float = NEVER) -> bool:
        return min(self.kills.get(life, NEVER), self.drains.get(life, NEVER)) < by

    def remembers(self, record: Record, delays: tuple[str, ...] = ("stalled",)) -> bool:
        """Whether it must have outlived its process. Time lost to `delays` does not count."""
        killed = self.kills.get(life := record.place.life)
        return killed is None or self._without(delays, life, record.ended, killed) > LAST_MOMENT

    def in_touch(self, life: int, since: float, until: float) -> float:
        """For how many of these seconds the process ran, and could reach Redis."""
        return self._without(_OUT_OF_TOUCH, life, since, until)

    def cut_off(self, life: int, since: float, until: float) -> bool:
        """Whether it took Redis for down at some time."""
        return any(self._spans(("cut off",), life, since, until))

    def lapsed(self, record: Record, causes: tuple[str, ...] = _OUT_OF_TOUCH) -> bool:
        """Whether its process may have lost its leases while it had this request."""
        since, until = record.began - LEASE, record.ended + LEASE
        return until - since - self._without(causes, record.place.life, since, until) > LEASE

    def _without(self, names: tuple[str, ...], life: int, since: float, until: float) -> float:
        left, reached = until - since, since
        for span in sorted(self._spans(names, life, since, until), key=lambda it: it.began):
            left -= span.within(reached, until)
            reached = max(reached, span.ended)
        return left

    def _spans(
        self, names: tuple[str, ...], life: int, since: float, until: float
    ) -> Iterator[Span]:
        for span in (*self.upheavals, *self.diary):
            if span.life in (life, None) and span.name in names and span.within(since, until):
                yield span
