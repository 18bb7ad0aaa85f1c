"""The requests, and the labels by which they are found."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import msgspec

from proxy.core.history import RequestRecord
from proxy.core.turn import Outcome
from proxy.history.database import Database, marks, parts
from proxy.history.records import encoded
from proxy.history.schema import LAST_KEY, label

Keyed = tuple[int, RequestRecord]

FILTERS = (
    "id",
    "session",
    "error",
    "trouble",
    "tag",
    "client",
    "target",
    "route",
    "outcome",
    "routing",
)
"""Those that tend to match the fewest come first."""
_USUAL = (("outcome", "ok"), ("routing", "primary"))

_decode = msgspec.json.Decoder(RequestRecord).decode
_common_label = lru_cache(1024)(label)
"""For the values that come from the config or from a closed set."""


def append(db: Database, requests: Sequence[Keyed]) -> None:
    db.append("history_requests", [(key, encoded(record)) for key, record in requests])
    db.append("history_labels", [(it, key) for key, record in requests for it in _labels(record)])


def remove(db: Database, requests: Sequence[Keyed]) -> None:
    labels = [(it, key) for key, record in requests for it in _labels(record)]
    for part in parts(labels):
        pairs = f"SELECT column1, column2 FROM (VALUES {', '.join(['(?, ?)'] * len(part))}) AS it"
        flat = (value for pair in part for value in pair)
        db.run(f"DELETE FROM history_labels WHERE (label, key) IN ({pairs})", *flat)
    for keys in parts([key for key, _ in requests]):
        db.run(f"DELETE FROM history_requests WHERE key IN {marks(keys)}", *keys)


def oldest(db: Database, before: int, limit: int) -> list[Keyed]:
    query = "SELECT key, record FROM history_requests WHERE key < ? ORDER BY key LIMIT ?"
    return _decoded(db.run(query, before, limit))


def matching(
    db: Database, wanted: Mapping[str, str], limit: int, since: int = 0, before: int = LAST_KEY
) -> list[Keyed]:
    """The newest first. It walks the label that seems the rarest, and looks the others up."""
    pairs = [(name, wanted[name]) for name in FILTERS if wanted.get(name)]
    pairs.sort(key=lambda it: it[0] not in FILTERS[:2] and (it[0] in FILTERS[:-2] or it in _USUAL))
    if not pairs:
        query = "SELECT key, record FROM history_requests WHERE key >= ? AND key < ?"
        return _decoded(db.run(f"{query} ORDER BY key DESC LIMIT ?", since, before, limit))
    first, *others = (label(*pair) for pair in pairs)
    return _with_keys(db, _keys(db, first, others, limit, since, before))


def with_id(db: Database, request_id: str) -> RequestRecord | None:
    """backstay's own id comes first, since a caller may send any id as its own."""
    found = _with_keys(db, _keys(db, label("own", request_id), (), 1, 0, LAST_KEY))
    found = found or matching(db, {"id": request_id}, 1)
    return found[0][1] if found else None


def of_sessions(
    db: Database, name: str, sessions: Iterable[str], limit: int, since: int, before: int
) -> list[Keyed]:
    """The newest that have a label which holds one of these sessions: `session` or `calls`."""
    keys: list[int] = []
    for session in sessions:
        floor = keys[-1] if len(keys) == limit else since
        keys += _keys(db, label(name, session), (), limit, floor, before)
        keys = sorted(keys, reverse=True)[:limit]
    return _with_keys(db, keys)


def _keys(
    db: Database, first: int, others: Sequence[int], limit: int, since: int, before: int
) -> list[int]:
    also = "AND EXISTS (SELECT 1 FROM history_labels WHERE label = ? AND key = it.key)"
    query = f"""
        SELECT key FROM history_labels AS it WHERE label = ? AND key >= ? AND key < ?
        {" ".join([also] * len(others))} ORDER BY key DESC LIMIT ?
    """
    return [key for (key,) in db.run(query, first, since, before, *others, limit)]


def _with_keys(db: Database, keys: Sequence[int]) -> list[Keyed]:
    query = "SELECT key, record FROM history_requests WHERE key IN {} ORDER BY key DESC"
    return _decoded(row for it in parts(keys) for row in db.run(query.format(marks(it)), *it))


def _decoded(rows: Iterable[tuple[int, str]]) -> list[Keyed]:
    return [(key, _decode(record)) for key, record in rows]


def _trouble(record: RequestRecord) -> str | None:
    if record.outcome in (Outcome.FAILED, Outcome.INTERRUPTED):
        return "failed"
    return "unanswered" if record.unanswered else None


def _labels(record: RequestRecord) -> set[int]:
    named = [
        ("client", record.client),
        ("route", record.route),
        ("target", record.target),
        ("outcome", record.outcome),
        ("routing", record.routing),
        ("error", record.error),
        ("trouble", _trouble(record)),
    ]
    labels = {_common_label(name, value) for name, value in named if value}
    labels.add(label("own", record.id))
    if record.session:
        labels.add(label("session", record.session))
        if record.tool_calls or record.answered:
            labels.add(label("calls", record.session))
    for name, tag in record.tags.items():
        labels |= {label("tag", name), label("tag", f"{name}={tag}")}
    for other_id in (record.caller_id, *[attempt.provider_id for attempt in record.attempts]):
        if other_id:
            labels.add(label("id", other_id))
    return labels
