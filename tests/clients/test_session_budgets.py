"""A cap covers a session and its descendants together, and nothing that an agent does resets it."""

import asyncio

import pytest

from proxy.simulator import Status
from tests.clients.test_reservations import PRICE, answer, texts
from tests.support.clients import key
from tests.support.formats import CHAT
from tests.support.rig import Rig
from tests.support.servers import RedisServer

PRICED = {"target_a": PRICE, "target_b": PRICE, "heartbeat": 0.05}
FREE_FALLBACK = {"target_b": {"price": {"input": 0, "output": 0}}}


@pytest.fixture(params=["sqlite", "redis"])
async def state(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "state.db")
    else:
        async with RedisServer(tmp_path) as redis:
            yield redis.url


@pytest.fixture
def fleet(state, start, a, b):
    """One proxy twice over, or two on one Redis. Each answer costs $0.70."""
    a.script(answer(), repeat=True)
    b.script(answer(), repeat=True)

    async def start_fleet(**given):
        one = await start(**PRICED | given, state=state)
        return one, await start(**PRICED | given, state=state) if "redis:" in state else one

    return start_fleet


async def cap(proxy, session, usd, **more):
    body = {"usd": usd, **more}
    async with proxy.admin("POST", f"sessions/{session}/budget", json=body) as response:
        assert response.status == 200, await response.text()
        return (await response.json())["budget"]


def post(proxy, session="s", parent=None, headers=(), **fields):
    headers = dict(headers) | ({"x-parent-session-id": parent} if parent else {})
    return proxy.post(CHAT, session=session, headers=headers, **{"max_tokens": 700, **fields})


async def is_served(proxy, *who, **options):
    async with post(proxy, *who, **options) as response:
        text = await response.text()
    assert response.status == 200 or "budget_exceeded" in text, text
    await proxy.get("sessions")  # By then, Redis has had this replica's charge.
    return response.status == 200


def told(proxy):
    """The proxies in this process share one log."""
    lines = proxy.lines("budget.warning") + proxy.lines("budget.exceeded")
    return sorted((it["usd"], round(it["spent"], 2), it["event"]) for it in lines)


async def test_a_family_shares_a_cap_and_goes_on_once_it_is_raised(fleet):
    one, two = await fleet()
    assert await cap(one, "top", 2.5) == {"usd": 2.5, "spent": 0}
    family = [("child", "top"), ("grandchild", "child"), ("top",), ("grandchild",)]
    for at, who in enumerate(family):
        assert await is_served((one, two)[at % 2], *who)
    for who in (*family, ("new", "grandchild"), (None, "top")):
        assert not await is_served(two, *who)
    assert await is_served(one, "stranger")
    assert (await one.session("child"))["budget"] is None

    assert await cap(two, "top", 2.5) == {"usd": 2.5, "spent": pytest.approx(2.8)}
    await cap(two, "top", 4)
    assert [await is_served(one, "new") for _ in range(3)] == [True, True, False]
    assert told(one) == [
        (2.5, 2.1, "budget.warning"),
        (2.5, 2.8, "budget.exceeded"),
        (4, 3.5, "budget.warning"),
        (4, 4.2, "budget.exceeded"),
    ]


async def test_what_was_spent_before_the_cap_or_the_link_counts(fleet):
    one, two = await fleet()
    assert await is_served(one, "grandchild", "child")
    assert await is_served(two, "child", "top")
    assert await cap(one, "top", 1.4) == {"usd": 1.4, "spent": pytest.approx(1.4)}
    assert not await is_served(two, "grandchild")


async def test_what_was_in_flight_when_the_link_was_made_counts(fleet, a):
    (one, two), gate = await fleet(), asyncio.Event()
    a.script(answer(gate), answer())
    earlier = asyncio.create_task(is_served(one, "grandchild", "child"))
    await a.until(lambda: a.requests)
    assert await is_served(two, "child", "top")
    gate.set()
    assert await earlier
    assert await cap(one, "top", 5) == {"usd": 5, "spent": pytest.approx(1.4)}


async def test_the_configs_cap_is_for_the_top_and_a_clients_own_comes_first(fleet):
    clients = {
        "red": {"key": "key-red", "session_budget": {"usd": 0.5}},
        "blue": {"key": "key-blue"},
    }
    one, two = await fleet(sessions={"budget": {"usd": 1}}, clients=clients)
    for name, served in (("red", 1), ("blue", 2)):
        found = [await is_served(one, f"c{n}", "top", key(name)) for n in range(3)]
        assert found.count(True) == served
    await cap(two, "red:top", 5)
    assert await is_served(one, "c0", "top", key("red"))


async def test_of_twenty_sub_agents_at_once_three_are_served(fleet, a):
    proxies, gate = await fleet(), asyncio.Event()
    a.script(answer(gate), repeat=True)
    await cap(proxies[0], "top", 2)
    responses = await asyncio.gather(*(post(proxies[n % 2], f"c{n}", "top") for n in range(20)))
    await a.until(lambda: len(a.requests) == 3)
    other = await post(proxies[0], "stranger")
    await a.until(lambda: len(a.requests) == 4)
    gate.set()
    refused = sum("budget_exceeded" in text for text in await texts([*responses, other]))
    assert (len(a.requests), refused) == (4, 17)


