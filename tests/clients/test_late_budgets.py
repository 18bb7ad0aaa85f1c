"""A budget that is first set while requests are in flight holds for them too."""

import asyncio

import pytest

from proxy.simulator import Raw
from tests.clients.test_reservations import answer, texts
from tests.clients.test_run_time import call, new_client, signed
from tests.clients.test_session_budgets import PRICED, cap, post
from tests.support.formats import CHAT
from tests.support.servers import eventually


@pytest.fixture(params=["memory", "redis"])
def state(request):
    return request.getfixturevalue("redis").url if request.param == "redis" else "memory"


@pytest.fixture(params=["session", "client"])
async def team(request, start, state):
    """Gives a way to send a request, and one to set a budget: on Redis, at another replica."""
    one = two = await start(**PRICED, require_keys=True, state=state)
    key = signed(await new_client(one))
    if state != "memory":
        two = await start(**PRICED, require_keys=True, state=state)

    async def set_budget(usd):
        if request.param == "session":
            await cap(two, "team:top", usd)
        else:
            await call(two, "PATCH", "clients/team", {"budget": {"usd": usd, "per": "day"}})
        await one.act("unpin", "team:child")  # It returns once this replica has caught up.

    return lambda: post(one, "child", "top", key), set_budget


async def test_those_in_flight_take_their_room_from_later_ones(team, a):
    send, set_budget = team
    a.script(answer(gate := asyncio.Event()), repeat=True)
    responses = [await send() for _ in range(2)]
    await a.until(lambda: len(a.requests) == 2)
    await set_budget(2)
    responses += await asyncio.gather(*(send() for _ in range(5)))
    gate.set()
    refused = sum("budget_exceeded" in text for text in await texts(responses))
    assert (len(a.requests), refused) == (3, 4)


async def test_those_in_flight_are_not_cut_short_and_give_their_room_back(team, a):
    send, set_budget = team
    a.script(answer(gate := asyncio.Event(), tokens=1), repeat=True)
    responses = [await send() for _ in range(2)]
    await a.until(lambda: len(a.requests) == 2)
    await set_budget(0.5)
    responses.append(await send())
    assert len(a.requests) == 2
    gate.set()
    assert all('"Hi"' in text for text in await texts(responses))


async def test_one_in_flight_needs_room_to_fall_back(team, a, b):
    send, set_budget = team
    a.script(Raw([gate := asyncio.Event()], then="reset"))
    response = await send()
    await a.until(lambda: a.requests)
    await set_budget(0)
    gate.set()
    assert "budget_exceeded" in await response.text()
    assert not b.requests


async def test_those_that_wait_for_their_clients_budget_go_by_a_new_cap(start, a, state):
    proxy = await start(**PRICED, require_keys=True, state=state)
    key = signed(await new_client(proxy, budget={"usd": 5, "per": "day"}))
    a.script(answer(gate := asyncio.Event()), repeat=True)
    responses = [await post(proxy, headers=key, max_tokens=5000) for _ in range(4)]
    await cap(proxy, "team:s", 1)
    gate.set()
    refused = sum("budget_exceeded" in text for text in await texts(responses))
    assert (len(a.requests), refused) == (2, 2)


async def test_a_replica_that_never_served_a_session_knows_its_cap_without_redis(start, a, redis):
    one, two = [await start(**PRICED, state=redis.url) for _ in range(2)]
    await cap(one, "s", 0)
    await two.act("stop", "any")  # It returns once this replica has caught up.
    await redis.kill()
    assert "budget_exceeded" in await two.text(CHAT, stream=False)
    assert not a.requests


async def test_one_that_waits_for_a_new_cap_holds_up_no_other_session(start, a, state):
    proxy = await start(**PRICED, require_keys=True, state=state)
    key = signed(await new_client(proxy, budget={"usd": 100, "per": "day"}))
    slow, broken = asyncio.Event(), asyncio.Event()
    a.script(answer(slow, tokens=1), Raw([broken], then="reset"), answer())
    responses = [await post(proxy, headers=key) for _ in range(2)]
    await a.until(lambda: len(a.requests) == 2)
    await cap(proxy, "team:s", 0.5)
    broken.set()
    await eventually(lambda: proxy.metric("attempts_total"))
    assert '"Hi"' in await (await post(proxy, "other", headers=key)).text()
    slow.set()
    assert all("[DONE]" in text for text in await texts(responses))


async def test_an_answer_with_no_price_is_not_lost_to_a_later_budget(start, a):
    proxy = await start(**PRICED, route={"endpoints": ["images"]})
    a.script(Raw([gate := asyncio.Event(), b'{"data": [{"url": "a"}]}']))
    url, headers = f"{proxy.url}/v1/images/generations", {"x-session-id": "s"}
    asked = asyncio.ensure_future(proxy.http.post(url, json={"model": "m"}, headers=headers))
    await a.until(lambda: a.requests)
    await cap(proxy, "s", 5)
    gate.set()
    assert await (await asked).json() == {"data": [{"url": "a"}]}
