"""What replicas have spent outlasts whatever happens to Redis."""

import asyncio

import pytest

from tests.clients.test_reservations import PRICE, answer, post
from tests.clients.test_session_budgets import PRICED, cap, is_served
from tests.support.clients import key, status, with_clients
from tests.support.formats import CHAT
from tests.support.servers import eventually

CLIENTS = with_clients(budget={"usd": 1, "per": "month"})
CLIENTS["clients"]["green"] = {"key": "key-green"}
TODAY = 1_800_000_000 // 86400


async def spent(proxy):
    return (await proxy.get("clients"))["data"][0]["budget"]["spent"]


async def keys(redis, kind):
    return await redis.ask("KEYS", f"*:{kind}:*")


async def alone_without_redis(start, redis, **settings):
    """Its share is $0.30, and an answer of 100 tokens costs $0.10."""
    config = with_clients(budget={"usd": 0.6, "per": "month"})
    config |= {"target_a": PRICE, "target_b": PRICE, "heartbeat": 0.05}
    proxy = await start(**config, **settings, state=redis.url)
    await redis.kill()
    await proxy.logged("state.failed")
    return proxy


@pytest.mark.parametrize("newcomer", [False, True])
async def test_with_redis_down_a_replica_refuses_a_spent_client_that_it_never_served(
    start, redis, newcomer
):
    one, two = [await start(**CLIENTS, state=redis.url) for _ in range(2)]
    assert await status(one) == 200
    await eventually(lambda: spent(one))
    if newcomer:
        two = await start(**CLIENTS, state=redis.url)
    await two.act("stop", "blue:any")  # It returns once this replica has caught up.
    await redis.kill()
    await two.logged("state.failed", 2)
    assert "budget_exceeded" in await two.text(CHAT, headers=key())
    assert await status(two, "green") == 200


async def test_with_redis_down_two_replicas_do_not_each_spend_what_is_left(start, a, redis):
    one, two = [await start(**CLIENTS, state=redis.url) for _ in range(2)]
    await redis.kill()
    await one.logged("state.failed", 2)
    waiting = [asyncio.create_task(it.text(CHAT, headers=key())) for it in (one, two)]
    assert [await status(it, "green") for it in (one, two)] == [200, 200]
    assert len(a.requests) == 2

    await redis.start()
    assert sorted("budget_exceeded" in it for it in await asyncio.gather(*waiting)) == [False, True]


@pytest.mark.parametrize("kind", ["budget", "session_budget"])
async def test_with_redis_down_each_replica_spends_its_share_and_no_more(start, a, redis, kind):
    price = {"price": {"request": 1}}
    budget = {"usd": 10, "per": "month"} if kind == "budget" else {"usd": 10}
    config = with_clients(**{kind: budget}) | {"target_a": price, "target_b": price}
    config["clients"]["green"] = {"key": "key-green"}
    replicas = [await start(**config, state=redis.url) for _ in range(2)]

    async def is_served(proxy):
        return "budget_exceeded" not in await proxy.text(CHAT, session="s", headers=key())

    async def views():
        return (await redis.ask("INFO", "commandstats"))["cmdstat_zcount"]["calls"]

    async def each_has_looked_again():
        return await views() > before + 4

    assert [await is_served(it) for it in replicas] == [True, True]
    before = await views()
    await eventually(each_has_looked_again)
    await redis.kill()
    await replicas[0].logged("state.failed", 2)
    assert [await is_served(it) for it in replicas * 2] == [True] * 4  # Each has a quarter of 8.
    waiting = [asyncio.create_task(is_served(it)) for it in replicas * 3]
    assert [await status(it, "green") for it in replicas] == [200, 200]
    assert len(a.requests) == 2 + 4 + 2

    await redis.start()
    assert sum(await asyncio.gather(*waiting)) == 4


async def test_a_share_is_spent_to_its_edge_and_the_next_request_is_told_why_not(start, a, redis):
    proxy = await alone_without_redis(start, redis, timeouts={"unstreamed": 0.1})
    a.script(answer(tokens=100), repeat=True)
    for _ in range(3):
        assert '"Hi"' in await (await post(proxy, max_tokens=100)).text()

    refused = await post(proxy, max_tokens=1, stream=False)
    error = (await refused.json())["error"]
    assert (refused.status, error["code"]) == (503, "store_unavailable")
    assert "Redis" in error["message"]
    assert refused.headers.get("x-should-retry") != "false"
    assert len(a.requests) == 3


async def test_a_stream_waits_for_redis_as_long_as_for_its_last_target(start, a, redis):
    proxy = await alone_without_redis(start, redis, timeouts={"response": 0.1})
    assert "store_unavailable" in await (await post(proxy, max_tokens=301)).text()
    assert not a.requests


