"""History's bounds, and what becomes of it when a disk, a server or the process fails."""

import asyncio
import json
import sqlite3
import stat
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from bench.databases import PASSWORD
from proxy.config import ConfigError, parse_config, warnings
from proxy.config.history import History
from proxy.core.turn import Notes, Turn
from proxy.history import HistoryError, keeper, schema, sqlite
from proxy.history.batch import Batch
from proxy.history.pruning import prune
from proxy.history.records import audited
from proxy.history.sqlite import Sqlite
from proxy.telemetry.events import SessionCancelled
from tests.history.test_runs import SHELL, decided, running
from tests.store.test_disk_faults import full_disk
from tests.support.formats import CHAT
from tests.support.rig import config_for
from tests.support.servers import eventually

DAY = 86400


async def sessions_in(proxy):
    return [each["session"] for each in (await proxy.get("requests?limit=1000"))["data"]]


def batch_of(number, turns, entries=()):
    return Batch("test", number, 0, (), [*entries], [(it, Notes()) for it in turns], [])


async def test_what_was_acknowledged_survives_kill_9_and_a_reload(launch, store, a, tmp_path):
    settings = {"history": {"store": store}, "approvals": SHELL}
    proxy = await launch(**settings)
    await proxy.text(CHAT, session="early")
    assert (await proxy.admin("POST", "reload")).status == 200
    await decided(proxy, a, "rm -r build", "once")
    await proxy.act("stop")
    await proxy.process.kill()

    proxy = await launch(**settings)
    trail = [it["data"].get("action", it["type"]) for it in (await proxy.get("audit"))["data"]]
    assert trail == ["stop", "session.stopped", "decide", "approval.resolved", "reload"]
    assert "early" in await sessions_in(proxy)


async def test_by_default_it_is_a_private_file_that_a_shutdown_loses_nothing_of(launch, tmp_path):
    proxy = await launch()
    await proxy.text(CHAT)
    assert {stat.S_IMODE(it.stat().st_mode) for it in tmp_path.glob("state.history.db*")} == {0o600}
    proxy.process.child.terminate()
    assert await proxy.process.child.wait() == 0
    assert await sessions_in(await launch()) == ["s"]


async def test_two_replicas_give_one_history(launch, redis, store, a, tmp_path):
    settings = {"state": redis.url, "history": {"store": store}, "approvals": SHELL}
    (other := tmp_path / "other").mkdir()
    one, two = await asyncio.gather(launch(**settings), launch(folder=other, **settings))
    child = {"session": "child", "headers": {"x-parent-session-id": "s"}}
    await asyncio.gather(
        *(it for _ in range(20) for it in (one.text(CHAT), two.text(CHAT, **child)))
    )
    a.script(running("rm -r build"))
    asking = asyncio.create_task(two.text(CHAT, **child))
    assert await one.decide(await two.held(), "deny") == 200
    await two.process.kill()
    await asyncio.gather(asking, return_exceptions=True)

    report = await one.get("sessions/s/report")
    assert (report["children"], report["decisions"][0]["command"]) == (["child"], "rm -r build")
    assert report["requests"] == len(await sessions_in(one)) >= 40
    assert (await one.session())["children"] == ["child"]


async def test_records_go_after_their_retention_and_usage_stays(remembering):
    proxy = await remembering({"retention": "1d"})
    await proxy.text(CHAT, session="old", stream=False)
    await proxy.act("stop", "old")
    proxy.clock.now += DAY + 1
    await proxy.text(CHAT, session="new", stream=False)

    async def is_pruned():
        return await sessions_in(proxy) == ["new"]

    await eventually(is_pruned)
    assert (await proxy.get("audit"))["data"] == []
    assert [it["id"] for it in (await proxy.get("runs?since=0"))["data"]] == ["new"]
    assert (await proxy.get("usage?by=model"))["total"]["requests"] == 2


def test_a_full_file_loses_its_oldest_requests_and_spares_the_audit_trail(tmp_path):
    settings, entry = (
        History(max_size="1MiB"),
        audited(SessionCancelled("s"), 0, (), (), with_arguments=True),
    )
    with closing(Sqlite(path := tmp_path / "history.db")) as db:
        for number in range(10):
            times = range(number * 500, number * 500 + 500)
            turns = [Turn(f"{at}", "chat", at, f"s{at}", tags={"n": f"{at}"}) for at in times]
            with db.transaction(writing=True):
                batch_of(number, turns, [entry] * (number == 0)).write(db)
                while prune(db, settings, now=5000):
                    pass
        kept = [
            json.loads(it)["started_at"] for (it,) in db.run("SELECT record FROM history_requests")
        ]
        counts = [
            db.run(f"SELECT count(*) FROM history_{it}")[0][0]
            for it in ("labels", "sessions", "audit")
        ]
    assert 0.9 * settings.max_size < path.stat().st_size <= settings.max_size
    assert kept == [*range(5000 - len(kept), 5000)]
    assert counts == [5 * len(kept), len(kept), 1]


