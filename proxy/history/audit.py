"""The audit trail: decisions, what happened to sessions and targets, and what operators did."""

import re
from collections.abc import Sequence

import msgspec

from proxy.core.history import AuditEntry
from proxy.core.sql import marks
from proxy.history.database import Database
from proxy.history.records import Audited, indexable, storable

_decode = msgspec.json.Decoder(AuditEntry).decode
_LIKE = r"LIKE ? ESCAPE '\'"


def append(db: Database, entries: Sequence[tuple[int, Audited]]) -> None:
    db.append("history_audit", [(key, *entry[1:]) for key, entry in entries])


def matching(
    db: Database,
    limit: int,
    since: int,
    before: int,
    *,
    types: Sequence[str] = (),
    without: str = "",
    sessions: Sequence[str] = (),
    client: str = "",
    search: str = "",
) -> list[tuple[int, AuditEntry]]:
    """The newest first. A `*` in a type stands for anything."""
    terms: list[tuple[str, Sequence[object]]] = [("key >= ? AND key < ?", (since, before))]
    if any("*" in each for each in types):
        globs = [_literal(each).replace("*", "%") for each in types]
        terms.append((" OR ".join([f"type {_LIKE}"] * len(globs)), globs))
    elif types:
        terms.append((f"type IN {marks(types)}", [*map(storable, types)]))
    if without:
        terms.append(("type <> ?", [without]))
    if sessions:
        terms.append((f"session IN {marks(sessions)}", [*map(indexable, sessions)]))
    if client:
        terms.append(("client = ?", [indexable(client)]))
    if search:
        terms.append((f"words {_LIKE}", [f"%{_literal(search.casefold())}%"]))
    where = " AND ".join(f"({term})" for term, _ in terms)
    query = f"SELECT key, record FROM history_audit WHERE {where} ORDER BY key DESC LIMIT ?"
    rows = db.run(query, *(value for _, values in terms for value in values), limit)
    return [(key, _decode(record)) for key, record in rows]


def _literal(words: str) -> str:
    return re.sub(r"[\\%_]", r"\\\g<0>", storable(words))
