"""Totals by minute, by session and by day, which each batch adds to."""

import math
from collections.abc import Sequence

from proxy.core import periods
from proxy.core.history import Point, RequestRecord, Timeline, Totals
from proxy.core.sql import marks
from proxy.history.database import Database
from proxy.history.records import storable
from proxy.history.sums import ADDED_UP, Groups, Sums, add_to, by_session

_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440)
"""In minutes."""
_MOST_POINTS = 200


def add(db: Database, records: Sequence[RequestRecord]) -> None:
    minutes, charged, days, tagged = (Groups(Sums) for _ in range(4))
    for record in records:
        minutes[(int(record.started_at // 60),)].add_request(record)
        payer = (*record.tags.items(),), record.client or "", record.route or ""
        for it in record.attempts:
            if it.usage:  # At its end, as in the ledger.
                minute = int((it.started_at + it.duration) // 60)
                charged[minute, payer, it.target, it.model or ""].add_charge(it, it.usage)
    for (minute, (tags, client, route), target, model), sums in charged.items():
        key = periods.name_of(periods.day_of(minute * 60)), client, route, target, model
        minutes[(minute,)] += sums
        days[key] += sums
        for tag in [f"{name}={value}" for name, value in tags] or [""]:
            tagged[(*key, tag)] += sums
    add_to(db, "history_minutes", "minute", minutes)
    add_to(db, "history_session_sums", "session, route, target, model", by_session(records))
    add_to(db, "history_usage", "day, client, route, target, model", days)
    add_to(db, "history_tag_usage", "day, client, route, target, model, tag", tagged)


def timeline(db: Database, since: float, until: float) -> Timeline:
    first = int(since // 60)
    end = max(math.ceil(until / 60), first + 1)
    least = (end - first) / _MOST_POINTS
    step = next((it for it in _STEPS if it >= least), 1440 * math.ceil(least / 1440))
    query = f"""
        SELECT minute / {step}, {ADDED_UP} FROM history_minutes
        WHERE minute >= ? AND minute < ? GROUP BY 1
    """
    found = {number: Sums(*sums) for number, *sums in db.run(query, first, end)}
    points = [
        Point(number * step * 60, **found.get(number, Sums()).totals())
        for number in range(first // step, math.ceil(end / step))
    ]
    total = Totals(**Sums.of(found.values()).totals())
    return Timeline(first * 60, end * 60, step * 60, points, total)


def usage(
    db: Database,
    by: Sequence[str],
    days: tuple[str, str],
    client: str,
    after: Sequence[str] = (),
    limit: int = 1,
) -> list[tuple[tuple[str, ...], Sums]]:
    """Grouped by some of the tables' keys, and in their order. By none, it is the total."""
    table, keys = "history_tag_usage" if "tag" in by else "history_usage", ", ".join(by)
    query = f"""
        SELECT {keys + "," if by else ""} {ADDED_UP} FROM {table}
        WHERE day >= ? AND day <= ? AND (? = '' OR client = ?)
        {f"AND ({keys}) > {marks(after)}" if after else ""}
        {f"GROUP BY {keys} ORDER BY {keys}" if by else ""} LIMIT ?
    """
    rows = db.run(query, *days, *map(storable, (client, client, *after)), limit)
    return [(row[: len(by)], Sums(*(it or 0 for it in row[len(by) :]))) for row in rows]