def test_a_batch_that_is_sent_twice_counts_once(store):
    with closing(keeper.connect(History(store=store).store)) as db:
        for _ in range(2):
            with db.transaction(writing=True):
                batch_of(1, [Turn("t", "chat", 60)]).write(db)
        assert db.run("SELECT requests FROM history_minutes") == [(1,)]


def newer(path):
    Sqlite(path).close()
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {schema.FORMAT + 1}")


def anothers(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE recipes (name TEXT)")


def torn(path):
    Sqlite(path).close()
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * (len(data) - 8192))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (newer, "newer backstay"),
        (anothers, "not a backstay history"),
        (torn, "is damaged"),
        (partial(Path.write_text, data="Notes."), "is damaged"),
    ],
)
async def test_a_file_that_is_not_fit_is_left_as_it_is(start, tmp_path, spoil, words):
    spoil(path := tmp_path / "history.db")
    before = path.read_bytes()
    proxy = await start(history={"store": str(path)})
    assert "today" in await proxy.text(CHAT)
    await proxy.act("stop", "another")
    assert await eventually(lambda: proxy.metric("history_dropped_total")) == 1
    response = await proxy.admin("GET", "requests")
    assert (response.status, words in await response.text()) == (503, True)
    assert [words in it["error"] for it in proxy.lines("history.failed")] == [True]
    assert path.read_bytes() == before

    path.rename(tmp_path / "moved.db")
    await proxy.logged("history.recovered")
    assert len((await proxy.get("audit"))["data"]) == 2


def test_a_file_too_large_to_check_is_not_written_once_damage_is_met(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_CHECKED_UP_TO", 0)
    Sqlite(path := tmp_path / "history.db").close()
    with closing(sqlite3.connect(path)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'history_audit'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    with closing(Sqlite(path)) as db:
        for statement in ("SELECT * FROM history_audit", "DELETE FROM history_counter"):
            with pytest.raises(HistoryError, match="damaged"), db.transaction(writing=True):
                db.run(statement)


async def test_a_newer_database_is_left_as_it_is(start, postgres):
    proxy = await start(history={"store": postgres.url})
    postgres.ask("UPDATE history_format SET format = format + 1")
    await proxy.text(CHAT)
    assert "newer backstay" in (await proxy.logged("history.failed"))[0]["error"]
    assert postgres.ask("SELECT count(*) FROM history_requests") == [(0,)]


async def test_a_full_disk_fails_no_request_and_is_counted(launch):
    proxy = await launch(state="memory", history={"store": "history.db"})
    with full_disk(proxy):
        for _ in range(3):
            assert "today" in await proxy.text(CHAT)
        await proxy.act("stop", "another")

        async def all_dropped():
            return await proxy.metric("history_dropped_total") == 3

        await eventually(all_dropped)
        assert not await proxy.metric("history_up")
    await proxy.logged("history.recovered")
    await proxy.text(CHAT, session="later")
    assert await sessions_in(proxy) == ["later"]
    assert len((await proxy.get("audit"))["data"]) == 2


async def test_a_lost_server_gets_what_memory_could_hold(start, postgres, monkeypatch):
    monkeypatch.setattr(keeper, "_QUEUED_BYTES", 20_000)
    proxy = await start(history={"store": postgres.url})
    assert await sessions_in(proxy) == []
    postgres.stop()
    for _ in range(30):
        assert "today" in await proxy.text(CHAT)
    await proxy.act("stop", "another")
    status = await proxy.get("history")
    assert not status["up"] and status["dropped"] >= 10
    assert (await proxy.session())["usd"] is None
    assert PASSWORD not in json.dumps([status, proxy.process.log])

    postgres.start()
    await proxy.logged("history.recovered")
    assert len(await sessions_in(proxy)) + await proxy.metric("history_dropped_total") == 30
    assert len((await proxy.get("audit"))["data"]) == 2


async def test_a_server_that_hangs_holds_up_no_request(start, postgres, monkeypatch):
    monkeypatch.setattr(keeper, "_WRITE_SECONDS", 1)
    proxy = await start(history={"store": postgres.url})
    with postgres.frozen():
        assert "today" in await proxy.text(CHAT)
        assert "did not answer" in (await proxy.logged("history.failed"))[0]["error"]
        assert "today" in await proxy.text(CHAT)
    await proxy.logged("history.recovered")
    assert await sessions_in(proxy) == ["s", "s"]


@pytest.mark.parametrize(
    ("history", "words"),
    [
        ({"store": "mysql://user:hunter22@db/x"}, "postgresql://"),
        ({"store": "postgresql://user:hunter22/@db/x"}, "percent-encode"),
        ({"store": "state.db"}, "state's file"),
        ({"max_size": 1000}, "1MiB"),
        ({"tool_calls": "some"}, "held"),
    ],
)
def test_a_mistake_in_the_config_is_named_with_no_password(a, history, words):
    with pytest.raises(ConfigError, match=words) as caught:
        parse_config(config_for(a, a, state="state.db", history=history))
    assert "hunter22" not in str(caught.value)


def test_check_says_that_replicas_do_not_share_a_file(a):
    [warning] = warnings(parse_config(config_for(a, a, state="redis://127.0.0.1")))
    assert "its own file" in warning
