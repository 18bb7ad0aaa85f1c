"""History in a SQLite file. One that is damaged or newer is left as it is."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from proxy.history import schema
from proxy.history.database import HistoryError, Row, insert

_APPLICATION_ID = int.from_bytes(b"bksh")
_SMALLEST_DATABASE = 512
_CHECKED_UP_TO = 64 * 1024 * 1024
"""Checking a larger file would take seconds. Damage in one shows when it is met."""
_DAMAGED = "is damaged, or is not a backstay history; move it away to start afresh"

_found_damaged: set[Path] = set()
"""These are not opened again until they have been moved away."""


class Sqlite:
    def __init__(self, path: Path) -> None:
        self._path, self._place = path, f"The history file {path}"
        self._must_scrub = False
        with self._explained():
            if not path.exists():
                _found_damaged.discard(path)
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(mode=0o600)
            version = self._inspect()
            self._db = sqlite3.connect(path, isolation_level=None)
            try:
                self._set_up(version)
            except BaseException:
                self.close()
                raise

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator[None]:
        with self._explained(), self._db:
            if self._path in _found_damaged:  # The other connection has met it.
                raise self._error(_DAMAGED)
            self.run("BEGIN IMMEDIATE" if writing else "BEGIN")
            self._require_readable(self._pragma("user_version"))  # Processes may share the file.
            yield
        if self._must_scrub:
            self._must_scrub = False
            with self._explained():
                if self._pragma("wal_checkpoint(TRUNCATE)"):
                    raise self._error("is being read, so its log still has a copy", lasting=False)

    def run(self, statement: str, *values: object) -> list[Any]:
        return self._db.execute(statement, values).fetchall()

    def append(self, table: str, rows: Sequence[Row]) -> None:
        insert(self, table, rows)

    def is_over(self, size: int) -> bool:
        pages = self._pragma("page_count") - self._pragma("freelist_count")
        return pages * self._pragma("page_size") > size

    def scrub(self) -> None:
        self._must_scrub = True

    def abort(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # It has just closed.
            self._db.interrupt()

    def close(self) -> None:
        self._db.close()

    def _inspect(self) -> int:
        path = self._path
        if path in _found_damaged or not path.is_file():
            raise self._error(_DAMAGED)
        if 0 < (size := path.stat().st_size) < _SMALLEST_DATABASE:
            raise self._error(_DAMAGED)
        # Closing a writable connection would merge a leftover log into the file.
        mode = "ro" if path.with_name(f"{path.name}-wal").exists() else "rw"
        with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True)) as self._db:
            self.run("BEGIN")
            version = self._pragma("user_version")
            if version == 0 and not self.run("SELECT 1 FROM sqlite_master"):
                return 0
            if self._pragma("application_id") != _APPLICATION_ID:
                raise self._error(_DAMAGED)
            self._require_readable(version)
            if size < _CHECKED_UP_TO and self.run("PRAGMA quick_check(1)") != [("ok",)]:
                raise self._error(_DAMAGED)
            return version

    def _set_up(self, version: int) -> None:
        if version == 0:
            self.run("PRAGMA auto_vacuum = FULL")  # So that what is deleted frees the disk.
        self._db.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA journal_size_limit = 8388608;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA secure_delete = ON;
            PRAGMA temp_store = MEMORY;
            PRAGMA cache_size = -512;  -- In KiB. The system caches the file too.
        """)
        if version < schema.FORMAT:
            with self.transaction(writing=True):
                found = self._pragma("user_version")
                for statement in schema.upgrade(found, int64="INTEGER", by_key="WITHOUT ROWID"):
                    self.run(statement)
                self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
                self.run(f"PRAGMA user_version = {schema.FORMAT}")

    def _require_readable(self, version: int) -> None:
        if version > schema.FORMAT:
            raise schema.too_new(self._place, version)

    def _pragma(self, name: str) -> int:
        return int(self.run(f"PRAGMA {name}")[0][0])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._error(f"cannot be opened: {error.strerror}") from None
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                _found_damaged.add(self._path)
                raise self._error(_DAMAGED) from None
            passes = code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_INTERRUPT)
            raise self._error(f"cannot be used: {error}", lasting=not passes) from None

    def _error(self, problem: str, *, lasting: bool = True) -> HistoryError:
        return HistoryError(f"{self._place} {problem}.", lasting=lasting)
