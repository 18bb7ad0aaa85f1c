"""What every store does."""

import math

import pytest

from proxy.core.approval import Decision, Grant
from proxy.core.failure import ProxyError
from proxy.core.session import Effects, Rescue
from proxy.core.turn import CallStatus, ToolCallRecord, Turn

RESCUE = Rescue("b", by_primary=False, pinned_to=None)


@pytest.fixture
def state(any_state):
    return any_state


async def counts(store, sessions):
    return [len((await store.pin_state(each, "main")).rescues) for each in sessions]


async def test_the_fourth_rescue_pins_and_restarts_the_count(opened):
    async with opened() as store:
        assert [await store.record_rescue("s", "main", RESCUE) for _ in range(4)] == [1, 2, 3, 4]
        pin_state = await store.pin_state("s", "main")
        assert (pin_state.pinned_to, pin_state.rescues) == ("b", ())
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
        assert (await store.pin_state("idle", "main")).pin is None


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
            clock.now += 40
            store.end_turn("s", turn(name))
            if name == "c":
                await store.unpin("s")  # Some turns are now on disk, and some are not.
        assert [each.id for each in await store.turns("s", 50)] == ["c", "d", "e"]
        clock.now += 40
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


async def test_the_window_includes_its_ends_and_a_pin_lapses(opened, clock):
    async with opened(sticky={"threshold": 3, "window": 100, "ttl": 50}) as store:
        seen = []
        for wait in (0, 101, 50, 50):
            clock.now += wait
            seen.append(await store.record_rescue("s", "main", RESCUE))
        assert seen == [1, 1, 2, 3]
        assert (await store.pin_state("s", "main")).pin.until == clock.now + 50
        clock.now += 50
        assert await store.pin_counts() == {}
        assert await store.record_rescue("s", "main", RESCUE) == 1


async def test_only_a_rescue_from_the_pinned_target_moves_or_ends_the_pin(opened):
    async with opened("abc", sticky={"threshold": 1}) as store:
        pins = []
        for rescue in (
            RESCUE,
            Rescue("c", False, None),
            Rescue("c", False, "b"),
            Rescue("a", True, "c"),
        ):
            await store.record_rescue("s", "main", rescue)
            pins.append((await store.pin_state("s", "main")).pinned_to)
        assert pins == ["b", "b", "c", None]


async def test_a_break_is_taken_once_within_a_minute_unless_a_stop_clears_it(opened, clock):
    async with opened() as store:
        for session in "xyz":
            store.note_break(session, "main", "a")
        await store.stop("y")
        assert [await store.take_break(each, "main") for each in "xxy"] == ["a", None, None]
        clock.now += 61
        assert await store.take_break("z", "main") is None


async def test_a_delivered_call_stays_open_until_it_is_answered(opened):
    calls = [ToolCallRecord(each, "bash", CallStatus.DELIVERED) for each in "12"]
    async with opened() as store:
        store.end_turn("s", Turn("t", "messages", 0.0, tool_calls=calls))
        await store.cancel("s")
        store.note_history("s", answered=["1"], repaired=[])
        assert [(it.id, it.cut) for it in (await store.admit("s", None, None)).open_calls] == [
            ("2", True)
        ]
        (only,) = await store.turns("s", 1)
        assert [each.status for each in only.tool_calls] == ["answered", "delivered"]
        store.note_history("s", answered=["2"], repaired=[])
        assert (await store.summary("s")).effects is Effects.PARTIAL


async def test_a_grant_is_its_owners_alone_and_goes_with_its_session(opened):
    own = Grant("1", Decision.SESSION, "red:s", "red", ["r"], "t", "c", "d", 1.0, "ann")
    always = Grant("2", Decision.ALWAYS, None, "red", ["r"], "t", "c", "d", 2.0, "ann")
    async with opened() as store:
        for grant in (own, always):
            await store.allow("red:s", grant)
        assert {it.id for it in await store.grants_for("red:s", "red")} == {"1", "2"}
        assert await store.grants_for("blue:s", "blue") == []
        await store.delete("red:s")
        assert [*await store.grants()] == [always]
        assert [await store.revoke("2"), await store.revoke("2")] == [always, None]


async def test_sessions_are_listed_newest_first_from_a_cursor(opened):
    async with opened() as store:
        for number in range(450):
            await store.admit(str(number), None, "red" if number % 2 else "blue")
        listed = [each async for each in store.summaries("red", math.inf)]
        assert [each.id for each in listed] == [str(it) for it in range(449, 0, -2)]
        assert (await anext(store.summaries(None, listed[1].created_at))).id == "446"


async def test_a_clients_stop_covers_any_id_and_names_who_made_it(opened):
    async with opened() as store:
        await store.stop_client("red", "ann")
        assert [await stopped(store, f"{it}:s", client=it) for it in ("red", "blue")] == [
            True,
            False,
        ]
        assert (await store.summary("red:s")).stop.by == "ann"
        await store.resume_client("red")
        assert not await stopped(store, "red:s", client="red")
