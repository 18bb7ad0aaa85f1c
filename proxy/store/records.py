"""What is stored. A new field needs a default, so that older files still open."""

from dataclasses import dataclass, field

from msgspec import Struct

from proxy.model.approval import Grant
from proxy.model.ledger import UsageRow
from proxy.model.session import Break, OpenCall, Standing, Stop


class SessionRecord(Struct, omit_defaults=True):
    seen_at: float
    routes: dict[str, Standing] = {}
    created_at: float = 0.0
    client: str | None = None
    parent: str | None = None
    stop: Stop | None = None
    turns: int = 0
    """How many it has had, which is also the number of the last."""
    open_calls: list[OpenCall] = []
    any_answered: bool = False
    broken: Break | None = None


class Owed(Struct, frozen=True):
    at: float
    results: str


@dataclass(slots=True)
class Stored:
    """All that is read at start-up. Turns are read when they are asked for."""

    sessions: dict[str, SessionRecord] = field(default_factory=dict)
    client_stops: dict[str, Stop] = field(default_factory=dict)
    grants: dict[str, Grant] = field(default_factory=dict)
    usage: list[UsageRow] = field(default_factory=list)
    owed: dict[str, Owed] = field(default_factory=dict)


class StoredTurn(Struct, frozen=True):
    number: int
    at: float
    data: bytes
