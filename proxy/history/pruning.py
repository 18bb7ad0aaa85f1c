"""Keeping history within its retention and its size, a little at a time."""

from proxy.config.history import History
from proxy.core import periods
from proxy.history import requests, sessions
from proxy.history.database import Database
from proxy.history.schema import LAST_KEY, key_at, time_of

_USAGE_DAYS = 400
"""As in the ledger, so that last year's month can still be charged back."""
_AT_ONCE = 2000
_STEPS_IN_A_FILE = 50
_USUAL_RECORD = 1024
_BYTES_FOR_A_SPARED_ENTRY = 48 * 1024
"""Four times the largest, so that those spared never take over the file."""


def prune(db: Database, settings: History, now: float) -> bool:
    """Returns whether there is more to do."""
    horizon, day = now - settings.retention, periods.day_of(now) - _USAGE_DAYS
    more = _drop_requests(db, key_at(horizon), _AT_ONCE)
    more |= _drop_entries(db, key_at(horizon), _AT_ONCE)
    more |= _drop_sessions(db, horizon)
    db.run("DELETE FROM history_minutes WHERE minute < ?", int(max(horizon, 0) // 60))
    db.run("DELETE FROM history_outages WHERE changed_at < ?", horizon)
    db.run("DELETE FROM history_writers WHERE at < ?", min(horizon, now - 86400))
    for table in ("history_usage", "history_tag_usage"):
        db.run(f"DELETE FROM {table} WHERE day < ?", periods.name_of(max(day, 0)))
    return more or (db.is_over(settings.max_size) and _make_room(db, settings.max_size))


def _make_room(db: Database, size: int) -> bool:
    """A flood of requests does not wash away the newest of the audit trail."""
    step = min(size // (_STEPS_IN_A_FILE * _USUAL_RECORD), _AT_ONCE)
    edge = db.run("SELECT key FROM history_requests ORDER BY key LIMIT 1 OFFSET ?", step)
    before = edge[0][0] if edge else LAST_KEY
    spared = size // _BYTES_FOR_A_SPARED_ENTRY
    newest = db.run("SELECT key FROM history_audit ORDER BY key DESC LIMIT 1 OFFSET ?", spared)
    dropped = bool(newest) and _drop_entries(db, min(before, newest[0][0] + 1), step)
    dropped |= _drop_requests(db, before, step)
    dropped |= _drop_sessions(db, time_of(before))
    # Clients choose tags and model names, so these can be many too.
    db.run("DELETE FROM history_outages WHERE changed_at < ? AND confirmed = 0", time_of(before))
    return dropped or _drop_totals(db)


def _drop_requests(db: Database, before: int, limit: int) -> bool:
    requests.remove(db, found := requests.oldest(db, before, limit))
    return bool(found)


def _drop_entries(db: Database, before: int, limit: int) -> bool:
    query = "SELECT key FROM history_audit WHERE key < ? ORDER BY key LIMIT ?"
    if found := db.run(query, before, limit):
        db.run("DELETE FROM history_audit WHERE key <= ?", found[-1][0])
    return bool(found)


def _drop_sessions(db: Database, before: float) -> bool:
    query = "SELECT id FROM history_sessions WHERE seen_at < ? ORDER BY seen_at LIMIT ?"
    sessions.forget(db, found := [session for (session,) in db.run(query, before, _AT_ONCE)])
    return bool(found)


def _drop_totals(db: Database) -> bool:
    """The last resort, a day's worth at a time."""
    for table, time, span in (
        ("history_tag_usage", "day", ""),
        ("history_outages", "changed_at", "+ 86400"),
        ("history_minutes", "minute", "+ 1440"),
        ("history_usage", "day", ""),
    ):
        if db.run(f"SELECT 1 FROM {table} LIMIT 1"):
            db.run(f"DELETE FROM {table} WHERE {time} <= (SELECT min({time}) {span} FROM {table})")
            return True
    return False
