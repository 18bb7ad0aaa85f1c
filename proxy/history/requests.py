"""The requests, and the labels by which they are found."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import msgspec

from proxy.core.history import RequestRecord
from proxy.core.sql import marks, parts
from proxy.core.turn import Outcome, Routing, time_in
from proxy.history.database import Database
from proxy.history.records import encoded
from proxy.history.schema import LAST_KEY, key_at, label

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
_USUAL = {"outcome": Outcome.OK, "routing": Routing.PRIMARY}
"""Nearly every request has these, so it is the others that are labelled, as `unusual`."""

_decode = msgspec.json.Decoder(RequestRecord).decode
_session_label = lru_cache(1024)(label)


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
    pairs.sort(key=lambda it: it[0] in FILTERS[2:-2])
    having = [label(name, value) for name, value in pairs if _USUAL.get(name) != value]
    lacking = [label("unusual", name) for name, value in pairs if _USUAL.get(name) == value]
    return _with_keys(db, _keys(db, having, lacking, limit, since, before))


def with_id(db: Database, request_id: str) -> RequestRecord | None:
    """backstay's own id comes first, since a caller may send any id as its own."""
    found: list[Keyed] = []
    if (at := time_in(request_id)) is not None:
        query = (
            "SELECT key, record FROM history_requests WHERE key BETWEEN ? AND ? AND record LIKE ?"
        )
        span = key_at(at - 0.001), key_at(at + 0.002)
        found = _decoded(db.run(query, *span, f'{{"id":"{request_id}"%'))
    found = found or matching(db, {"id": request_id}, 1)
    return found[0][1] if found else None


def of_sessions(
    db: Database, name: str, sessions: Iterable[str], limit: int, since: int, before: int
) -> list[Keyed]:
    """The newest that have a label which holds one of these sessions: `session` or `calls`."""
    keys: list[int] = []
    for session in sessions:
        floor = keys[-1] if len(keys) == limit else since
        keys += _keys(db, [label(name, session)], (), limit, floor, before)
        keys = sorted(keys, reverse=True)[:limit]
    return _with_keys(db, keys)


def _keys(
    db: Database, having: Sequence[int], lacking: Sequence[int], limit: int, since: int, before: int
) -> list[int]:
    has = "EXISTS (SELECT 1 FROM history_labels WHERE label = ? AND key = it.key)"
    tests = ["label = ?", *[has] * (len(having) - 1)] if having else []
    tests += [f"NOT {has}"] * len(lacking)
    query = f"""
        SELECT key FROM {"history_labels" if having else "history_requests"} AS it
        WHERE {" AND ".join([*tests, "key >= ? AND key < ?"])} ORDER BY key DESC LIMIT ?
    """
    return [key for (key,) in db.run(query, *having, *lacking, since, before, limit)]


def _with_keys(db: Database, keys: Sequence[int]) -> list[Keyed]:
    query = "SELECT key, record FROM history_requests WHERE key IN {} ORDER BY key DESC"
    return _decoded(row for it in parts(keys) for row in db.run(query.format(marks(it)), *it))


def _decoded(rows: Iterable[tuple[int, str]]) -> list[Keyed]:
    return [(key, _decode(record)) for key, record in rows]


@lru_cache(1024)
def _common_labels(unanswered: bool, *values: str | None) -> frozenset[int]:
    """For the values that come from the config or from a closed set."""
    named = dict(
        zip(("client", "route", "target", "outcome", "routing", "error"), values, strict=True)
    )
    if named["outcome"] in (Outcome.FAILED, Outcome.INTERRUPTED):
        named["trouble"] = "failed"
    elif unanswered:
        named["trouble"] = "unanswered"
    pairs = [(name, value) for name, value in named.items() if value and _USUAL.get(name) != value]
    pairs += (("unusual", name) for name, value in _USUAL.items() if named[name] != value)
    return frozenset(label(*pair) for pair in pairs)


def _labels(record: RequestRecord) -> set[int]:
    values = (
        record.client,
        record.route,
        record.target,
        record.outcome,
        record.routing,
        record.error,
    )
    labels = {*_common_labels(record.unanswered, *values)}
    if record.session:
        labels.add(_session_label("session", record.session))
        if record.tool_calls or record.answered:
            labels.add(_session_label("calls", record.session))
    for name, tag in record.tags.items():
        labels |= {label("tag", name), label("tag", f"{name}={tag}")}
    if record.caller_id:
        labels.add(label("id", record.caller_id))
    for attempt in record.attempts:
        if attempt.provider_id:
            labels.add(label("id", attempt.provider_id))
    return labels
