"""A journal in SQLite, written in batches by a thread of its own."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import structlog

from proxy.core.approval import Grant
from proxy.core.fleet import Disabled
from proxy.core.ledger import UsageKey, UsageRow
from proxy.core.session import Stop
from proxy.store.base import StoreError
from proxy.store.local.batch import Batch
from proxy.store.local.schema import open_database, sync_to_disk
from proxy.store.records import (
    ClientEntry,
    EndedTurn,
    Owed,
    SessionRecord,
    Stored,
    StoredKept,
    StoredTurn,
    Told,
)
from proxy.telemetry.deferred import Deferred
from proxy.telemetry.events import Bus
from proxy.telemetry.tasks import supervise

T = TypeVar("T")

_BATCH_SECONDS = 0.5
_RETRY_SECONDS = 5.0
_LAST_TURNS = "SELECT number, at, turn FROM turns WHERE session = ? ORDER BY number DESC LIMIT ?"
# Rows are added in order of time, so the oldest are found with no index on it.
_DROP_OLD_TURNS = """
    DELETE FROM turns WHERE at < ? AND rowid IN (SELECT rowid FROM turns ORDER BY rowid LIMIT 500)
"""

log = structlog.get_logger()


class SqliteJournal:
    def __init__(self, path: Path, max_turns: int, bus: Bus | None = None) -> None:
        self.failing = False
        self._path = path
        self._bus = bus or Bus()
        self._thread = ThreadPoolExecutor(1, "state")
        self._db: sqlite3.Connection
        self._batch = Batch(max_turns)
        self._ended: Deferred[EndedTurn] = Deferred(self._encode_turn)
        self._in_file: set[str] = set()
        """The sessions that it holds."""
        self._must_sync = False
        self._writing = asyncio.Lock()
        self._next_write: asyncio.Task[Exception | None] | None = None
        self._writer: asyncio.Task[None]

    async def open(self) -> Stored:
        self._db, stored = await self._in_thread(lambda: open_database(self._path))
        self._in_file = set(stored.sessions)
        self._writer = supervise("sqlite-writer", self._write_behind, self._bus)
        return stored

    def save(self, session: str, record: SessionRecord) -> None:
        self._batch.sessions[session] = record

    def save_client_stop(self, client: str, stop: Stop | None) -> None:
        self._batch.client_stops[client] = stop

    def save_disabled(self, provider: str, record: Disabled | None) -> None:
        self._batch.disabled[provider] = record

    def save_grant(self, grant_id: str, grant: Grant | None) -> None:
        self._batch.grants[grant_id] = grant

    def save_usage(self, key: UsageKey, row: UsageRow | None) -> None:
        self._batch.usage[key] = row

    def save_told(self, client: str, told: Told) -> None:
        self._batch.told[client] = told

    def save_clients(self, entries: Iterable[ClientEntry]) -> None:
        self._batch.clients |= {it.slot: it for it in entries}

    def save_key_uses(self, used: Mapping[str, float]) -> None:
        self._batch.key_uses |= used

    def save_owed(self, key: str, owed: Owed | None) -> None:
        self._batch.owed[key] = owed

    def save_kept(self, key: str, record: StoredKept | None) -> None:
        self._batch.save_kept(key, record)

    def renew_kept(self, key: str, until: float) -> None:
        self._batch.renewed[key] = until

    def add_turn(self, ended: EndedTurn) -> None:
        self._ended.add(ended)

    def forget(self, session: str) -> None:
        self._ended.catch_up()
        self._batch.forget(session)

    async def turns(self, session: str, last: int) -> list[StoredTurn]:
        async with self._writing:
            rows = await self._transact(lambda db: [*db.execute(_LAST_TURNS, (session, last))])
            self._ended.catch_up()
            written = [] if session in self._batch.forgotten else reversed(rows)
            turns = [*(StoredTurn(*row) for row in written), *self._batch.turns.get(session, ())]
            return turns[-last:]

    async def drop_turns(self, before: float) -> None:
        while await self._transact(lambda db: db.execute(_DROP_OLD_TURNS, (before,)).rowcount):
            pass

    def hurry(self) -> None:
        if not self.failing:
            self._coming_write()

    async def flush(self, *, sync: bool = False) -> None:
        self._must_sync |= sync
        if isinstance(problem := await self._write(), StoreError):
            raise problem
        if problem:
            raise StoreError("The state file was not written; see the log.") from problem

    async def close(self) -> None:
        self._writer.cancel()
        with suppress(StoreError):
            await self.flush(sync=True)
        await self._in_thread(self._db.close)
        self._thread.shutdown()

    def _encode_turn(self, ended: EndedTurn) -> None:
        self._batch.add_turn(ended.session, ended.stored())

    async def _write_behind(self) -> None:
        while True:
            await asyncio.sleep(_BATCH_SECONDS)
            self._ended.catch_up()
            if self._batch.is_empty() and not self.failing:
                continue
            if isinstance(problem := await self._write(), StoreError):
                await asyncio.sleep(_RETRY_SECONDS)
            elif problem:
                raise problem

    async def _write(self) -> Exception | None:
        # All who wait share the next write, which is why it is shielded.
        return await asyncio.shield(self._coming_write())

    def _coming_write(self) -> asyncio.Task[Exception | None]:
        self._next_write = self._next_write or asyncio.create_task(self._write_batch())
        return self._next_write

    async def _write_batch(self) -> Exception | None:
        """Returns what went wrong, if anything did. What is left is then kept for the next try."""
        async with self._writing:
            self._next_write = None
            self._ended.catch_up()
            batch, self._batch = self._batch, Batch(self._batch.max_turns)
            sync, self._must_sync = self._must_sync, False
            if batch.lost_turns:
                log.error("state.turns_lost", turns=batch.lost_turns)
                batch.lost_turns = 0
            try:
                while True:
                    batch = await self._write_part(batch)
                    if not (batch.sessions or batch.turns):
                        break
                if sync:
                    await self._transact(sync_to_disk)
            except Exception as error:
                batch.absorb(self._batch)
                batch.forgotten &= self._in_file
                self._batch, self.failing = batch, True
                self._must_sync |= sync
                return error
            if self.failing:
                self.failing = False
                log.info("state.recovered")
        return None

    async def _write_part(self, batch: Batch) -> Batch:
        """Returns the rest."""
        part = batch.first_part()
        await self._transact(part.prepare())
        self._in_file -= part.forgotten
        self._in_file.update(part.sessions, part.turns)
        return batch.without(part)

    async def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def transaction() -> T:
            with self._db:
                return work(self._db)

        try:
            return await self._in_thread(transaction)
        except sqlite3.Error as error:
            log.error("state.failed", error=str(error))
            raise StoreError(f"The state file cannot be used: {error}.") from None

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
