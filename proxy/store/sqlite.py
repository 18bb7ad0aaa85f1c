"""A journal in SQLite, written in batches by a thread of its own."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import structlog

from proxy.store.base import StoreError
from proxy.store.records import SessionRecord
from proxy.store.schema import open_database

T = TypeVar("T")

_BATCH_SECONDS = 0.25
_RETRY_SECONDS = 5.0

log = structlog.get_logger()


class SqliteJournal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "state")
        self._db: sqlite3.Connection
        self._changed: dict[str, SessionRecord | None] = {}
        self._writing = asyncio.Lock()
        self._due = asyncio.Event()
        self._writer: asyncio.Task[None]

    async def open(self) -> dict[str, SessionRecord]:
        self._db, sessions = await self._in_thread(lambda: open_database(self._path))
        self._writer = asyncio.create_task(self._write_behind())
        return sessions

    def save(self, session: str, record: SessionRecord) -> None:
        self._changed[session] = record
        self._due.set()

    def forget(self, session: str) -> None:
        self._changed[session] = None
        self._due.set()

    async def flush(self) -> None:
        # Shielded, since the batch holds other requests' changes too.
        if problem := await asyncio.shield(self._write_batch()):
            raise StoreError(problem)

    async def close(self) -> None:
        self._writer.cancel()
        with suppress(StoreError):
            await self.flush()
        await self._in_thread(self._db.close)
        self._thread.shutdown()

    async def _write_behind(self) -> None:
        while True:
            await self._due.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            self._due.clear()
            try:
                await self.flush()
            except StoreError:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _write_batch(self) -> str | None:
        """Returns what went wrong, if anything did. The batch is then kept for the next try."""
        async with self._writing:
            batch, self._changed = self._changed, {}
            # Encoded here, because the event loop goes on changing the records.
            saved = [(key, msgspec.json.encode(it)) for key, it in batch.items() if it is not None]
            forgotten = [(key,) for key, it in batch.items() if it is None]
            try:
                await self._in_thread(lambda: self._write(saved, forgotten))
            except sqlite3.Error as error:
                self._changed = batch | self._changed
                self._due.set()
                log.error("state.write_failed", error=str(error))
                return f"The state file cannot be written: {error}."
        return None

    def _write(self, saved: list[tuple[str, bytes]], forgotten: list[tuple[str]]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM sessions WHERE id = ?", forgotten)
            self._db.executemany("INSERT OR REPLACE INTO sessions VALUES (?, ?)", saved)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
