"""Disabled providers, and providers' limits, on each store."""

import asyncio

import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT
from tests.support.rig import FROM_B, read_until, results

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(params=["local", "redis"])
def state(request, redis):
    return redis.url if request.param == "redis" else "memory"


async def switch(proxy, provider, action, status=200):
    async with proxy.admin("POST", f"providers/{provider}/{action}") as response:
        assert response.status == status
        return await response.json()


async def refusal(proxy):
    async with proxy.post(CHAT) as response:
        code = (await response.json())["error"]["code"]
        return response.status, code, response.headers.get("retry-after")


async def test_a_disabled_provider_finishes_its_streams_and_is_no_rescue_or_outage(start, a, state):
    proxy, gate = await start(state=state), asyncio.Event()
    a.script(Reply(after=1, gate=gate))
    async with proxy.post(CHAT) as response:
        await read_until(response, "This")
        answer = await switch(proxy, "a", "disable")
        assert (answer["in_flight"], answer["stranded_routes"]) == (1, [])
        gate.set()
        assert "today" in await response.text()
    said = await proxy.ask(CHAT)
    assert (said.text, said["routing"], said["rescues"]) == (FROM_B, "diverted", "0")
    assert (await proxy.get("status"))["health"]["headline"]["text"] == "a is disabled"

    assert (await switch(proxy, "b", "disable"))["stranded_routes"] == ["main"]
    assert await refusal(proxy) == (503, "provider_disabled", "30")
    assert (await proxy.metric("route_up"), await proxy.metric("provider_disabled")) == (1, 2)
    await switch(proxy, "a", "enable")
    assert (await proxy.ask(CHAT))["routing"] == "primary"
    await switch(proxy, "nobody", "disable", 404)
    assert [(it["action"], it["id"]) for it in proxy.lines("admin.action")][2] == (
        "enable_provider",
        "a",
    )


async def test_no_kind_of_request_reaches_a_disabled_provider(start, a, b):
    proxy = await start(route={"endpoints": ["moderations"]})
    await switch(proxy, "a", "disable")
    for path, body in {
        "messages/count_tokens": {"messages": HELLO},
        "embeddings": {"input": "Hello"},
        "moderations": {"input": "Hello"},
    }.items():
        async with proxy.http.post(f"{proxy.url}/v1/{path}", json={"model": "m", **body}) as reply:
            assert (reply.status, reply.headers["x-backstay-target"]) == (200, "b")
    async with proxy.http.get(f"{proxy.url}/v1/models") as reply:
        assert reply.status == 200
    b.script(Status(500))
    assert (await refusal(proxy))[0] == 500
    assert not a.requests + a.listings


async def test_a_pinned_session_leaves_a_disabled_provider_and_returns(start, a):
    proxy = await start(sticky={"threshold": 1}, breaker=None)
    a.script(Status(500), Status(500))
    assert [(await proxy.ask(CHAT))["target"] for _ in range(2)] == ["b", "b"]
    await switch(proxy, "b", "disable")
    a.script(Reply())
    await proxy.text(CHAT)
    assert [target for target, _ in results(await proxy.turn(3))] == ["a"]
    await switch(proxy, "b", "enable")
    assert (await proxy.ask(CHAT))["routing"] == "pinned"


@pytest.mark.parametrize(
    ("settings", "disabled", "fault", "tried"),
    [
        ({"retry": {"attempts": 3, "backoff": 0.01}}, "a", {"after": 0, "fault": "reset"}, "ab"),
        ({}, "b", {"after": 0, "fault": "reset"}, "a"),
        ({"target_b": {"continuation": "prompt"}}, "b", {"after": 1, "fault": "reset"}, "a"),
    ],
    ids=["retry", "fallback", "continuation"],
)
async def test_a_request_under_way_starts_no_attempt_at_it(
    start, a, settings, disabled, fault, tried
):
    proxy, gate = await start(**settings), asyncio.Event()
    a.script(Reply(gate=gate, **fault))
    asking = asyncio.create_task(proxy.text(CHAT))
    await a.until(lambda: a.requests)
    await switch(proxy, disabled, "disable")
    gate.set()
    await asking
    assert "".join(target for target, _ in results(await proxy.turn(1))) == tried


async def test_it_is_no_last_resort_for_a_request_that_had_passed_it_over(start, a, b):
    proxy, gate = await start(breaker={"failures": 1}), asyncio.Event()
    a.script(Status(503))
    await proxy.ask(CHAT)
    b.script(Reply(gate=gate, after=0, fault="reset"))
    asking = asyncio.create_task(proxy.text(CHAT))
    await b.until(lambda: len(b.requests) == 2)
    await switch(proxy, "a", "disable")
    gate.set()
    await asking
    assert [target for target, _ in results(await proxy.turn(2))] == ["b"]


async def test_a_hedge_passes_it_by(start, a, b):
    third = {"provider": "a", "name": "third", "model": "other"}
    targets = [{"provider": "a", "name": "first"}, {"provider": "b"}, third]
    proxy = await start(route={"hedge_after": 0.01, "targets": targets})
    await switch(proxy, "b", "disable")
    a.script(Reply(fault="hang"))
    assert (await proxy.ask(CHAT))["target"] == "third"
    assert not b.requests


async def test_a_follow_up_leaves_a_provider_that_was_disabled_meanwhile(start, a):
    proxy = await start(approvals={"presets": ["shell"], "after_deny": "continue"})
    a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"})])))
    asking = asyncio.create_task(proxy.text(CHAT))
    approval = await proxy.held()
    await switch(proxy, "a", "disable")
    await proxy.decide(approval, "deny")
    await asking
    turn = await proxy.turn(1)
    assert (results(turn), turn["routing"]) == ([("a", "ok"), ("b", "ok")], "diverted")


async def test_past_its_limits_requests_are_diverted_and_then_told_when_to_return(start, state):
    one_a_minute = {"limits": {"tokens_per_minute": 1}}
    two_a_minute = {"limits": {"requests_per_minute": 2}}
    proxy = await start(state=state, provider_a=two_a_minute, provider_b=one_a_minute)
    routings = []
    for _ in range(3):
        routings.append((await proxy.ask(CHAT))["routing"])
        await proxy.turn(len(routings))
        proxy.clock.now += 10
    assert routings == ["primary", "primary", "diverted"]
    assert await refusal(proxy) == (429, "rate_limit_exceeded", "30")
    assert [it["health"] for it in (await proxy.get("targets"))["data"]] == ["up", "up"]
    proxy.clock.now += 30
    assert [(await proxy.ask(CHAT))["routing"], await refusal(proxy)] == [
        "primary",
        (429, "rate_limit_exceeded", "10"),
    ]


async def test_a_prompt_counts_while_in_flight_and_not_once_it_is_refused(start, a, state):
    proxy = await start(state=state, provider_a={"limits": {"tokens_per_minute": 5}})
    a.script(Status(500), Reply(after=1, gate=(gate := asyncio.Event())))
    assert (await proxy.ask(CHAT))["routing"] == "rescued"
    async with proxy.post(CHAT) as response:
        assert response.headers["x-backstay-target"] == "a"
        assert (await proxy.ask(CHAT))["routing"] == "diverted"
        gate.set()


async def test_a_retry_counts_against_the_limit(start, a):
    limited = {"limits": {"requests_per_minute": 2}}
    proxy = await start(provider_a=limited, retry={"attempts": 5, "backoff": 0.01})
    a.script(Status(500), repeat=True)
    assert (await proxy.ask(CHAT))["routing"] == "rescued"
    assert len(a.requests) == 2
