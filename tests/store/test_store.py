"""What every store does."""

import math

import pytest

from proxy.model.failure import ProxyError
from proxy.model.session import Rescue
from proxy.model.turn import Turn

RESCUE = Rescue("b", by_primary=False, pinned_to=None)


@pytest.fixture(params=["memory", "sqlite"])
def state(request, state):
    return "memory" if request.param == "memory" else state


async def counts(store, sessions):
    return [len((await store.standing(each, "main")).rescues) for each in sessions]


async def test_the_fourth_rescue_pins_and_restarts_the_count(opened):
    async with opened() as store:
        assert [await store.record_rescue("s", "main", RESCUE) for _ in range(4)] == [1, 2, 3, 4]
        standing = await store.standing("s", "main")
        assert (standing.pinned_to, standing.rescues) == ("b", ())
        assert await store.pin_counts() == {"main": 1}


async def test_past_the_maximum_the_session_seen_longest_ago_goes(opened):
    async with opened(sessions={"max": 2}) as store:
        for session in "xyxz":
            await store.record_rescue(session, "main", RESCUE)
        assert await counts(store, "xyz") == [2, 0, 1]


async def test_an_idle_session_is_forgotten_and_a_busy_one_is_kept(opened, clock):
    rules = {"sticky": {"threshold": 1, "ttl": "never"}, "sessions": {"retention": 100}}
    async with opened(**rules) as store:
        for session in ("idle", "busy"):
            await store.record_rescue(session, "main", RESCUE)
        for _ in range(2):
            clock.now += 60
            await store.admit("busy", None, None)
        await store.sweep()
        assert await store.pin_counts() == {"main": 1}
        assert (await store.standing("idle", "main")).pin is None


async def stopped(store, session, parent=None, client=None):
    return (await store.admit(session, parent, client)).stopped


def turn(name):
    return Turn(name, "messages", 0.0)


async def test_a_stop_and_the_family_under_it_outlast_both_bounds(opened, clock):
    async with opened(sessions={"max": 2, "retention": 100}) as store:
        await store.admit("child", "root", None)
        await store.stop("root")
        for session in "wxyz":
            assert not await stopped(store, session)
        clock.now += 1000
        await store.sweep()
        assert await store.summary("z") is None
        assert await stopped(store, "grandchild", parent="child")
        await store.resume("root")
        clock.now += 1000
        await store.sweep()
        assert [each async for each in store.summaries(None, math.inf)] == []


async def test_a_cycle_of_parents_is_ignored(opened):
    async with opened() as store:
        for child, parent in ("xx", "xy", "yz", "zx"):
            assert not await stopped(store, child, parent)
        await store.stop("y")
        assert [await stopped(store, each) for each in "xyz"] == [True, True, False]


async def test_deleting_the_middle_of_a_family_frees_nobody_below_it(opened):
    async with opened() as store:
        for child, parent in ("yx", "zy"):
            await stopped(store, child, parent)
        await store.stop("x")
        await store.delete("y")
        assert await stopped(store, "z", "y")


async def test_a_family_has_at_most_256_generations(opened):
    async with opened() as store:
        for number in range(256):
            await stopped(store, str(number + 1), str(number))
        with pytest.raises(ProxyError, match="256 generations"):
            await stopped(store, "257", "256")


async def test_a_child_cannot_leave_a_stop_by_naming_another_parent(opened):
    async with opened() as store:
        await store.stop("root")
        assert [await stopped(store, "child", it) for it in ("root", "other", None)] == [True] * 3


async def test_only_the_last_turns_are_kept_and_old_ones_are_swept(opened, clock):
    async with opened(sessions={"max_turns": 3, "retention": 100}) as store:
        for name in "abcde":
            store.end_turn("s", turn(name))
            clock.now += 40
            if name == "c":
                await store.unpin("s")  # Some turns are now on disk, and some are not.
        assert [each.id for each in await store.turns("s", 50)] == ["c", "d", "e"]
        await store.unpin("s")
        await store.sweep()
        assert [each.id for each in await store.turns("s", 50)] == ["d", "e"]


async def test_a_session_that_comes_back_after_a_delete_starts_clean(opened):
    async with opened() as store:
        for name in "ab":
            store.end_turn("s", turn(name))
        await store.stop("s")
        await store.delete("s")
        store.end_turn("s", turn("c"))
        assert [each.id for each in await store.turns("s", 50)] == ["c"]
        assert not await stopped(store, "s")
