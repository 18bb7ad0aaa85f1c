"""What a client or a session may use, and what it has used."""

from collections.abc import Sequence
from datetime import date, timedelta
from enum import StrEnum
from typing import Self

from msgspec import Struct

from proxy.core.usage import Usage

FIRST_DAY = date(1970, 1, 1)

UsageKey = tuple[int, str, str, str]
"""The day's number, the client (empty if there is none), the route and the target."""


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"


class WhenSpent(StrEnum):
    REFUSE = "refuse"
    FREE = "free"


class Cap(Struct, frozen=True):
    """A session's budget, and what it and its descendants have spent."""

    session: str
    usd: float
    spent: float
    when_spent: WhenSpent


def account_of(session: str) -> str:
    """The name that room is reserved under. No client's name has a colon."""
    return f":{session}"


class Claim(Struct, frozen=True, omit_defaults=True):
    """One request's bid for room within its client's limits and its sessions' caps."""

    id: str
    client: str
    requests: int | None = None
    tokens: int | None = None
    concurrent: int | None = None
    usd: float | None = None
    per: Period | None = None
    when_spent: WhenSpent = WhenSpent.REFUSE
    caps: tuple[Cap, ...] = ()
    """As they stood when it was admitted."""

    @property
    def has_budget(self) -> bool:
        return bool(self.per or self.caps)

    @property
    def accounts(self) -> list[str]:
        sessions = [account_of(cap.session) for cap in self.caps]
        return [self.client, *sessions] if self.client else sessions


class Amount(Struct, frozen=True):
    usd: float = 0.0
    tokens: int = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.usd + other.usd, self.tokens + other.tokens)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.usd - other.usd, self.tokens - other.tokens)


class Reservation(Struct, frozen=True):
    """Room that a request keeps in its budgets and its client's token limit."""

    claim: Claim
    amount: Amount
    used: Amount = Amount()
    """What the request has been charged so far, which never bars it from going on."""


class Refusal(Struct, frozen=True):
    limit: str
    """`budget`, or a key of the client's `limits`."""
    wait: float
    session: str | None = None
    """Whose budget is spent, unless it is the client's."""


class Charge(Struct, frozen=True):
    """What one attempt used."""

    client: str | None
    route: str
    target: str
    usage: Usage
    usd: float
    unpriced: bool = False
    """Whether some or all of its cost is not known, and so is not in `usd`."""
    sessions: Sequence[str] = ()
    """Those whose spending it adds to."""

    def key(self, day: int) -> UsageKey:
        return day, self.client or "", self.route, self.target


class UsageRow(Struct):
    """`day` is in UTC. `requests` counts the attempts that were charged."""

    day: str
    client: str | None
    route: str
    target: str
    requests: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    usd: float
    unpriced: int = 0
    """How many of the attempts have a cost that is not known, and so is not in `usd`."""

    @classmethod
    def empty(cls, key: UsageKey) -> Self:
        day, client, route, target = key
        name = (FIRST_DAY + timedelta(day)).isoformat()
        return cls(name, client or None, route, target, 0, 0, 0, 0, 0, 0.0)

    @property
    def key(self) -> UsageKey:
        day = (date.fromisoformat(self.day) - FIRST_DAY).days
        return day, self.client or "", self.route, self.target

    def add(self, charge: Charge) -> None:
        self.requests += 1
        self.input += charge.usage.input
        self.output += charge.usage.output
        self.cache_read += charge.usage.cache_read
        self.cache_write += charge.usage.cache_write
        self.usd += charge.usd
        self.unpriced += charge.unpriced
