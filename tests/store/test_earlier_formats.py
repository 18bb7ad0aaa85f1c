"""What a version with SQLite format 4 and Redis format 1 stored opens whole."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from proxy.simulator import Answer, Call, Reply
from proxy.store.local.schema import APPLICATION_ID, MIGRATIONS
from tests.support.formats import CHAT
from tests.support.rig import FakeClock

NOW = FakeClock().now
DAY, DATE = int(NOW // 86_400), datetime.fromtimestamp(NOW, UTC).date().isoformat()
RED, BLUE = {"x-api-key": "red-key"}, {"x-api-key": "blue-key"}
INFERRED = "red:auto-a5f43a98b4d53cd569931680"
"""Red's conversations that begin with "hi"."""

PIN = {"target": "b", "since": NOW, "until": NOW + 3600}
STOPS = {
    "red:root": {"since": NOW, "session": "red:root", "by": "ann"},
    INFERRED: {"since": NOW, "until": NOW + 3600, "session": INFERRED, "by": "ann"},
}
CLIENT_STOP = {"since": NOW, "client": "blue", "by": "ann"}
SESSIONS = {
    "red:s": {"turns": 1},
    "red:child": {"parent": "red:root"},
    "red:root": {},
    INFERRED: {},
}
TURN = {
    "id": "t",
    "endpoint": "chat/completions",
    "started_at": NOW,
    "outcome": "ok",
    "attempts": [{"target": "b", "result": "ok", "started_at": NOW, "duration": 0.5}],
    "usage": {"input": 10, "output": 6, "cache_read": 0, "cache_write": 0},
}
_GRANT = {"client": "red", "tool": "bash", "created_at": NOW, "decided_by": "ann"}
GRANTS = [
    {
        **_GRANT,
        "id": "g1",
        "scope": "session",
        "session": "red:s",
        "rules": ["recursive-delete"],
        "command": "rm -rf build",
        "digest": "6b48d0ec98c81921deb29a3be682127ccd13f79fdd85bcd6cb2a747e663232bd",
    },
    {
        **_GRANT,
        "id": "g2",
        "scope": "always",
        "session": None,
        "rules": ["git-rewrite-remote"],
        "command": "git push --force",
        "digest": "acae2d8f11b37291afeb252a88e022e3e469d3b706c6ec0a07dc1f83815af6bf",
    },
]
USED = {"requests": 1, "input": 10, "output": 6, "cache_read": 0, "cache_write": 0, "usd": 1.5}


def fields_of(session):
    return {"seen_at": NOW, "created_at": NOW, "client": "red", **SESSIONS[session]}


def write_sqlite(path):
    records = {each: {**fields_of(each), "stop": STOPS.get(each)} for each in SESSIONS}
    records["red:s"]["routes"] = {"main": {"rescues": [], "pin": PIN}}
    row = {"day": DATE, "client": "red", "route": "main", "target": "b", **USED}
    tables = {
        "sessions": records,
        "client_stops": {"blue": CLIENT_STOP},
        "grants": {each["id"]: each for each in GRANTS},
        "usage": {b'[%d,"red","main","b"]' % DAY: row},
    }
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("".join(MIGRATIONS[:4]))
        db.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 4;")
        for table, rows in tables.items():
            for key, record in rows.items():
                db.execute(f"INSERT INTO {table} VALUES (?, ?)", (key, json.dumps(record).encode()))
        db.execute("INSERT INTO turns VALUES ('red:s', 1, ?, ?)", (NOW, json.dumps(TURN).encode()))
    return str(path)


async def write_redis(redis):
    def as_lua_writes(record):
        return {key: f"{it:.6f}" if isinstance(it, float) else it for key, it in record.items()}

    commands = [
        ("HSET", "meta", "epoch", "e", "changes", 3, "stops", 3),
        ("HSET", "session:red:s", "route:main", json.dumps({"pin": as_lua_writes(PIN)})),
        ("SADD", "pinned", "main\nb"),
        ("ZADD", "pins:main\nb", PIN["until"], "red:s"),
        ("SADD", "children:red:root", "red:child"),
        ("RPUSH", "turns:red:s", f"1 {NOW} {json.dumps(TURN)}"),
        ("HSET", "client-stops", "blue", json.dumps(as_lua_writes(CLIENT_STOP))),
        *(("HSET", "stops", it, json.dumps(as_lua_writes(stop))) for it, stop in STOPS.items()),
        *(("HSET", "grants", each["id"], json.dumps(each)) for each in GRANTS),
        ("SADD", "session-grants:red:s", "g1"),
        ("SADD", "client-grants:red", "g2"),
        ("HSET", "spent:red", DAY, 1.5),
        *(("HSET", f"usage:{DAY}", f"red\nmain\nb\n{kind}", it) for kind, it in USED.items()),
        *(("HSET", f"session:{it}", *field) for it in SESSIONS for field in fields_of(it).items()),
        *(("ZADD", index, NOW, each) for each in SESSIONS for index in ("seen", "created")),
        *(
            ("EXPIRE", each, 608_400)
            for each in ("session:red:s", "session-grants:red:s", "spent:red", f"usage:{DAY}")
        ),
    ]
    await redis.ask("SET", "{backstay}:format", 1)
    for command, key, *arguments in commands:
        await redis.ask(command, f"{{backstay}}:1:{key}", *arguments)
    return redis.url


@pytest.mark.parametrize("store", ["sqlite", "redis"])
async def test_sessions_pins_stops_turns_grants_and_spend_are_kept(
    start, a, b, redis, tmp_path, store
):
    proxy = await start(
        state=await write_redis(redis) if store == "redis" else write_sqlite(tmp_path / "old.db"),
        clients={"red": {"key": "red-key"}, "blue": {"key": "blue-key"}},
        approvals={"presets": ["shell"], "timeout": 1},
        target_a={"price": {"request": 1}},
        target_b={"price": {"request": 1}},
    )
    assert (await redis.ask("INFO")).get("db0", {}).get("expires", 0) == 0
    assert {each["id"] for each in (await proxy.get("sessions"))["data"]} == {*SESSIONS}
    (turn,) = (await proxy.session("red:s"))["turns"]
    assert (turn["id"], turn["attempts"][0]["target"], turn["usage"]["input"]) == ("t", "b", 10)
    assert [each["usd"] for each in (await proxy.get("usage"))["data"]] == [1.5]

    for session, headers in [("root", RED), ("child", RED), (None, RED), ("any", BLUE)]:
        text = await proxy.text(CHAT, "hi", "Hello", "More", session=session, headers=headers)
        assert "session_stopped" in text
    for provider, session, command in [(b, "s", "rm -rf dist"), (a, "new", "git push --force")]:
        provider.script(Reply(Answer(calls=[Call("bash", {"command": command}, "granted")])))
        assert '"granted"' in await proxy.text(CHAT, session=session, headers=RED)
    assert not proxy.lines("approval.requested")

    assert (await proxy.session("red:root"))["budget"] is None
    await proxy.act("resume", "red:root")
    async with proxy.admin("POST", "sessions/red:root/budget", json={"usd": 0}) as response:
        assert (await response.json())["budget"] == {"usd": 0, "spent": 0}
    assert "budget_exceeded" in await proxy.text(CHAT, session="child", headers=RED)
