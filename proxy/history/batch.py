"""What is written in one transaction."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import count

from proxy.core.turn import Notes, Turn
from proxy.history import audit, outages, requests, rollups, sessions
from proxy.history.database import Database
from proxy.history.records import Audited, request_record
from proxy.history.schema import key_at

_COUNT_BATCH = """
    INSERT INTO history_writers VALUES (?, ?, ?) ON CONFLICT (id)
    DO UPDATE SET batch = excluded.batch, at = excluded.at
"""


@dataclass(slots=True)
class Batch:
    writer: str
    number: int
    at: float
    secrets: Collection[str]
    entries: list[Audited]
    turns: list[tuple[Turn, Notes]]
    signs: list[outages.Sign]

    def write(self, db: Database) -> None:
        """Once only, even if it is sent again because the answer to its commit was lost."""
        last = db.run("SELECT batch FROM history_writers WHERE id = ?", self.writer)
        if last and last[0][0] >= self.number:
            return
        db.run(_COUNT_BATCH, self.writer, self.number, self.at)
        numbers = count(db.run("SELECT keys FROM history_counter")[0][0])
        records = [request_record(turn, notes, self.secrets) for turn, notes in self.turns]
        audit.append(db, [(key_at(it.at, next(numbers)), it) for it in self.entries])
        requests.append(db, [(key_at(it.started_at, next(numbers)), it) for it in records])
        sessions.note(db, records)
        rollups.add(db, records)
        outages.follow(db, self.signs, numbers, self.secrets)
        db.run("UPDATE history_counter SET keys = ?", next(numbers))
