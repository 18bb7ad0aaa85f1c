"""Sessions, and the runs that they make up. A run is named after its topmost session."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from proxy.core.history import Member, RequestRecord, Run
from proxy.core.sql import marks, parts
from proxy.history import requests
from proxy.history.database import Database, insert
from proxy.history.records import storable
from proxy.history.sums import ADDED_UP, Sums
from proxy.sessions import identity

_ERASED_AT_ONCE = 1000
_ORDERS = {"usd": "sum(usd)", "requests": "sum(requests)", "seen": "max(seen_at)"}
_BELOW = "parent IS NOT NULL AND run"
"""Most sessions are runs of their own, and those are left out of the index of runs."""
_WIDENED = """
    ON CONFLICT (id) DO UPDATE SET
    started_at = CASE WHEN excluded.started_at < history_sessions.started_at
        THEN excluded.started_at ELSE history_sessions.started_at END,
    seen_at = CASE WHEN excluded.seen_at > history_sessions.seen_at
        THEN excluded.seen_at ELSE history_sessions.seen_at END
"""


class Seen(NamedTuple):
    id: str
    client: str | None
    parent: str | None
    started_at: float
    seen_at: float


class _Span(Struct, gc=False):
    client: str | None
    start: float
    end: float


def note(db: Database, records: Iterable[RequestRecord]) -> None:
    spans: dict[str, _Span] = {}
    parents: dict[str, str] = {}
    for record in records:
        members = [record.session] if record.session else []
        # As in the store, since an inferred id may be another conversation's too.
        if record.session and record.parent and not identity.is_inferred(record.session):
            parents.setdefault(record.session, record.parent)
            members.append(record.parent)
        start, end = record.started_at, record.started_at + record.duration
        for session in members:
            if span := spans.get(session):
                span.start, span.end = min(span.start, start), max(span.end, end)
            else:
                spans[session] = _Span(record.client, start, end)
    rows = []
    for session, span in spans.items():
        name = session.removeprefix(f"{span.client}:") if span.client else session
        rows.append((session, name, span.client, None, session, span.start, span.end))
    insert(db, "history_sessions", rows, _WIDENED)
    _link(db, parents)


def named(db: Database, name: str) -> list[str]:
    """The session with this id, and clients' sessions that have it after their prefix."""
    query = """
        SELECT id FROM history_sessions WHERE id = ?
        UNION ALL SELECT id FROM history_sessions WHERE name = ? AND client IS NOT NULL
    """
    return [session for (session,) in db.run(query, storable(name), storable(name))]


def family_of(db: Database, session: str) -> list[Seen]:
    """The session, then its descendants. Empty if it is not known."""
    query = f"""
        SELECT id, client, parent, started_at, seen_at FROM history_sessions
        WHERE id = ? OR {_BELOW} = (SELECT run FROM history_sessions WHERE id = ?)
        ORDER BY started_at, id
    """
    run = [Seen(*row) for row in db.run(query, storable(session), storable(session))]
    children = defaultdict(list)
    for each in run:
        children[each.parent].append(each)
    family = [each for each in run if each.id == session]
    for member in family:
        family += children[member.id]
    return family


def is_outside(db: Database, run: str, session: str) -> bool:
    """Whether it is known, and not as a part of this run."""
    return bool(family_of(db, session)) and all(it.id != session for it in family_of(db, run))


def sums_of(db: Database, sessions: Sequence[str]) -> dict[str, Sums]:
    query = f"SELECT session, {ADDED_UP} FROM history_session_sums WHERE session IN"
    found = (
        db.run(f"{query} {marks(part)} GROUP BY session", *map(storable, part))
        for part in parts(sessions)
    )
    return {session: Sums(*sums) for rows in found for session, *sums in rows}


def runs(
    db: Database, since: float, until: float, client: str, sort: str, limit: int, offset: int
) -> list[Run]:
    """Those that were active in a period, with all that they have used."""
    query = f"""
        WITH active AS (
            SELECT DISTINCT run FROM history_sessions
            WHERE seen_at >= ? AND started_at < ? AND (? = '' OR client = ?)
        ), members AS (
            SELECT id, run, seen_at FROM history_sessions WHERE id IN (SELECT run FROM active)
            UNION ALL
            SELECT id, run, seen_at FROM history_sessions WHERE {_BELOW} IN (SELECT run FROM active)
        )
        SELECT run FROM members LEFT JOIN history_session_sums ON session = id
        GROUP BY run ORDER BY coalesce({_ORDERS[sort]}, 0) DESC, run LIMIT ? OFFSET ?
    """
    found = db.run(query, since, until, storable(client), storable(client), limit, offset)
    families = [family for (run,) in found if (family := family_of(db, run))]
    sums = sums_of(db, [member.id for family in families for member in family])
    return [as_run(family, sums) for family in families]


def as_run(family: Sequence[Seen], sums: Mapping[str, Sums]) -> Run:
    own = [sums.get(member.id, Sums()) for member in family]
    return Run(
        family[0].id,
        family[0].client,
        min(member.started_at for member in family),
        max(member.seen_at for member in family),
        [member.id for member in family[1:]],
        [
            Member(member.id, member.parent, member.seen_at, **its.totals())
            for member, its in zip(family, own, strict=True)
        ],
        **Sums.of(own).totals(),
    )


def erase_some(db: Database, session: str) -> bool:
    """Returns whether there is more of the session to erase."""
    if found := requests.matching(db, {"session": session}, _ERASED_AT_ONCE):
        requests.remove(db, found)
    else:
        forget(db, [storable(session)])
        db.scrub()
    return bool(found)


def forget(db: Database, sessions: Sequence[str]) -> None:
    """Their children become runs of their own."""
    for part in parts(sessions):
        among = marks(part)
        query = f"""
            SELECT id FROM history_sessions WHERE parent IN {among} AND id NOT IN {among}
            AND {_BELOW} IN (SELECT run FROM history_sessions WHERE id IN {among})
        """
        for (orphan,) in db.run(query, *part, *part, *part):
            db.run("UPDATE history_sessions SET parent = NULL WHERE id = ?", orphan)
            for member in family_of(db, orphan):
                db.run("UPDATE history_sessions SET run = ? WHERE id = ?", orphan, member.id)
        db.run(f"DELETE FROM history_sessions WHERE id IN {among}", *part)
        db.run(f"DELETE FROM history_session_sums WHERE session IN {among}", *part)


def _link(db: Database, parents: Mapping[str, str]) -> None:
    """The first parent stands, and no session becomes its own ancestor."""
    for part in parts([*parents]):
        query = f"SELECT id FROM history_sessions WHERE parent IS NULL AND id IN {marks(part)}"
        for (child,) in db.run(query, *part):
            [(run,)] = db.run("SELECT run FROM history_sessions WHERE id = ?", parents[child])
            if run != child:
                db.run("UPDATE history_sessions SET parent = ? WHERE id = ?", parents[child], child)
                db.run(f"UPDATE history_sessions SET run = ? WHERE {_BELOW} = ?", run, child)
