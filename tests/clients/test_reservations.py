"""A budget is passed by at most one request, and holds nobody up for nothing."""

import asyncio
import json
from itertools import count

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Silence, Status
from tests.support.clients import key
from tests.support.formats import CHAT
from tests.support.rig import config_for, real_process, results
from tests.support.servers import RedisServer, eventually

PRICE = {"price": {"input": 0, "output": 1000}}
"""So that 700 tokens cost $0.70."""
NUMBERS = count()


def settings(usd=2, **more):
    client = {"budget": {"usd": usd, "per": "month"}} if usd else {}
    clients = {"red": {"key": "key-red", **client, "limits": more.pop("limits", {})}}
    return {"clients": clients, "target_a": PRICE, "target_b": PRICE, "heartbeat": 0.05, **more}


def answer(*gates, tokens=700, finish="stop", content="Hi"):
    choice = {"index": 0, "delta": {"content": content}, "finish_reason": finish}
    chunk = {"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": tokens}}
    end = b"data: [DONE]\n\n" if finish else b""
    return Raw([*gates, f"data: {json.dumps(chunk)}\n\n".encode() + end])


def post(proxy, session=None, **fields):
    """Awaiting it gives the reply at its first heartbeat, whether it runs or waits."""
    session = session or f"s{next(NUMBERS)}"
    return proxy.post(CHAT, session=session, headers=key(), **{"max_tokens": 700, **fields})


async def in_flight(proxies, number, **fields):
    return await asyncio.gather(*(post(proxies[n % len(proxies)], **fields) for n in range(number)))


async def texts(responses):
    return await asyncio.gather(*(each.text() for each in responses))


async def spent(proxy):
    return (await proxy.get("clients"))["data"][0]["budget"]["spent"]


@pytest.fixture(params=["memory", "redis"])
async def fleet(request, start):
    """One proxy on its own, or two on one Redis."""

    async def alone(**given):
        return [await start(**settings(**given))]

    async def shared(**given):
        return [await start(**settings(**given), state=redis.url) for _ in range(2)]

    if request.param == "memory":
        yield alone
    else:
        async with RedisServer(request.getfixturevalue("tmp_path")) as redis:
            yield shared


@pytest.fixture
def gate():
    return asyncio.Event()


@pytest.mark.parametrize(
    "fields",
    [{}, {"max_tokens": None}, {"max_tokens": 5000}, {"max_tokens": 100, "n": 7}],
    ids=["exact", "no limit", "loose limit", "choices"],
)
async def test_of_forty_at_once_three_are_served(fleet, a, gate, fields):
    proxies = await fleet()
    a.script(answer(gate), repeat=True)
    responses = await in_flight(proxies, 40, **fields)
    gate.set()
    refused = sum("budget_exceeded" in text for text in await texts(responses))
    assert (len(a.requests), refused) == (3, 37)
    assert await spent(proxies[0]) == pytest.approx(2.1)


async def test_none_is_refused_while_money_may_be_left(fleet, a, gate):
    proxies = await fleet()
    a.script(answer(gate, tokens=10), repeat=True)
    responses = await in_flight(proxies, 12)
    await a.until(lambda: len(a.requests) >= 3)
    assert len(a.requests) == 3
    gate.set()
    assert all('"Hi"' in text for text in await texts(responses))


async def test_far_from_its_limit_all_run_at_once(fleet, a, gate):
    proxies = await fleet(usd=29, retry={"attempts": 3}, route={"hedge_after": 60})
    a.script(answer(gate), repeat=True)
    responses = await in_flight(proxies, 40)
    await a.until(lambda: len(a.requests) == 40)
    gate.set()
    assert all('"Hi"' in text for text in await texts(responses))


async def test_a_token_limit_is_passed_by_one_request_too(fleet, a, gate):
    proxies = await fleet(usd=None, limits={"tokens_per_minute": 2000})
    a.script(answer(gate), repeat=True)
    responses = await in_flight(proxies, 10)
    gate.set()
    refused = sum("rate_limit_exceeded" in text for text in await texts(responses))
    assert (len(a.requests), refused) == (3, 7)


async def test_room_is_kept_for_the_dearest_target(fleet, a, b, gate):
    proxies = await fleet(target_a={"price": {"input": 0, "output": 0}}, breaker=None)
    a.script(Status(503), repeat=True)
    b.script(answer(gate), repeat=True)
    responses = await in_flight(proxies, 10)
    gate.set()
    await texts(responses)
    assert len(b.requests) == 3


async def test_an_attempt_after_one_that_was_charged_needs_room_too(fleet, a, b, gate):
    proxies = await fleet(route={"delivery": "whole"}, breaker=None)
    a.script(answer(gate, finish=None), repeat=True)
    b.script(answer(), repeat=True)
    responses = await in_flight(proxies, 10)
    gate.set()
    await texts(responses)
    assert b.requests
    assert await spent(proxies[0]) < 2 + 1.4


async def test_what_a_request_has_cost_never_bars_its_own_fallback(fleet, a):
    proxy, *_ = await fleet(usd=0.5, route={"delivery": "whole"})
    a.script(answer(finish=None))
    await (await post(proxy)).text()
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "ok")]


async def test_a_hedge_with_no_room_leaves_the_slow_target_to_answer(start, a, b, gate):
    proxy = await start(**settings(usd=1, route={"hedge_after": 0.5}))
    a.script(answer(gate), repeat=True)
    b.script(Silence(), repeat=True)
    responses = await in_flight([proxy], 2)
    await b.until(lambda: b.requests)
    for _ in range(3):
        await (await post(proxy)).content.readany()  # Each is a heartbeat later.
    assert len(b.requests) == 1
    gate.set()
    assert all('"Hi"' in text for text in await texts(responses))


