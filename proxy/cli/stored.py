"""Reading reports straight from the history, when no proxy is running."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from proxy.cli.config import named_config
from proxy.cli.output import fail
from proxy.config import ConfigError, load_config, parse_config, run_notes
from proxy.config.history import PostgresUrl
from proxy.config.load import STAND_IN
from proxy.core.failure import ProxyError
from proxy.core.history import Report
from proxy.history import HistoryError, sessions
from proxy.history.database import Database
from proxy.history.keeper import connect
from proxy.history.report import report
from proxy.server.admin.times import NEVER, period

T = TypeVar("T")
Place = Path | PostgresUrl


def histories(session: str | None) -> list[Place]:
    """Those of past runs, of the config at hand, and the usual one."""
    found: list[Place | None] = []
    for note in run_notes.newest_first():
        if note.history and session in (None, note.name):
            is_file = Path(note.history).is_absolute()
            found.append(Path(note.history) if is_file else _history_in(Path(note.config or "")))
    found += [
        _history_in(file) if (file := named_config()) else None,
        parse_config(STAND_IN).history_store,
    ]
    places = filter(None, dict.fromkeys(found))
    return [it for it in places if not isinstance(it, Path) or it.is_file()]


def report_of(places: list[Place], session: str, since: str | None) -> Report | None:
    def query(db: Database) -> Report | None:
        ids = sessions.named(db, session)
        if len(ids) > 1 and session not in ids:
            fail(f"Several clients have such a session. Name one: {', '.join(sorted(ids))}.")
        family = sessions.family_of(db, ids[0]) if ids else None
        return report(db, family, _start(since)) if family else None

    return next(filter(None, (_read(place, query) for place in places)), None)


def newest_reports(places: list[Place], since: str, limit: int) -> list[Report]:
    def query(db: Database) -> list[Report]:
        runs = sessions.runs(db, start, NEVER, "", "seen", limit, 0)
        return [report(db, sessions.family_of(db, run.id), start) for run in runs]

    start = _start(since)
    found = [each for place in places for each in _read(place, query)]
    return sorted(found, key=lambda each: each.seen_at, reverse=True)[:limit]


def _history_in(config: Path) -> Place | None:
    with suppress(ConfigError):
        return load_config(config, only=("state", "history")).history_store
    return None


def _start(since: str | None) -> float:
    try:
        return period(since or "", "", time.time())[0]
    except ProxyError as error:
        fail(error.message, 2)


def _read(place: Place, query: Callable[[Database], T]) -> T:
    try:
        with closing(connect(place)) as db, db.transaction(writing=False):
            return query(db)
    except HistoryError as error:
        fail(str(error))
