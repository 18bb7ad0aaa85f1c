"""Redis forgets its script, fills up, evicts or restarts, or the proxy itself is paused."""

import asyncio
import time

import pytest

from proxy.core.approval import Decision, Grant
from proxy.core.ledger import Charge, Period
from proxy.core.session import Rescue
from proxy.core.turn import Turn
from proxy.core.usage import Usage
from proxy.simulator import Answer, Call, Reply
from proxy.store.redis import script
from proxy.store.redis.cache import ReplicaCache
from tests.support.formats import CHAT
from tests.support.servers import eventually

RECKLESS = Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"}, "held-call")]))
GRANT = Grant("g", Decision.SESSION, "s", None, ["r"], "t", "c", "d", 1.0, "ann")


@pytest.fixture
def state(redis):
    return redis.url


async def is_refused(proxy, session, **headers):
    return "session_stopped" in await proxy.text(CHAT, session=session, headers=headers)


async def until_up(store, up=True):
    async def check():
        return store.up == up

    await eventually(check)


async def test_a_flushed_script_is_loaded_again_unnoticed(start, a, redis):
    proxy = await start(state=redis.url, approvals={"presets": ["shell"]})
    a.script(RECKLESS)
    asking = asyncio.create_task(proxy.text(CHAT))
    approval = await proxy.held()
    await redis.ask("SCRIPT", "FLUSH")
    assert await proxy.decide(approval, "once") == 200
    assert "held-call" in await asking
    assert not proxy.lines("state.failed")


async def test_writes_count_once_and_in_order_while_the_script_comes_and_goes(opened, redis):
    async def flicker():
        for _ in range(10):
            await redis.ask("SCRIPT", "FLUSH")
            await redis.ask("SCRIPT", "LOAD", script.SOURCE)  # As another replica would.

    async with opened(sessions={"max_turns": 100_000}) as store:
        flickering, written = asyncio.create_task(flicker()), 0
        while not flickering.done():
            store.end_turn("s", Turn(str(written), "messages", 0.0))
            store.ledger.charge(Charge("red", "main", "a", Usage(), 1))
            written += 1
            await asyncio.sleep(0.001)
            assert store.up
        assert [int(it.id) for it in await store.turns("s", 100_000)] == [*range(written)]
        assert await store.ledger.spent("red", Period.DAY) == written


async def test_a_write_does_not_overtake_one_that_found_the_script_missing(opened, redis):
    async with opened() as store:
        pipeline = store._runner._pipeline
        pipeline.send((b"SCRIPT", b"FLUSH"), lambda _: None)
        store.end_turn("s", Turn("first", "messages", 0.0))
        pipeline.send((b"SCRIPT", b"LOAD", script.SOURCE.encode()), lambda _: None)
        store.end_turn("s", Turn("second", "messages", 0.0))
        assert [each.id for each in await store.turns("s", 9)] == ["first", "second"]


async def used_memory(redis):
    return (await redis.ask("INFO"))["used_memory"]


async def test_a_full_server_still_stops_takes_replicas_and_is_swept(start, opened, redis, clock):
    async with opened(sessions={"retention": 100}) as store:
        empty = await used_memory(redis)
        for number in range(200):
            store.end_turn(f"old{number}", Turn("t", "messages", 0.0, partial_text="x" * 50_000))
        await store.summary("old0")
        await redis.ask("CONFIG", "SET", "maxmemory", empty + 5_000_000)

        proxy = await start(state=redis.url)
        await proxy.logged("state.full")

        async def reports_it():
            return await proxy.metric("store_up") == 0

        await eventually(reports_it)
        await proxy.act("stop", "halted")
        assert await is_refused(proxy, "halted")
        keys = await redis.ask("DBSIZE")
        for number in range(20):
            assert not await is_refused(proxy, f"new{number}")
        await proxy.get("sessions?limit=1")
        assert await redis.ask("DBSIZE") < keys + 5

        clock.now += 101
        await store.sweep()
        await proxy.logged("state.has_room")
        await eventually(lambda: proxy.metric("store_up"))
        assert await is_refused(proxy, "halted")
        assert not proxy.lines("state.failed")


