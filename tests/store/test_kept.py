"""Every store keeps responses' items alike."""

import pytest

from proxy.core import kept
from proxy.core.kept import Kept

ROOM = 1000
CHAIN = {"one": Kept(b"1"), "two": Kept('"é"'.encode(), "one"), "end": Kept(b"", "two")}


@pytest.fixture
async def store(opened, any_state):
    async with opened(state=str(any_state)) as store:
        yield store


async def test_an_entry_comes_with_those_before_it_as_far_as_there_is_room(store):
    await store.keep(None, {**CHAIN, "other": Kept(b"2")}, 60)
    assert await store.kept(["end", "one", "unknown"], ROOM) == CHAIN
    assert [*await store.kept(["end"], 4)] == ["end", "two"]


async def test_only_what_is_renewed_in_time_stays(store, clock):
    await store.keep(None, CHAIN, 60)
    clock.now += 50
    assert await store.renew(["one", "unknown"], 60) == ["unknown"]
    clock.now += 50
    assert await store.renew(["two"], 60) == ["two"]
    assert [*await store.kept([*CHAIN], ROOM)] == ["one"]
    await store.sweep()
    clock.now -= 100  # It is gone, and not just hidden.
    assert [*await store.kept([*CHAIN], ROOM)] == ["one"]


async def test_what_has_gone_unused_for_longest_makes_room(store, monkeypatch):
    monkeypatch.setattr(kept, "MOST_BYTES", 3 * Kept(b"1").size)
    for key in "aabc":
        await store.keep(None, {key: Kept(b"1")}, 600)
    await store.renew(["a"], 600)
    await store.keep(None, {"d": Kept(b"1")}, 60)
    assert [*await store.kept([*"abcd"], ROOM)] == [*"acd"]


async def test_a_sign_on_makes_room_only_for_another(store, monkeypatch):
    monkeypatch.setattr(kept, "MOST_BYTES", 2 * Kept(b"1").size)
    first, *later = (kept.SIGN_ON + it for it in "123")
    for keys, left in [((first, *"abc"), [first, "c"]), (later, later)]:
        for key in keys:
            await store.keep(None, {key: Kept(b"1")}, 600)
        assert [*await store.kept([first, *later, *"abc"], ROOM)] == left


async def test_a_deleted_session_keeps_nothing_not_even_afterwards(store):
    for session in "st":
        await store.admit(session, None, None)
        await store.keep(session, {session: Kept(b"1")}, 60)
    await store.delete("s")
    await store.keep("s", {"late": Kept(b"1")}, 60)
    assert [*await store.kept(["s", "t", "late"], ROOM)] == ["t"]


async def test_a_file_has_renewals_and_deletions(opened, clock):
    async with opened() as store:
        await store.admit("s", None, None)
        await store.keep(None, CHAIN, 60)
        for _ in range(2):
            await store.keep("s", {"deleted": Kept(b"1")}, 600)
        await store.renew(["one", "two"], 600)
        await store.delete("s")
    clock.now += 100
    async with opened() as store:
        assert [*await store.kept([*CHAIN, "deleted"], ROOM)] == ["one", "two"]
