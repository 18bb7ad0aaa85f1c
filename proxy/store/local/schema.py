"""The SQLite file: its versions, and opening it without harming one that is not fit to use."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import msgspec

from proxy.core.approval import Grant
from proxy.core.fleet import Disabled
from proxy.core.kept import Kept
from proxy.core.ledger import UsageRow
from proxy.core.session import Stop
from proxy.store.base import StoreError, StoreLockedError
from proxy.store.records import Owed, SessionRecord, Stored, StoredKept, Told, decode_entry

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"bkst")

# The file's version is how many of these it has had. A released one is never edited.
MIGRATIONS = (
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;",
    """
    CREATE TABLE turns (
        session TEXT NOT NULL, number INTEGER NOT NULL, at REAL NOT NULL, turn BLOB NOT NULL,
        UNIQUE (session, number)
    );
    CREATE TABLE client_stops (client TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    """,
    "CREATE TABLE grants (id TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;",
    "CREATE TABLE usage (id BLOB PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;",
    """
    CREATE TABLE disabled (provider TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE told (client TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE owed (id TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE kept (
        id TEXT PRIMARY KEY, until REAL NOT NULL, session TEXT, prior TEXT NOT NULL,
        item BLOB NOT NULL
    );
    CREATE TABLE clients (slot TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE key_uses (id TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
    """,
)

_SMALLEST_DATABASE = 512
_LARGE = 128 * 1024 * 1024
_DAMAGED = "is damaged, or is not a backstay state file; move it away to start afresh"


def open_database(path: Path) -> tuple[sqlite3.Connection, Stored]:
    """Take the file for this process alone, at the current version, and read it."""
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        version, stored = _inspect(path)
        return _take(path, version), stored
    except StoreError as error:
        problem = str(error)
    except msgspec.MsgspecError:
        problem = _DAMAGED
    except sqlite3.Error as error:
        raise _explained(error, path) from None
    except OSError as error:
        problem = f"cannot be opened: {error.strerror}"
    raise StoreError(f"The state file {path} {problem}.")


def sync_to_disk(db: sqlite3.Connection) -> None:
    """One commit that waits for the disk takes all the earlier ones in the log with it."""
    try:
        db.executescript(f"PRAGMA synchronous = FULL; PRAGMA user_version = {len(MIGRATIONS)};")
    finally:
        db.execute("PRAGMA synchronous = NORMAL")


def _inspect(path: Path) -> tuple[int, Stored]:
    if not path.is_file():
        raise StoreError("is not a file; `state` must name a file, such as backstay.db")
    if 0 < path.stat().st_size < _SMALLEST_DATABASE:
        raise StoreError(_DAMAGED)
    # Closing a writable connection would merge a leftover log into the file.
    mode = "ro" if path.with_name(f"{path.name}-wal").exists() else "rw"
    with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=0)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version == 0 and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0, Stored()
        if db.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise StoreError(_DAMAGED)
        if version > len(MIGRATIONS):
            raise StoreError(
                f"is from a newer backstay (format {version}, and this one reads up to "
                f"{len(MIGRATIONS)}); upgrade, or set `state` to another file"
            )
        # Checking every turn of a large file would hold start-up for many seconds.
        scope = "1" if path.stat().st_size < _LARGE else "sessions"
        if db.execute(f"PRAGMA quick_check({scope})").fetchone() != ("ok",):
            raise StoreError(_DAMAGED)
        stored = Stored(_read(db, "sessions", SessionRecord))
        if version >= 2:
            stored.client_stops = _read(db, "client_stops", Stop)
        if version >= 3:
            stored.grants = _read(db, "grants", Grant)
        if version >= 4:
            stored.usage = [*_read(db, "usage", UsageRow).values()]
        if version >= 5:
            stored.disabled = _read(db, "disabled", Disabled)
            stored.told = _read(db, "told", Told)
            stored.owed = _read(db, "owed", Owed)
            stored.kept = {
                key: StoredKept(until, session, Kept(item, before))
                for key, until, session, before, item in db.execute("SELECT * FROM kept")
            }
            stored.clients = [decode_entry(it) for _, it in db.execute("SELECT * FROM clients")]
            stored.key_uses = dict(db.execute("SELECT * FROM key_uses"))
        return version, stored


def _read(db: sqlite3.Connection, table: str, kind: type[T]) -> dict[str, T]:
    decode = msgspec.json.Decoder(kind).decode
    return {key: decode(record) for key, record in db.execute(f"SELECT * FROM {table}")}


def _take(path: Path, version: int) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=0, cached_statements=48)
    try:
        db.executescript(f"""
            PRAGMA locking_mode = EXCLUSIVE;
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            PRAGMA fullfsync = ON;
            PRAGMA temp_store = MEMORY;
            PRAGMA cache_size = -512;  -- In KiB. The system caches the file too.
            BEGIN EXCLUSIVE;
            {"".join(MIGRATIONS[version:])}
            PRAGMA application_id = {APPLICATION_ID};
            PRAGMA user_version = {len(MIGRATIONS)};
            COMMIT;
        """)
    except sqlite3.Error:
        db.close()
        raise
    return db


def _explained(error: sqlite3.Error, path: Path) -> StoreError:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return StoreLockedError(
                f"The state file {path} is locked by another process; "
                "stop that one, or set `state` to another file."
            )
        case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_ERROR:
            return StoreError(f"The state file {path} {_DAMAGED}.")
    return StoreError(f"The state file {path} cannot be opened: {error}.")
