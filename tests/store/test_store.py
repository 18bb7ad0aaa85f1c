"""What every store does."""

import pytest

from proxy.model.session import Rescue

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
            assert (await store.standing("busy", "main")).pin
        await store.sweep()
        assert await store.pin_counts() == {"main": 1}
        assert (await store.standing("idle", "main")).pin is None
