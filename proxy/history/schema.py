"""History's tables, in SQL that both databases take, and the keys and labels that go in them."""

from hashlib import blake2b

from proxy.history.database import HistoryError

_SUMS = """
    requests FLOAT NOT NULL, failures FLOAT NOT NULL, refusals FLOAT NOT NULL,
    rescues FLOAT NOT NULL, delivered FLOAT NOT NULL, answered FLOAT NOT NULL,
    charges FLOAT NOT NULL, input FLOAT NOT NULL, output FLOAT NOT NULL, cache_read FLOAT NOT NULL,
    cache_write FLOAT NOT NULL, usd FLOAT NOT NULL, unpriced FLOAT NOT NULL
"""

# The format is how many of these a database has had. A released one is never edited.
MIGRATIONS = (
    f"""
    CREATE TABLE history_requests (key {{int64}} PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE history_labels (label BIGINT, key BIGINT, PRIMARY KEY (label, key)) {{by_key}};
    CREATE TABLE history_audit (
        key {{int64}} PRIMARY KEY, type TEXT NOT NULL, session TEXT, client TEXT,
        words TEXT NOT NULL, record TEXT NOT NULL
    );
    CREATE INDEX history_audit_type ON history_audit (type, key);
    CREATE INDEX history_audit_session ON history_audit (session, key);
    CREATE INDEX history_audit_client ON history_audit (client, key);
    CREATE TABLE history_sessions (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, client TEXT, parent TEXT, run TEXT NOT NULL,
        started_at FLOAT NOT NULL, seen_at FLOAT NOT NULL
    ) {{by_key}};
    CREATE INDEX history_sessions_name ON history_sessions (name) WHERE client IS NOT NULL;
    CREATE INDEX history_sessions_run ON history_sessions (run) WHERE parent IS NOT NULL;
    CREATE INDEX history_sessions_seen ON history_sessions (seen_at);
    CREATE TABLE history_session_sums (
        session TEXT, route TEXT, target TEXT, model TEXT, {_SUMS},
        PRIMARY KEY (session, route, target, model)
    ) {{by_key}};
    CREATE TABLE history_minutes (minute {{int64}} PRIMARY KEY, {_SUMS});
    CREATE TABLE history_usage (
        day TEXT, client TEXT, route TEXT, target TEXT, model TEXT, {_SUMS},
        PRIMARY KEY (day, client, route, target, model)
    ) {{by_key}};
    CREATE TABLE history_tag_usage (
        day TEXT, client TEXT, route TEXT, target TEXT, model TEXT, tag TEXT, {_SUMS},
        PRIMARY KEY (day, client, route, target, model, tag)
    ) {{by_key}};
    CREATE TABLE history_outages (
        key {{int64}} PRIMARY KEY, label BIGINT NOT NULL, confirmed INTEGER NOT NULL,
        changed_at FLOAT NOT NULL, ended_at FLOAT, record TEXT NOT NULL
    );
    CREATE INDEX history_outages_label ON history_outages (label, key);
    CREATE TABLE history_writers (id TEXT PRIMARY KEY, batch BIGINT NOT NULL, at FLOAT NOT NULL);
    CREATE TABLE history_counter (keys BIGINT NOT NULL);
    INSERT INTO history_counter VALUES (0)
    """,
)
FORMAT = len(MIGRATIONS)

LAST_KEY = 2**63 - 1
_TICKS_A_SECOND = 2**15
_TIES = 2**16


def upgrade(version: int, *, int64: str, by_key: str = "") -> list[str]:
    """The statements that bring a database up to date, with its own words for two things."""
    return [
        statement
        for migration in MIGRATIONS[version:]
        for statement in migration.format(int64=int64, by_key=by_key).split(";")
    ]


def too_new(place: str, version: int) -> HistoryError:
    return HistoryError(
        f"{place} is from a newer backstay (format {version}, and this one reads up to "
        f"{FORMAT}); upgrade, or set `history.store` to another.",
        lasting=True,
    )


def key_at(time: float, number: int = 0) -> int:
    """Keys rise with time, so one index serves order, cursors, periods and retention.

    `number` counts the records that were ever written, and parts those of one tick.
    """
    return min(int(max(time, 0) * _TICKS_A_SECOND) * _TIES + number % _TIES, LAST_KEY)


def time_of(key: int) -> float:
    return key // _TIES / _TICKS_A_SECOND


def label(name: str, value: str) -> int:
    """Something that a request is found by. As a hash it is short, whatever a client has sent."""
    digest = blake2b(f"{name}:{value}".encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