async def test_one_that_is_too_dear_for_the_share_holds_up_no_other(start, a, redis):
    proxy = await alone_without_redis(start, redis)
    a.script(answer(tokens=100), repeat=True)
    dear = await post(proxy, max_tokens=301)
    assert '"Hi"' in await (await post(proxy, max_tokens=100)).text()
    assert len(a.requests) == 1
    await redis.start()
    assert '"Hi"' in await dear.text()


async def test_spending_is_put_back_on_a_redis_that_restarts_empty(start, redis):
    one, two = [await start(**CLIENTS, state=redis.url) for _ in range(2)]
    await status(one)
    before = await eventually(lambda: spent(one))
    await two.act("stop", "blue:any")
    await redis.kill()
    await redis.start()
    await two.logged("state.recovered", 2)
    assert await spent(two) == before
    assert "budget_exceeded" in await two.text(CHAT, headers=key())


async def test_spending_cannot_be_evicted_even_if_it_was_stored_with_an_expiry(start, redis):
    old = {
        "spent:blue": (TODAY, 5),
        f"usage:{TODAY - 1}": ("blue\nmain\na\nusd", 5),
    }
    for name, entry in old.items():
        await redis.ask("HSET", f"{{backstay}}:1:{name}", *entry)
        await redis.ask("EXPIRE", f"{{backstay}}:1:{name}", 86400)
    proxy = await start(**CLIENTS, state=redis.url)
    await status(proxy)
    await eventually(lambda: spent(proxy))

    await redis.ask("CONFIG", "SET", "maxmemory-policy", "volatile-lru", "maxmemory", 1)
    await redis.ask("CONFIG", "SET", "maxmemory", 0)
    for client in ("red", "blue"):
        assert "budget_exceeded" in await proxy.text(CHAT, headers=key(client))
    assert [row["client"] for row in (await proxy.get("usage"))["data"]] == ["blue", "red"]


async def test_old_spending_is_swept(start, redis):
    proxy = await start(**CLIENTS, state=redis.url)
    await status(proxy)
    await eventually(lambda: keys(redis, "usage"))
    proxy.clock.now += 402 * 86400
    await status(proxy)
    await proxy.act("stop", "blue:any")
    assert await keys(redis, "usage") == [b"{backstay}:1:usage:%d" % (TODAY + 402)]
    assert await redis.ask("HLEN", "{backstay}:1:spent:red") == 1


async def test_a_cap_holds_while_redis_is_down_and_is_put_back_when_it_restarts_empty(start, redis):
    price = {"price": {"request": 1}}
    one, two = [await start(target_a=price, target_b=price, state=redis.url) for _ in range(2)]

    async def is_served(proxy, session, **headers):
        return "budget_exceeded" not in await proxy.text(CHAT, session=session, headers=headers)

    async with one.admin("POST", "sessions/top/budget", json={"usd": 2}) as response:
        assert response.status == 200
    under_top = {"x-parent-session-id": "top"}
    assert await is_served(one, "child", **under_top)
    await one.session("top")
    await redis.kill()
    await one.logged("state.failed", 2)
    waiting = [asyncio.create_task(is_served(one, "new", **under_top)) for _ in range(2)]

    await redis.start()
    assert sorted(await asyncio.gather(*waiting)) == [False, True]
    assert (await one.session("top"))["budget"] == {"usd": 2, "spent": 2}
    assert not await is_served(two, "child")
    assert not await is_served(two, "new", **under_top)
    assert (await two.session("top"))["budget"]["spent"] == 2
    assert len(one.lines("budget.exceeded")) == 1


async def test_charges_that_waited_for_redis_all_reach_a_parent_linked_meanwhile(start, a, redis):
    await redis.ask("ACL", "SETUSER", "away", "on", ">secret", "~*", "&*", "+@all")
    proxy = await start(**PRICED, state=redis.url.replace("//", "//away:secret@"))
    a.script(*[answer(gate := asyncio.Event())] * 3, *[answer(tokens=100)] * 2)
    earlier = [asyncio.create_task(proxy.text(CHAT, session=it)) for it in ("left", "right", "top")]
    await a.until(lambda: len(a.requests) == 3)
    for child in ("left", "right"):
        assert await is_served(proxy, child, "top")
    await redis.ask("ACL", "SETUSER", "away", "off")
    await redis.ask("CLIENT", "KILL", "USER", "away")
    await proxy.logged("state.failed")
    gate.set()
    await asyncio.gather(*earlier)
    await redis.ask("ACL", "SETUSER", "away", "on")
    await proxy.logged("state.recovered")
    spent = [(await cap(proxy, it, 5))["spent"] for it in ("left", "right", "top")]
    assert spent == pytest.approx([0.8, 0.8, 2.3])
