"""A month of a company's requests, of which backstay's own writer writes the last day."""

from contextlib import closing
from pathlib import Path
from random import Random

from proxy.core.approval import Approval, Decision
from proxy.core.turn import (
    AttemptRecord,
    CallStatus,
    Notes,
    Outcome,
    Routing,
    ToolCallRecord,
    Turn,
    new_request_id,
)
from proxy.core.usage import Usage
from proxy.history import requests
from proxy.history.batch import Batch
from proxy.history.records import Audited, audited
from proxy.history.schema import key_at
from proxy.history.sqlite import Sqlite
from proxy.history.sums import COLUMNS, FIELDS
from proxy.telemetry.events import ApprovalResolved

DAYS = 30
USD = 0.01
"""What each request cost."""
LONG_RUN = "team-0:overnight"
IN_THE_LONG_RUN = 30
"""One request in so many is from one of its twenty sub-agents."""

_DAY = 86400
_BATCH = 20_000
_IN_A_SESSION = 100
_USAGE = Usage(1200, 300, 24_000)


def fill(path: Path, a_day: int, until: float) -> None:
    dice = Random(1)
    with closing(Sqlite(path)) as db:
        for setting in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -500000"):
            db.run(f"PRAGMA {setting}")
        with db.transaction(writing=True):
            for first in range(0, a_day, _BATCH):
                numbers = range(first, min(first + _BATCH, a_day))
                turns = [_turn(it, until - _DAY * (1 - it / a_day), dice) for it in numbers]
                entries = [_decision(turn) for turn, _ in turns[::100]]
                Batch("fill", first, until, (), entries, turns, []).write(db)
            _copy_to_earlier_days(db, a_day)


def early_request(path: Path) -> str:
    """The id of one from the last day's first hours."""
    with closing(Sqlite(path)) as db:
        [(newest,)] = db.run("SELECT max(key) FROM history_requests")
        [(_, record)] = requests.matching(db, {}, 1, before=newest - key_at(_DAY * 0.85))
    return record.id


def _copy_to_earlier_days(db: Sqlite, a_day: int) -> None:
    """Ids and sessions are found only in the last day, and what is common in every day."""
    db.run("CREATE TEMP TABLE days (ago INTEGER PRIMARY KEY)")
    db.append("days", [(-ago,) for ago in range(1, DAYS)])
    key = f"key + ago * {key_at(_DAY)}"
    day = "'@' || ago"
    usage = "date(day, ago || ' days'), client, route, target, model"
    common = f"SELECT label FROM last GROUP BY label HAVING count(*) > {a_day // 100}"
    for table, row in {
        "requests": f"{key}, record",
        "labels": f"CASE WHEN label IN ({common}) THEN label ELSE label + ago END, {key}",
        "audit": f"{key}, type, session || {day}, client, words, record",
        "sessions": f"id || {day}, name || {day}, client, parent || {day}, run || {day}, "
        f"started_at + ago * {_DAY}, seen_at + ago * {_DAY}",
        "session_sums": f"session || {day}, route, target, model, {COLUMNS}",
        "minutes": f"minute + ago * 1440, {COLUMNS}",
        "usage": f"{usage}, {COLUMNS}",
        "tag_usage": f"{usage}, tag, {COLUMNS}",
    }.items():
        db.run(f"CREATE TEMP TABLE last AS SELECT * FROM history_{table}")
        merged = ", ".join(f"{it} = {it} + excluded.{it}" for it in FIELDS)
        overlap = f"ON CONFLICT DO UPDATE SET {merged}" if row.endswith(COLUMNS) else ""
        # Each in the order that its table is quickest to grow in.
        pairs = "last CROSS JOIN days" if table == "labels" else "days CROSS JOIN last"
        db.run(f"INSERT INTO history_{table} SELECT {row} FROM {pairs} WHERE true {overlap}")
        db.run("DROP TABLE last")


def _turn(number: int, at: float, dice: Random) -> tuple[Turn, Notes]:
    agent = number // (_IN_A_SESSION * 50) * 50 + number % 50  # Fifty work at once.
    client, own_id, luck = f"team-{agent % 20}", new_request_id(at), dice.random()
    session, notes = f"{client}:agent-{agent}", Notes()
    if number % IN_THE_LONG_RUN == 0:
        client, session, notes.parent = "team-0", f"{LONG_RUN}-{dice.randrange(20)}", LONG_RUN
    target, model = "fallback" if luck < 0.02 else "primary", f"model-{dice.randrange(4)}"
    attempt = AttemptRecord(
        target, "ok", at, 2.5, None, True, model, 200, f"req_{own_id}", _USAGE, USD
    )
    turn = Turn(own_id, "messages", at, session, client, f"route-{agent % 3}", model, True)
    turn.target, turn.attempts, turn.usage, turn.usd = target, [attempt], _USAGE, USD
    turn.outcome = Outcome.INTERRUPTED if luck > 0.999 else Outcome.OK
    turn.routing = Routing.RESCUED if target == "fallback" else Routing.PRIMARY
    turn.tags = {"project": f"p{agent % 7}"}
    if dice.random() < 0.5:
        turn.tool_calls = [ToolCallRecord(f"toolu_{own_id}", "Bash", CallStatus.DELIVERED)]
    return turn, notes


def _decision(turn: Turn) -> Audited:
    command, at = f"rm -r build/{turn.id}", turn.started_at
    held = turn.id[:12], turn.session, turn.client, "Bash", {"command": command}, command
    approval = Approval(*held, ["recursive-delete"], [], at, at + 300, Decision.ONCE, None, "ops")
    return audited(ApprovalResolved(approval), at, (), (), with_arguments=True)