@pytest.mark.parametrize("ending", ["failure", "cancel", "stop", "hang-up"])
async def test_every_ending_frees_the_room(launch, a, b, gate, ending):
    proxy = await launch(**settings(usd=0.5))
    a.script(Raw([gate], then="reset"))
    b.script(Status(500))
    first = await post(proxy, "first")
    await a.until(lambda: a.requests)
    second = await post(proxy)
    assert len(a.requests) == 1
    if ending == "failure":
        gate.set()
    elif ending == "hang-up":
        first.close()
    else:
        await proxy.act(ending, "red:first")
    assert "[DONE]" in await second.text()
    assert len(a.requests) == 2


async def test_a_call_that_waits_for_a_person_keeps_no_room(start, a):
    proxy = await start(**settings(usd=0.5, approvals={"presets": ["shell"]}))
    a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf x"})])))
    async with post(proxy):
        await proxy.held()
        assert "[DONE]" in await (await post(proxy)).text()


async def test_one_that_waits_notices_a_stop_a_departed_client_and_a_drain(launch, a, gate):
    proxy = await launch(**settings(usd=0.5))
    a.script(answer(gate))
    running = await post(proxy)
    stopped, leaving, *drained = [await post(proxy, name) for name in ("x", "y", "z", "w")]
    await proxy.act("stop", "red:x")
    assert "session_stopped" in await stopped.text()
    leaving.close()
    assert (await proxy.turn(2))["cancelled_by"] == "client"
    proxy.process.child.terminate()
    assert all("shutting_down" in text for text in await texts(drained))
    gate.set()
    assert '"Hi"' in await running.text()
    assert len(a.requests) == 1


async def test_a_killed_replicas_room_comes_back(start, a, b, redis, tmp_path):
    given = settings(usd=0.5, state=redis.url)
    survivor = await start(**given)
    a.script(Silence())
    async with real_process(a, b, tmp_path) as launch:
        doomed = await launch(**given)
        async with post(doomed):
            await a.until(lambda: a.requests)
            waiting = await post(survivor)
            assert len(a.requests) == 1
            await doomed.process.kill()
            assert "[DONE]" in await waiting.text()


async def test_a_busy_replica_does_not_starve_another(start, a, redis, gate):
    busy, other = [await start(**settings(usd=0.5, state=redis.url)) for _ in range(2)]
    a.script(answer(gate, tokens=1), repeat=True)
    responses = [await post(busy), *await in_flight([busy], 10)]

    async def in_line(replicas):
        return await redis.ask("ZCARD", "{backstay}:1:line:red") == replicas

    await eventually(lambda: in_line(1))
    responses.append(await post(other, user="other"))
    await eventually(lambda: in_line(2))
    gate.set()
    await texts(responses)
    assert [it.json.get("user") for it in a.requests].index("other") == 2


async def test_with_room_to_spare_a_replica_does_not_wait_its_turn(start, a, redis, gate):
    proxy = await start(**settings(usd=2, state=redis.url))
    a.script(answer(tokens=1), *[answer(gate, tokens=1)] * 3)
    await (await post(proxy)).text()
    await spent(proxy)
    (spenders,) = await redis.ask("KEYS", "*spenders")
    prefix = spenders.decode().removesuffix("spenders")
    await redis.ask("SET", f"{prefix}in-line:red:other", 1)
    await redis.ask("ZADD", f"{prefix}line:red", 0, "other")
    responses = await in_flight([proxy], 3)
    await a.until(lambda: len(a.requests) >= 3)
    assert len(a.requests) == 3  # The last of the room is the other replica's.
    gate.set()
    assert all('"Hi"' in text for text in await texts(responses))


async def test_a_large_request_is_not_starved_by_small_ones(fleet, a, gate):
    proxy, *_ = await fleet(usd=0.5)
    a.script(answer(gate, tokens=1), repeat=True)
    responses = [await post(proxy), await post(proxy, max_tokens=100_000, user="large")]
    responses += await in_flight([proxy], 10, max_tokens=1)
    gate.set()
    await texts(responses)
    assert a.requests[1].json["user"] == "large"


async def test_a_known_model_reserves_only_its_longest_answer(start, a, gate):
    routes = [{"model": "*", "targets": [{"provider": "a"}]}]
    proxy = await start(**settings(usd=5), routes=routes, provider_a={"preset": "openai"})
    a.script(answer(gate), repeat=True)
    responses = await in_flight([proxy], 20, model="gpt-4o", max_tokens=None)
    await a.until(lambda: len(a.requests) == 20)
    gate.set()
    await texts(responses)


@pytest.mark.parametrize(
    ("shared", "before", "after", "served"),
    [(False, 0.5, 2, 3), (False, 2, 0.5, 1), (True, 0.5, None, 6)],
    ids=["raised", "lowered", "lifted, on redis"],
)
async def test_those_that_wait_go_by_a_reloads_budget(
    launch, a, b, redis, tmp_path, gate, shared, before, after, served
):
    state = redis.url if shared else "state.db"
    proxy = await launch(**settings(before, state=state))
    a.script(answer(gate), repeat=True)
    responses = await in_flight([proxy], 6, max_tokens=5000)
    config = config_for(a, b, **settings(after, state=state))
    (tmp_path / "backstay.yaml").write_text(json.dumps(config))
    assert (await proxy.admin("POST", "reload")).status == 200
    gate.set()
    assert sum('"Hi"' in text for text in await texts(responses)) == served