async def evict_all_that_may_be(redis):
    await redis.ask("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    await redis.ask("CONFIG", "SET", "maxmemory", 1)

    async def is_done():
        return (await redis.ask("INFO"))["db0"]["expires"] == 0

    await eventually(is_done)
    await redis.ask("CONFIG", "SET", "maxmemory", 0)


async def test_a_server_that_evicts_takes_no_stop_link_pin_grant_or_spend(opened, redis):
    async with opened(sticky={"threshold": 1}) as store:
        await store.stop("halted")
        await store.admit("s", "root", None)
        await store.record_rescue("s", "main", Rescue("b", False, None))
        await store.allow("s", GRANT)
        store.ledger.charge(Charge("red", "main", "a", Usage(), 1))
    await evict_all_that_may_be(redis)
    async with opened() as store:
        assert (await store.admit("halted", None, None)).stopped
        assert (await store.pin_state("s", "main")).pinned_to == "b"
        assert await store.grants_for("s", None) == [GRANT]
        assert await store.ledger.spent("red", Period.DAY) == 1
        await store.stop("root")
        assert (await store.admit("s", None, None)).stopped


async def test_a_server_that_may_evict_any_key_is_warned_of(start, redis):
    await redis.ask("CONFIG", "SET", "maxmemory", "1gb")
    assert not (await start(state=redis.url)).lines("state.evictable")
    await redis.ask("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    assert (await start(state=redis.url)).lines("state.evictable")


@pytest.mark.parametrize("seen_by", ["this replica", "another"])
async def test_a_child_first_seen_after_the_stop_stays_stopped_when_redis_restarts_empty(
    opened, redis, seen_by
):
    async with opened() as store:
        await store.stop("root")
        async with opened() as other:
            first = store if seen_by == "this replica" else other
            assert (await first.admit("child", "root", None)).stopped
            assert (await first.admit("grandchild", "child", None)).stopped
        await store.unpin("anything")  # It catches up, as it does each second.
        await redis.kill()
        await until_up(store, False)
        assert (await store.admit("grandchild", None, None)).stopped
        await redis.start()
        await until_up(store)
        for session in ("child", "grandchild"):
            assert (await store.admit(session, None, None)).stopped


async def test_an_older_snapshot_brings_back_no_revoked_grant(opened, redis):
    async with opened() as store:
        await store.allow("s", GRANT)
        await redis.ask("SAVE")
        async with opened() as other:
            await other.revoke(GRANT.id)
        await store.unpin("anything")
        await redis.kill()
        await until_up(store, False)
        await redis.start()
        await until_up(store)
        assert await store.summary("s")
        assert await store.grants() == []


def pause():
    time.sleep(1.3)


async def test_a_pause_of_the_proxy_before_an_action_is_sent_does_not_fail_it(opened):
    async with opened() as store:
        asyncio.get_running_loop().call_soon(pause)
        await store.stop("s")
        assert (await store.summary("s")).stop


async def test_a_reply_that_is_read_after_a_pause_does_not_set_the_clock_back(opened):
    async with opened() as store:
        syncing = asyncio.create_task(store._replica.sync())
        while not store._runner._pipeline._awaited or store._runner._pipeline._unsent:  # noqa: ASYNC110
            await asyncio.sleep(0)
        await asyncio.sleep(0)
        pause()
        await syncing
        await store.stop("s")
        assert (await store.summary("s")).stop


async def test_the_connection_outlives_an_unexpected_error_and_reports_it(
    start, redis, monkeypatch
):
    proxy, other = await start(state=redis.url), await start(state=redis.url)
    learn, errors = ReplicaCache.learn_stops, [KeyError("unforeseen")]

    def fail_once(memory, *stops):
        if errors:
            raise errors.pop()
        learn(memory, *stops)

    monkeypatch.setattr(ReplicaCache, "learn_stops", fail_once)
    await redis.ask("CLIENT", "KILL", "TYPE", "pubsub")
    (failed,) = await proxy.logged("task.failed")
    assert (failed["task"], "unforeseen" in failed["exception"]) == ("redis-link", True)
    await proxy.logged("state.recovered", 2)
    await other.act("stop", "s")
    assert await is_refused(proxy, "s")


async def test_a_pin_made_during_an_outage_holds_after_it(opened, redis):
    async with opened(sticky={"threshold": 2}) as store:
        await redis.kill()
        await until_up(store, False)
        for _ in range(2):
            await store.record_rescue("s", "main", Rescue("b", False, None))
        await redis.start()
        await until_up(store)
        assert await store.pin_counts() == {"main": 1}
