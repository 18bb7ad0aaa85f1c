"""Limits, budgets and usage, as clients and operators meet them."""

import asyncio
import hashlib
import json

import pytest

from proxy.simulator import Answer, Call, Reply, Silence, Status
from tests.support.clients import PRICE, key, status, with_clients
from tests.support.formats import CHAT
from tests.support.process import backstay
from tests.support.rig import FROM_A, TOKEN, read_until

BUDGET = {"usd": 1, "per": "day"}


async def usage(proxy, query=""):
    return (await proxy.get(f"usage?{query}"))["data"]


async def test_over_a_rate_limit_a_client_is_told_when_to_come_back(start, a):
    proxy = await start(**with_clients(limits={"tokens_per_minute": 1}))
    assert await status(proxy) == 200
    proxy.clock.now += 15
    async with proxy.post(CHAT, headers=key()) as response:
        assert (response.status, response.headers["retry-after"]) == (429, "45")
    assert await status(proxy, "blue") == 200
    proxy.clock.now += 45
    assert await status(proxy) == 200


async def test_a_client_that_hangs_up_frees_its_place(start, a):
    proxy = await start(**with_clients(limits={"concurrent": 1}))
    a.script(Reply(fault="hang", after=1))
    async with proxy.post(CHAT, headers=key()):
        assert [await status(proxy), await status(proxy, "blue")] == [429, 200]
    await proxy.turn(3)
    assert await status(proxy) == 200


async def test_a_spent_budget_is_refused_for_good_until_it_resets(start, api):
    proxy = await start(**with_clients(budget=BUDGET))
    assert (await proxy.ask(api, key="key-red")).text == FROM_A
    async with proxy.post(api, headers=key()) as response:
        assert "budget_exceeded" in await response.text()
        assert response.headers["x-should-retry"] == "false"
    red, blue = (await proxy.get("clients"))["data"]
    (row,) = await usage(proxy)
    assert red["budget"]["spent"] == row["usd"] == row["input"] + row["output"] > 1
    assert blue == {**red, "name": "blue", "budget": {**red["budget"], "spent": 0}}
    for name in ("cost_usd_total", "budget_spent_usd"):
        assert await proxy.metric(name, client="red") == row["usd"]
    assert await proxy.metric("budget_usd", client="red") == 1
    proxy.clock.now = red["budget"]["resets_at"]
    assert await status(proxy) == 200


@pytest.mark.parametrize("asked", [True, False])
async def test_a_chat_client_sees_usage_only_if_it_asked(start, a, asked):
    proxy = await start(**with_clients(budget=BUDGET))
    text = await proxy.text(CHAT, headers=key(), stream_options={"include_usage": asked})
    assert a.requests[0].json["stream_options"] == {"include_usage": True}
    assert ("prompt_tokens" in text, text.endswith("[DONE]\n\n")) == (asked, True)
    assert (await usage(proxy))[0]["output"] == (await proxy.turn())["usage"]["output"]


async def test_usage_is_estimated_where_a_target_may_not_be_asked(start, a):
    proxy = await start(**with_clients(budget=BUDGET), provider_a={"preset": "mistral"})
    await proxy.text(CHAT, "word " * 700, headers=key())
    assert "stream_options" not in a.requests[0].json
    (row,) = await usage(proxy)
    assert (row["input"] // 100, row["output"]) == (10, 9)


async def test_cancelled_broken_and_hedged_attempts_are_charged_and_refused_ones_not(
    start, a, b, api
):
    targets = [{"provider": each, **PRICE} for each in "ab"]
    routes = [
        {"model": "m", "targets": targets},
        {"model": "h", "targets": targets, "hedge_after": 0.05},
    ]
    proxy = await start(**with_clients(), routes=routes)
    long = Answer("word " * 100)
    a.script(
        Reply(long, fault="hang", after=100),
        Reply(long, fault="close", after=100),
        Silence(),
        Status(500),
    )
    async with proxy.post(api, headers=key()) as response:
        await read_until(response, "word")
    await proxy.turn()
    await proxy.text(api, session="broken", headers=key())
    b.script(Reply(gate=(both_asked := asyncio.Event())))
    hedged = asyncio.create_task(proxy.text(api, session="hedged", headers=key(), model="h"))
    await a.until(lambda: len(a.requests) == 3)
    both_asked.set()
    await hedged
    await proxy.text(api, session="refused", headers=key())
    await proxy.turn(4)
    rows = await usage(proxy)
    charged = {(row["route"], row["target"]): row["requests"] for row in rows if row["usd"]}
    assert charged == {("h", "a"): 1, ("h", "b"): 1, ("m", "a"): 2, ("m", "b"): 1}
    assert rows[2]["output"] > 100


async def test_under_a_budget_no_model_is_free_for_want_of_a_price(start, a):
    routes = [{"model": "*", "targets": [{"provider": "a"}]}]
    clients = with_clients(budget=BUDGET)["clients"]
    proxy = await start(clients=clients, routes=routes, provider_a={"preset": "openai"})
    assert "price_unknown" in await proxy.text(CHAT, headers=key(), model="unheard-of")
    assert await status(proxy, model="gpt-5") == 200
    assert 0 < (await usage(proxy))[0]["usd"] < 0.01


async def test_usage_is_filtered_paged_and_shown_in_a_terminal(start, tmp_path):
    proxy = await start(**with_clients())
    for client in ("red", "blue", "red"):
        await status(proxy, client)
        proxy.clock.now += 86400
    first = await proxy.get("usage?limit=2")
    assert first["data"] + await usage(proxy, f"cursor={first['next']}") == await usage(proxy)
    assert [it["day"] for it in await usage(proxy, "client=red&since=2027-01-16")] == ["2027-01-17"]
    for bad in ("since=yesterday", "cursor=x", "cursor=%FF"):
        assert (await proxy.admin("GET", f"usage?{bad}")).status == 400

    command = ("usage", "--url", proxy.url, "--client", "blue")
    env = {"BACKSTAY_ADMIN_TOKEN": TOKEN}
    lines = (await backstay(*command, folder=tmp_path, env=env)).out.splitlines()
    assert [line.split()[0] for line in lines] == ["DAY", "2027-01-16", "Total:"]
    as_json = await backstay(*command, "--json", folder=tmp_path, env=env)
    assert json.loads(as_json.out)["data"] == await usage(proxy, "client=blue")


async def test_keygen_prints_a_key_and_its_digest(tmp_path):
    _, new, _, digest = (await backstay("keygen", folder=tmp_path)).out.split()
    assert (len(new), hashlib.sha256(new.encode()).hexdigest()) == (46, digest)


@pytest.mark.parametrize("shared", [False, True], ids=["memory", "redis"])
async def test_a_client_shares_no_session_stop_or_grant_with_another(start, a, redis, shared):
    settings = {"state": redis.url if shared else "memory", "heartbeat": 0.05}
    proxy = await start(**with_clients(), approvals={"presets": ["shell"]}, **settings)
    a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf x"}, "held-call")])), repeat=True)
    async with proxy.post(CHAT, headers=key()) as response:
        await proxy.decide(await proxy.held(), "always")
        assert "held-call" in await response.text()
    await proxy.act("stop", "red:s")
    headers = {**key("blue"), "x-parent-session-id": "red:s"}
    async with proxy.post(CHAT, session="red:s", headers=headers) as response:
        approval = await proxy.held(2)
        assert approval["session"] == "blue:red:s"
        await proxy.decide(approval, "deny")
        assert "held-call" not in await response.text()
    for path in ("sessions", "grants", "usage", "clients"):
        assert (await proxy.admin("GET", path, headers=key("blue"))).status == 401