async def test_requests_that_could_each_spend_the_cap_take_turns(fleet, a):
    proxies = await fleet(sessions={"budget": {"usd": 5}})
    asked = (is_served(proxies[n % 2], max_tokens=128_000) for n in range(4))
    assert all(await asyncio.gather(*asked))
    assert len(a.requests) == 4


@pytest.mark.parametrize("by_config", [False, True])
async def test_a_flood_of_sessions_resets_no_cap(fleet, by_config):
    one, two = await fleet(sessions={"max": 2, "budget": {"usd": 1} if by_config else None})
    if not by_config:
        await cap(one, "top", 1)
    for turn, served in enumerate((True, True, False)):
        assert await is_served(one, f"child{turn}", "top") is served
        for n in range(4):
            assert await is_served(two, f"other{turn}{n}")


async def test_a_resumed_session_is_under_its_new_runs_cap_alone(fleet):
    one, _ = await fleet()
    for name in ("monday", "tuesday"):
        await cap(one, name, 1)
        run = Rig(f"{one.url}/s/{name}", one.process, one.http)
        run.get = one.get
        assert [await is_served(run) for _ in range(3)] == [True, True, False]
        assert (await one.session(name))["budget"]["spent"] == pytest.approx(1.4)


async def test_a_cap_and_what_was_said_of_it_outlast_kill_9(launch, state, a):
    a.script(answer(), repeat=True)
    clients = {"red": {"key": "key-red", "budget": {"usd": 0.8, "per": "month"}}}
    first = await launch(**PRICED, state=state, clients=clients)
    await cap(first, "red:top", 0.5)
    assert await is_served(first, "child", "top", key())
    await first.logged("budget.warning", 2)
    await first.session("red:child")  # Its turns are read behind any write that has begun.
    await first.process.kill()
    second = await launch(**PRICED, state=state, clients=clients)
    assert not await is_served(second, "new", "top", key())
    assert await is_served(second, "other", None, key())
    await second.logged("budget.exceeded")
    assert told(second) == [(0.8, 1.4, "budget.exceeded")]


async def test_a_clients_events_come_once_in_each_period(fleet):
    one, two = await fleet(
        clients={"red": {"key": "key-red", "budget": {"usd": 0.8, "per": "day"}}}
    )
    for _ in range(2):
        found = [await is_served(it, headers=key()) for it in (one, two, one, two)]
        assert found == [True, True, False, False]
        one.clock.now = two.clock.now = one.clock.now + 86400
    assert told(one) == [(0.8, 0.7, "budget.warning")] * 2 + [(0.8, 1.4, "budget.exceeded")] * 2


@pytest.mark.parametrize("whose", ["client", "session"])
async def test_when_spent_free_goes_on_with_what_costs_nothing(fleet, a, b, whose):
    budget = {"usd": 0.5, "when_spent": "free"}
    own = {"budget": budget | {"per": "day"}} if whose == "client" else {"session_budget": budget}
    one, two = await fleet(**FREE_FALLBACK, clients={"red": {"key": "key-red", **own}})
    assert all([await is_served(it, headers=key()) for it in (one, two, one)])
    assert (len(a.requests), len(b.requests)) == (1, 2)

    b.script(Status(503), repeat=True)
    async with post(one, headers=key()) as response:
        assert response.status >= 500
    assert len(a.requests) == 1
    await cap(one, "red:s", 0.1, when_spent="refuse")
    assert not await is_served(two, headers=key())


async def test_with_no_free_target_a_spent_budget_refuses(start):
    proxy = await start(**PRICED, sessions={"budget": {"usd": 0, "when_spent": "free"}})
    assert not await is_served(proxy)


async def test_the_refusal_is_final_in_each_format_and_says_what_to_do(start, a, api):
    proxy = await start(**PRICED)
    await cap(proxy, "s", 0)
    async with proxy.post(api) as response:
        assert response.status == (403 if api.path.endswith("messages") else 400)
        assert response.headers["x-should-retry"] == "false"
        assert "backstay sessions budget" in await response.text()
    assert not a.requests


async def test_a_target_with_no_price_is_refused_under_a_cap(start, a):
    proxy = await start(target_a=PRICE)
    await cap(proxy, "top", 5)
    async with post(proxy, "child", "top") as response:
        assert "price_unknown" in await response.text()
    assert not a.requests


async def test_a_capped_chat_stream_is_asked_for_its_usage(start, a):
    proxy = await start(**PRICED)
    await cap(proxy, "capped", 5)
    assert await is_served(proxy, "capped")
    assert await is_served(proxy, "other")
    assert ["stream_options" in it.json for it in a.requests] == [True, False]


async def test_caps_and_their_events_are_audited(fleet, tmp_path):
    one, _ = await fleet(history={"store": str(tmp_path / "history.db")})
    await cap(one, "s", 0)
    entries = {it["type"]: it["data"] for it in (await one.get("audit?session=s"))["data"]}
    assert entries["admin.action"]["params"]["usd"] == 0
    assert entries["budget.exceeded"] == {"session": "s", "client": None, "usd": 0, "spent": 0}


@pytest.mark.parametrize("body", [{}, {"usd": -1}, {"usd": "20"}, {"usd": 1, "when_spent": "x"}])
async def test_a_bad_cap_is_refused(start, body):
    async with (await start()).admin("POST", "sessions/s/budget", json=body) as response:
        assert response.status == 400
