"""What is stored. A new field needs a default, so that older files still open."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct, json
from msgspec.structs import replace

from proxy.core.approval import Grant
from proxy.core.fleet import Disabled
from proxy.core.kept import Kept
from proxy.core.ledger import Cap, UsageRow, WhenSpent
from proxy.core.session import Break, OpenCall, PinState, SessionSummary, Stop
from proxy.core.turn import Turn
from proxy.sessions import effects


class StoredStop(Stop, frozen=True, omit_defaults=True):
    conversations: tuple[str, ...] = ()
    """On an inferred id: the marks of those that stay stopped. It stops all until `until`."""

    def holds(self, now: float, marks: Sequence[str] = ()) -> bool:
        """For the request that has these marks, or else for any."""
        if self.until is not None and now < self.until:
            return True
        if not self.conversations:
            return self.until is None
        return not marks or any(mark in self.conversations for mark in marks)

    def shown(self) -> Stop:
        until = None if self.conversations else self.until
        return Stop(self.since, until, self.session, self.client, self.by)


class Told(Struct, frozen=True):
    """How many of its two events a budget of this amount has had, in the period from that day."""

    usd: float
    first_day: int
    level: int


class SessionRecord(Struct, omit_defaults=True):
    seen_at: float
    routes: dict[str, PinState] = {}
    created_at: float = 0.0
    client: str | None = None
    parent: str | None = None
    stop: StoredStop | None = None
    turns: int = 0
    """How many it has had, which is also the number of the last."""
    open_calls: list[OpenCall] = []
    any_answered: bool = False
    broken: Break | None = None
    served: bool = True
    """False while it has had nothing but refusals."""
    conversations: list[str] = []
    """For an inferred id: the last mark of each conversation that has had it."""
    spent: float = 0.0
    """By it, and by others while they were its descendants."""
    cap: float | None = None
    """An operator's, in place of the config's."""
    when_spent: WhenSpent | None = None
    told: Told | None = None


class Owed(Struct, frozen=True):
    at: float
    results: str


class StoredKept(Struct, gc=False):
    until: float
    session: str | None
    entry: Kept


class StoredClient(Struct, frozen=True, tag="client", gc=False):
    name: str
    id: str
    """A later client of the same name has another, and so none of this one's keys."""
    version: int
    settings: str | None
    """As JSON. None once it is deleted."""

    @property
    def slot(self) -> str:
        return f"client:{self.name}"


class StoredKey(Struct, frozen=True, tag="key", gc=False):
    id: str
    client: str
    owner: str
    """Its client's id."""
    digest: bytes
    created_at: float
    created_by: str
    expires_at: float | None
    version: int = 1
    revoked: bool = False

    @property
    def slot(self) -> str:
        return f"key:{self.id}"

    def has_expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at

    def as_revoked(self) -> "StoredKey":
        return replace(self, version=self.version + 1, revoked=True)


ClientEntry = StoredClient | StoredKey
decode_entry: Callable[[bytes | str], ClientEntry] = json.Decoder(ClientEntry).decode


@dataclass(slots=True)
class Stored:
    """All that is read at start-up. Turns are read when they are asked for."""

    sessions: dict[str, SessionRecord] = field(default_factory=dict)
    client_stops: dict[str, Stop] = field(default_factory=dict)
    disabled: dict[str, Disabled] = field(default_factory=dict)
    grants: dict[str, Grant] = field(default_factory=dict)
    usage: list[UsageRow] = field(default_factory=list)
    told: dict[str, Told] = field(default_factory=dict)
    """By client."""
    owed: dict[str, Owed] = field(default_factory=dict)
    kept: dict[str, StoredKept] = field(default_factory=dict)
    clients: list[ClientEntry] = field(default_factory=list)
    key_uses: dict[str, float] = field(default_factory=dict)


class StoredTurn(Struct, frozen=True):
    number: int
    at: float
    data: bytes


class EndedTurn(Struct, frozen=True):
    session: str
    number: int
    at: float
    turn: Turn

    def stored(self) -> StoredTurn:
        return StoredTurn(self.number, self.at, json.encode(self.turn))


def summarise(
    session: str,
    record: SessionRecord,
    stop: Stop | None,
    routes: Mapping[str, PinState],
    descendants: Sequence[str],
    cap: Cap | None,
    *,
    running: bool = False,
) -> SessionSummary:
    """What an operator is shown. `stop` may be a parent's or a client's; `routes` are current."""
    return SessionSummary(
        session,
        record.client,
        record.parent,
        record.created_at,
        record.seen_at,
        stop.shown() if isinstance(stop, StoredStop) else stop,
        effects.effects(record.open_calls, any_answered=record.any_answered),
        routes,
        record.turns,
        running,
        sorted(descendants),
        cap,
    )
