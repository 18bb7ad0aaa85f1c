"""The changes that wait to be written to SQLite."""

import sqlite3
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from msgspec.json import encode

from proxy.core.approval import Grant
from proxy.core.fleet import Disabled
from proxy.core.ledger import UsageKey, UsageRow
from proxy.core.session import Stop
from proxy.core.sql import parts
from proxy.store.records import ClientEntry, Owed, SessionRecord, StoredKept, StoredTurn, Told

_SESSIONS_AT_ONCE = 1000
_TURN_BYTES = 64 * 1024 * 1024
_COST_OF_A_TURN = 200


@dataclass(slots=True)
class Batch:
    """However long writing fails, it holds no more than the store does, and 64 MiB of turns."""

    max_turns: int
    forgotten: set[str] = field(default_factory=set)
    """Deleted first, so a session that came back afterwards starts clean."""
    sessions: dict[str, SessionRecord] = field(default_factory=dict)
    turns: OrderedDict[str, list[StoredTurn]] = field(default_factory=OrderedDict)
    client_stops: dict[str, Stop | None] = field(default_factory=dict)
    disabled: dict[str, Disabled | None] = field(default_factory=dict)
    grants: dict[str, Grant | None] = field(default_factory=dict)
    usage: dict[UsageKey, UsageRow | None] = field(default_factory=dict)
    told: dict[str, Told] = field(default_factory=dict)
    clients: dict[str, ClientEntry] = field(default_factory=dict)
    key_uses: dict[str, float] = field(default_factory=dict)
    owed: dict[str, Owed | None] = field(default_factory=dict)
    kept: dict[str, StoredKept] = field(default_factory=dict)
    renewed: dict[str, float] = field(default_factory=dict)
    unkept: set[str] = field(default_factory=set)
    """Deleted first. It has only what may be in the file."""
    turn_bytes: int = 0
    lost_turns: int = 0

    def is_empty(self) -> bool:
        return self == Batch(self.max_turns)

    def forget(self, session: str) -> None:
        self.forgotten.add(session)
        self._remove(session)

    def add_turn(self, session: str, turn: StoredTurn) -> None:
        """The turns of the sessions that have been idle longest make room."""
        waiting = self.turns.setdefault(session, [])
        self.turns.move_to_end(session)
        waiting.append(turn)
        self.turn_bytes += _size(turn)
        if len(waiting) > self.max_turns:
            self.turn_bytes -= _size(waiting.pop(0))
        while self.turn_bytes > _TURN_BYTES:
            self.lost_turns += len(self._take_turns(next(iter(self.turns))))

    def save_kept(self, key: str, record: StoredKept | None) -> None:
        self.renewed.pop(key, None)
        if record:
            self.kept[key] = record
        elif self.kept.pop(key, None) is None:
            self.unkept.add(key)

    def absorb(self, later: "Batch") -> None:
        for session in later.forgotten:
            self.forget(session)
        self.sessions |= later.sessions
        self.client_stops |= later.client_stops
        self.disabled |= later.disabled
        self.grants |= later.grants
        self.usage |= later.usage
        self.told |= later.told
        self.clients |= later.clients
        self.key_uses |= later.key_uses
        self.owed |= later.owed
        for key in later.unkept:
            self.save_kept(key, None)
        for key, record in later.kept.items():
            self.save_kept(key, record)
        self.renewed |= later.renewed
        self.lost_turns += later.lost_turns
        for session, turns in later.turns.items():
            for turn in turns:
                self.add_turn(session, turn)

    def first_part(self) -> "Batch":
        """Its size is bounded, and so is the cost of trying a disk that is still full."""
        if len(self.sessions.keys() | self.turns.keys()) <= _SESSIONS_AT_ONCE:
            return self
        some = dict.fromkeys(islice(chain(self.sessions, self.turns), _SESSIONS_AT_ONCE))
        return replace(
            self,
            sessions={it: self.sessions[it] for it in some if it in self.sessions},
            turns=OrderedDict((it, self.turns[it]) for it in some if it in self.turns),
        )

    def without(self, part: "Batch") -> "Batch":
        """What is left once its first part has been written."""
        if part is self:
            return Batch(self.max_turns)
        for session in chain(part.sessions, part.turns):
            self._remove(session)
        return Batch(
            self.max_turns, sessions=self.sessions, turns=self.turns, turn_bytes=self.turn_bytes
        )

    def prepare(self) -> Callable[[sqlite3.Connection], None]:
        """Encodes the records now, since the event loop goes on changing them."""
        forgotten = [(session,) for session in self.forgotten]
        stops = self.client_stops.items()
        steps: dict[str, list[tuple[object, ...]]] = {
            "DELETE FROM sessions WHERE id = ?": [*forgotten],
            "DELETE FROM turns WHERE session = ?": [*forgotten],
            "INSERT OR REPLACE INTO sessions VALUES (?, ?)": [
                (session, encode(record)) for session, record in self.sessions.items()
            ],
            "INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?)": [
                (session, turn.number, turn.at, turn.data)
                for session, turns in self.turns.items()
                for turn in turns
            ],
            "DELETE FROM turns WHERE session = ? AND number <= ?": [
                (session, turns[-1].number - self.max_turns)
                for session, turns in self.turns.items()
                if turns[-1].number > self.max_turns
            ],
            "DELETE FROM client_stops WHERE client = ?": [(client,) for client, _ in stops],
            "INSERT INTO client_stops VALUES (?, ?)": [
                (client, encode(stop)) for client, stop in stops if stop
            ],
            "DELETE FROM disabled WHERE provider = ?": [(name,) for name in self.disabled],
            "INSERT INTO disabled VALUES (?, ?)": [
                (name, encode(record)) for name, record in self.disabled.items() if record
            ],
            "DELETE FROM grants WHERE id = ?": [(key,) for key in self.grants],
            "INSERT INTO grants VALUES (?, ?)": [
                (key, encode(grant)) for key, grant in self.grants.items() if grant
            ],
            "DELETE FROM usage WHERE id = ?": [(encode(key),) for key in self.usage],
            "INSERT INTO usage VALUES (?, ?)": [
                (encode(key), encode(row)) for key, row in self.usage.items() if row
            ],
            "INSERT OR REPLACE INTO told VALUES (?, ?)": [
                (client, encode(told)) for client, told in self.told.items()
            ],
            "INSERT OR REPLACE INTO clients VALUES (?, ?)": [
                (slot, encode(entry)) for slot, entry in self.clients.items()
            ],
            "INSERT OR REPLACE INTO key_uses VALUES (?, ?)": [*self.key_uses.items()],
            "DELETE FROM owed WHERE id = ?": [(key,) for key in self.owed],
            "INSERT INTO owed VALUES (?, ?)": [
                (key, encode(owed)) for key, owed in self.owed.items() if owed
            ],
            "DELETE FROM kept WHERE id = ?": [(key,) for key in self.unkept],
            "INSERT OR REPLACE INTO kept VALUES (?, ?, ?, ?, ?)": [
                (key, it.until, it.session, it.entry.before, it.entry.item)
                for key, it in self.kept.items()
            ],
            "UPDATE kept SET until = ? WHERE id = ?": [
                (until, key) for key, until in self.renewed.items()
            ],
        }

        def write(db: sqlite3.Connection) -> None:
            for statement, rows in steps.items():
                if rows:
                    _execute(db, statement, rows)

        return write

    def _remove(self, session: str) -> None:
        self.sessions.pop(session, None)
        self._take_turns(session)

    def _take_turns(self, session: str) -> list[StoredTurn]:
        if turns := self.turns.pop(session, []):
            self.turn_bytes -= sum(map(_size, turns))
        return turns


def _size(turn: StoredTurn) -> int:
    return len(turn.data) + _COST_OF_A_TURN


def _execute(db: sqlite3.Connection, statement: str, rows: list[tuple[object, ...]]) -> None:
    """Inserts many rows a step, since each step has to win the GIL back from the event loop."""
    head, values, row = statement.partition(" VALUES ")
    if not (values and row.endswith("?)")):
        db.executemany(statement, rows)
        return
    for some in parts(rows):
        db.execute(head + values + ",".join([row] * len(some)), [*chain.from_iterable(some)])
