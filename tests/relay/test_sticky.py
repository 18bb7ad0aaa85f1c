import asyncio

import pytest

from proxy.sessions.identity import SESSION_HEADERS
from proxy.simulator import Reply, Simulator, Status
from tests.support.formats import CHAT, MESSAGES
from tests.support.rig import config_for, results

ONGOING = ("Fix the build", "On it.", "Go on")


async def rescue(proxy, a, *turns, api=CHAT, **options):
    a.script(Status(503))
    return (await proxy.ask(api, *turns, **options))["rescues"]


async def routing(proxy, a, *turns, api=CHAT, **options):
    a.script()
    return (await proxy.ask(api, *turns, **options))["routing"]


@pytest.mark.parametrize(("span", "count", "then"), [(900, "4", "pinned"), (901, "3", "primary")])
async def test_the_window_includes_its_ends_and_no_more(start, a, api, span, count, then):
    proxy = await start()
    for wait in (0, 300, 300):
        proxy.clock.now += wait
        await rescue(proxy, a, api=api)
    proxy.clock.now += span - 600
    assert await rescue(proxy, a, api=api) == count
    assert await routing(proxy, a, api=api) == then


async def test_twelve_racing_rescues_pin_once(start, a, api, tmp_path):
    gate = asyncio.Event()
    a.script(Reply(fault="error", gate=gate), repeat=True)
    proxy = await start(state=str(tmp_path / "state.db"))
    racing = asyncio.gather(*(proxy.ask(api) for _ in range(12)))
    await a.until(lambda: len(a.requests) == 12)
    gate.set()
    assert [said["rescues"] for said in await racing].count("4") == 1
    assert await proxy.metric("rescues_total", from_target="a", to_target="b") == 12
    assert (await proxy.metric("pins_total"), await proxy.metric("pinned_sessions")) == (1, 1)
    said = await proxy.ask(api)
    assert (said["routing"], said["rescues"]) == ("pinned", "0")


async def test_a_pin_ends_at_its_ttl(start, a):
    proxy = await start(sticky={"threshold": 1})
    await rescue(proxy, a)
    proxy.clock.now += 3599
    assert await routing(proxy, a) == "pinned"
    proxy.clock.now += 1
    assert await proxy.metric("pinned_sessions") == 0
    assert await routing(proxy, a) == "primary"
    assert proxy.lines("session.unpinned")[0]["reason"] == "ttl"


async def test_a_failing_pin_moves_on_and_the_primary_comes_last(start, a, b):
    async with Simulator("C").serving() as c:
        config = config_for(a, b)
        config["providers"]["c"] = {"base_url": c.url}
        config["routes"][0]["targets"].append({"provider": "c"})
        proxy = await start(**config, sticky={"threshold": 2})
        for failing in (a, a, b, b):
            failing.script(Status(503))
            await proxy.ask(CHAT)
        assert [line["target"] for line in proxy.lines("session.pinned")] == ["b", "c"]

        b.script(Status(503), repeat=True)
        c.script(Status(503), repeat=True)
        assert [await routing(proxy, a) for _ in range(3)] == ["rescued", "rescued", "primary"]
        assert results(await proxy.turn(5)) == [("c", "server"), ("b", "server"), ("a", "ok")]


async def test_a_request_that_the_pinned_target_refuses_is_diverted(start, a, b):
    proxy = await start(sticky={"threshold": 1})
    await rescue(proxy, a)
    b.script(Status(400))
    assert [await routing(proxy, a) for _ in range(2)] == ["diverted", "pinned"]


async def test_each_route_keeps_its_own_count(start, a):
    targets = [{"provider": "a"}, {"provider": "b"}]
    routes = [{"model": name, "targets": targets} for name in ("big", "small")]
    proxy = await start(routes=routes, sticky={"threshold": 1})
    await rescue(proxy, a, model="big")
    assert [await routing(proxy, a, model=name) for name in ("big", "small")] == [
        "pinned",
        "primary",
    ]


async def test_the_first_session_header_wins(start):
    proxy = await start()
    for index, name in enumerate(SESSION_HEADERS):
        headers = {each: each for each in SESSION_HEADERS[index:]}
        assert (await proxy.ask(CHAT, session=None, headers=headers))["session"] == name


async def test_a_session_id_has_at_most_256_bytes(start):
    proxy = await start()
    assert (await proxy.post(CHAT, session="é" * 128)).headers["x-backstay-session"] == "é" * 128
    response = await proxy.post(CHAT, session="é" * 129)
    assert (response.status, "256 bytes" in await response.text()) == (400, True)


async def test_an_inferred_session_counts_and_follows_only_once_it_has_an_answer(start, a, api):
    proxy = await start(sticky={"threshold": 1})
    options = {"api": api, "session": None}
    assert await rescue(proxy, a, ONGOING[0], **options) == "0"
    assert await rescue(proxy, a, *ONGOING, **options) == "1"
    assert await routing(proxy, a, *ONGOING, "Done.", "Thanks", **options) == "pinned"
    assert await routing(proxy, a, ONGOING[0], **options) == "primary"
    assert await routing(proxy, a, "Something else", *ONGOING[1:], **options) == "primary"
    assert await routing(proxy, a, *ONGOING, key="another caller's", **options) == "primary"


async def test_an_inferred_id_ignores_cache_hints_but_not_the_system_prompt(start):
    proxy = await start()
    hinted = [{"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}]
    plain, moved, other = [
        (await proxy.ask(MESSAGES, turn, session=None, system=system))["session"]
        for turn, system in [
            ("Hello", "x"),
            ({"role": "user", "content": hinted}, "x"),
            ("Hello", "y"),
        ]
    ]
    assert plain == moved != other


async def test_with_inference_off_there_is_no_session(start, a):
    proxy = await start(sticky={"threshold": 1}, sessions={"infer": False})
    await rescue(proxy, a, *ONGOING, session=None)
    said = await proxy.ask(CHAT, *ONGOING, session=None)
    assert (said["session"], said["routing"]) == (None, "primary")
