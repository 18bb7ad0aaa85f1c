"""What a session and its descendants did."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import asdict

from proxy.core.admin import SessionBudget
from proxy.core.history import AuditEntry, Report, ReportedCall, RequestRecord, TargetTotals
from proxy.core.runs import Exit
from proxy.core.session import Effects, Stop
from proxy.core.sql import marks, parts
from proxy.core.turn import CallStatus
from proxy.history import audit, outages, requests, sessions
from proxy.history.database import Database, Row
from proxy.history.schema import LAST_KEY, key_at
from proxy.history.sessions import Seen
from proxy.history.sums import COLUMNS, Sums, by_session

_MOST = 1000
"""Of the audit trail's entries, and of the requests that have calls."""
_MOST_OUTAGES = 100
_LOGGED = "rule.matched"


def report(db: Database, family: Sequence[Seen], since: float) -> Report:
    """From `since` on. `family` has the session first."""
    ids, first = [member.id for member in family], key_at(since)
    per_session, per_target = defaultdict(list), defaultdict(list)
    is_whole = since <= min(member.started_at for member in family)
    for session, *where, sums in _rolled_up(db, ids) if is_whole else _added_up(db, ids, first):
        per_session[session].append(sums)
        per_target[tuple(where)].append(sums)
    own = {session: Sums.of(each) for session, each in per_session.items()}
    run = sessions.as_run(family, own)

    last = [record for _, record in requests.of_sessions(db, "session", ids, 1, first, LAST_KEY)]
    calling = requests.of_sessions(db, "calls", ids, _MOST, first, LAST_KEY)
    # Apart, so that a rule that logs every call cannot crowd out a decision or a stop.
    trail, logged = _trail(db, ids, first, without=_LOGGED), _trail(db, ids, first, [_LOGGED])
    own_trail = [it for it in trail if it.data.get("session") == run.id]
    routes = {route for route, *_ in per_target}
    during = outages.during(db, max(run.started_at, since), key_at(run.seen_at + 1), _MOST_OUTAGES)
    calls = [*_calls([record for _, record in calling])][::-1]
    # In a part of a run, the sums would let an earlier call's result stand for a later call's.
    is_open = any(call.status is CallStatus.DELIVERED for call in calls)
    full = {
        "tool_calls": len(calling) == _MOST,
        "logged": len(logged) == _MOST,
        "outages": len(during) == _MOST_OUTAGES,
        **dict.fromkeys(("pins", "decisions", "events"), len(trail) == _MOST),
    }
    return Report(
        **asdict(run),
        last_request=last[0] if last else None,
        targets=[
            TargetTotals(*where, **Sums.of(each).totals())
            for where, each in sorted(per_target.items())
            if where[1]
        ],
        outages=[outage for _, outage in reversed(during) if outage.route in routes],
        pins=_data_of(trail, "session.pinned"),
        decisions=_data_of(trail, "approval.resolved"),
        events=[it for it in trail if it.type not in ("session.pinned", "approval.resolved")],
        logged=_data_of(logged, _LOGGED),
        tool_calls=calls,
        effects=Effects.UNKNOWN if is_open else Effects.worst(map(_effects, own.values())),
        truncated=[name for name, is_full in full.items() if is_full],
        stop=_stop(own_trail),
        budget=_budget(db, ids, own_trail),
        exit=_exit(own_trail, last[0].started_at if last else 0),
    )


def _trail(
    db: Database, ids: Sequence[str], first: int, types: Sequence[str] = (), without: str = ""
) -> list[AuditEntry]:
    found = (
        audit.matching(db, _MOST, first, LAST_KEY, types=types, without=without, sessions=part)
        for part in parts(ids)
    )
    return [entry for _, entry in sorted(row for rows in found for row in rows)[-_MOST:]]


def _rolled_up(db: Database, ids: Sequence[str]) -> Iterator[Row]:
    query = f"SELECT session, route, target, model, {COLUMNS} FROM history_session_sums"
    for part in parts(ids):
        for row in db.run(f"{query} WHERE session IN {marks(part)}", *part):
            yield *row[:4], row[4:]


def _added_up(db: Database, ids: Sequence[str], first: int) -> Iterator[Row]:
    """The roll-up has no times, so a part of a run is added up from its requests."""
    before = LAST_KEY
    while found := requests.of_sessions(db, "session", ids, _MOST, first, before):
        before = found[-1][0]
        yield from ((*where, it) for where, it in by_session(it for _, it in found).items())


def _calls(newest_first: Sequence[RequestRecord]) -> Iterator[ReportedCall]:
    """Results are counted off, since some providers number calls afresh each turn."""
    results: Counter[tuple[str | None, str]] = Counter()
    for record in newest_first:
        for call in reversed(record.tool_calls):
            if call.status is CallStatus.DELIVERED and results[record.session, call.id]:
                results[record.session, call.id] -= 1
                call.status = CallStatus.ANSWERED
            yield ReportedCall(record.id, record.session, record.started_at, **asdict(call))
        results.update((record.session, call_id) for call_id in record.answered)


def _effects(sums: Sums) -> Effects:
    if sums.delivered > sums.answered:
        return Effects.UNKNOWN
    return Effects.PARTIAL if sums.answered else Effects.NONE


def _stop(trail: Sequence[AuditEntry]) -> Stop | None:
    """For a session that the state store cannot be asked about."""
    since = by = None
    for it in trail:
        if it.type == "session.stopped":
            since, by = _time_of(it), "loop"
        elif it.type in ("session.resumed", "session.deleted"):
            since = None
        elif _action_of(it) == "stop":  # Nothing else stops a session.
            by = it.data["by"]
    return Stop(since, session=trail[0].data["session"], by=by) if since else None


def _budget(db: Database, ids: Sequence[str], trail: Sequence[AuditEntry]) -> SessionBudget | None:
    """Likewise."""
    for it in reversed(trail):
        if it.type.startswith("budget.") or _action_of(it) == "budget":
            spent = sum(each.usd for each in sessions.sums_of(db, ids).values())
            return SessionBudget(it.data.get("params", it.data)["usd"], spent)
    return None


def _exit(trail: Sequence[AuditEntry], last_request_at: float) -> Exit | None:
    """None if the run has been taken up again."""
    ends = [it for it in trail if _action_of(it) == "end" and _time_of(it) >= last_request_at]
    return Exit(**ends[-1].data["params"]) if ends else None


def _action_of(entry: AuditEntry) -> str | None:
    return entry.data.get("action") if entry.data.get("status") == 200 else None


def _time_of(entry: AuditEntry) -> float:
    return datetime.fromisoformat(entry.timestamp).timestamp()


def _data_of(trail: Sequence[AuditEntry], kind: str) -> list[dict[str, Any]]:
    return [it.data | {"timestamp": it.timestamp} for it in trail if it.type == kind]
