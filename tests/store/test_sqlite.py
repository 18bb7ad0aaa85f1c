import asyncio
import sqlite3
from contextlib import closing

import psutil
import pytest

from proxy.core.approval import Grant
from proxy.core.ledger import Charge, Period
from proxy.core.session import Rescue
from proxy.core.turn import Turn
from proxy.core.usage import Usage
from proxy.store import StoreError
from proxy.store.local.batch import Batch
from proxy.store.local.schema import MIGRATIONS
from proxy.store.local.sqlite import SqliteJournal
from proxy.store.records import EndedTurn

RESCUE = Rescue("b", by_primary=False, pinned_to=None)


def execute(path, sql):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(sql).fetchall()


async def test_counts_and_pins_outlive_the_process(opened, state):
    async with opened() as store:
        for session in ["pinned"] * 4 + ["é'; --"]:
            await store.record_rescue(session, "main", RESCUE)
    async with opened() as store:
        assert (await store.pin_state("pinned", "main")).pinned_to == "b"
        assert await store.record_rescue("é'; --", "main", RESCUE) == 2
    assert execute(state, "PRAGMA user_version") == [(len(MIGRATIONS),)]
    assert state.stat().st_mode & 0o077 == 0


async def test_a_pin_ends_for_good_when_its_target_leaves_the_config(opened):
    async with opened(sticky={"threshold": 1}) as store:
        await store.record_rescue("s", "main", RESCUE)
    for targets in ("ac", "ab"):
        async with opened(targets) as store:
            assert (await store.pin_state("s", "main")).pin is None


async def test_a_forgotten_session_leaves_the_file(opened, state):
    async with opened(sessions={"max": 1}) as store:
        for session in "xy":
            await store.record_rescue(session, "main", RESCUE)
    assert execute(state, "SELECT id FROM sessions") == [("y",)]


DAMAGE = {
    "text": (lambda path: path.write_text("notes " * 500), "damaged"),
    "one byte": (lambda path: path.write_text("x"), "damaged"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
    "a bad record": (lambda path: execute(path, "UPDATE sessions SET record = '{'"), "damaged"),
    "another program's": (
        lambda path: execute(path, "PRAGMA application_id = 7"),
        "not a backstay",
    ),
    "newer": (lambda path: execute(path, "PRAGMA user_version = 99"), "newer backstay"),
}


@pytest.mark.parametrize("case", DAMAGE)
async def test_a_file_that_is_not_fit_is_refused_and_left_as_it_is(opened, state, case):
    damage, words = DAMAGE[case]
    async with opened() as store:
        await store.record_rescue("s", "main", RESCUE)
    damage(state)
    before = state.read_bytes()
    with pytest.raises(StoreError, match=words):
        async with opened():
            pass
    assert (state.read_bytes(), list(state.parent.iterdir())) == (before, [state])


async def test_a_failing_disk_costs_no_rescue_and_loses_nothing(opened, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    async with opened(sticky={"threshold": 1}) as store:
        with monkeypatch.context() as patch:
            patch.setattr("proxy.store.local.batch.Batch.prepare", lambda _: full)
            assert await store.record_rescue("s", "main", RESCUE) == 1
            with pytest.raises(StoreError, match="disk is full"):
                await store.stop("s")
            assert not store.up
        await store.resume("s")
        assert store.up
    async with opened() as store:
        assert (await store.pin_state("s", "main")).pinned_to == "b"


VERSION_1 = """
    PRAGMA application_id = 1651209076;
    PRAGMA user_version = 1;
    CREATE TABLE sessions (id TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    INSERT INTO sessions VALUES
        ('counted', '{"seen_at":1800000000.0,
            "routes":{"main":{"rescues":[1800000000.0],"pin":null}}}'),
        ('pinned', '{"seen_at":1800000000.0,"routes":{"main":{"rescues":[],
            "pin":{"target":"b","since":1800000000.0,"until":null}}}}');
"""


VERSION_2 = f"""{VERSION_1}
    PRAGMA user_version = 2;
    CREATE TABLE turns (
        session TEXT NOT NULL, number INTEGER NOT NULL, at REAL NOT NULL, turn BLOB NOT NULL,
        UNIQUE (session, number)
    );
    CREATE TABLE client_stops (client TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
"""


VERSION_3 = f"""{VERSION_2}
    PRAGMA user_version = 3;
    CREATE TABLE grants (id TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
"""


@pytest.mark.parametrize("script", [VERSION_1, VERSION_2, VERSION_3], ids=["1", "2", "3"])
async def test_a_file_of_an_older_version_opens_whole(opened, state, script):
    state.parent.mkdir()
    with closing(sqlite3.connect(state)) as db:
        db.executescript(script)
    async with opened() as store:
        store.end_turn("pinned", Turn("t", "messages", 0.0))
        store.ledger.charge(Charge("red", "main", "a", Usage(1, 2), 0.5))
        await store.stop_client("red")
        await store.allow(
            None, grant := Grant("g", "always", None, "red", [], "t", "c", "d", 0, "x")
        )
    async with opened() as store:
        assert await store.record_rescue("counted", "main", RESCUE) == 2
        assert (await store.pin_state("pinned", "main")).pinned_to == "b"
        assert [turn.id for turn in await store.turns("pinned", 5)] == ["t"]
        assert await store.ledger.spent("red", Period.DAY) == 0.5
        assert await store.stopped_clients() == ["red"]
        assert await store.grants_for(None, "red") == [grant]
        assert len({each.created_at async for each in store.summaries(None, 2e9)}) == 2


async def test_those_who_wait_for_a_write_share_the_next_one(opened, monkeypatch):
    """With a write each, a stop would queue behind every rescue that came before it."""
    writes, prepare = [], Batch.prepare
    monkeypatch.setattr(Batch, "prepare", lambda batch: writes.append(batch) or prepare(batch))
    async with opened() as store:
        await asyncio.gather(*(store.stop(f"s{number}") for number in range(50)))
        assert len(writes) <= 2  # The other is the periodic one.


async def test_a_large_batch_needs_no_temporary_file(state):
    """SQLite would keep one open in /var/tmp, which a read-only container cannot write to."""
    journal = SqliteJournal(state, max_turns=50)
    await journal.open()
    idle = psutil.Process().num_fds()
    for number in range(1, 6):
        for each in range(1000):
            journal.add_turn(EndedTurn(f"s{each * 7919 % 1000}", number, 0, Turn("x" * 200, "", 0)))
        for each in range(0, 1000 if number == 4 else 0, 2):
            journal.forget(f"s{each}")
        await journal.flush()
    busy = psutil.Process().num_fds()
    await journal.close()
    assert busy <= idle
