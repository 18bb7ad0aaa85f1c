"""Which attempts reached their provider, and what they were sent without."""

import asyncio
import json

import pytest

from proxy.simulator import Reply, Status
from tests.support.clients import key, with_clients
from tests.support.formats import CHAT, MESSAGES
from tests.support.hops import Tarpit, listening
from tests.support.rig import FROM_B, results


async def charged(proxy):
    return [row["target"] for row in (await proxy.get("usage"))["data"]]


async def test_a_client_that_leaves_while_the_proxy_connects_pays_nothing(launch):
    async with (tarpit := Tarpit()).serving() as url:
        proxy = await launch(provider_a={"base_url": url}, **with_clients())
        request = asyncio.create_task(proxy.text(CHAT, headers=key()))
        await tarpit.reached.wait()
        request.cancel()
        turn = await proxy.turn()
    assert await charged(proxy) == []
    assert (results(turn), turn["attempts"][0]["sent"]) == ([("a", "cancelled")], False)


async def test_a_hedges_loser_that_never_connected_is_not_charged(start, stream):
    async with Tarpit().serving() as url:
        route = {"hedge_after": 0.05}
        proxy = await start(provider_a={"base_url": url}, route=route, **with_clients())
        assert (await proxy.ask(CHAT, key="key-red", stream=stream)).text == FROM_B
        await proxy.turn()
    assert await charged(proxy) == ["b"]


async def test_a_hedges_loser_that_had_only_part_of_the_request_is_not_charged(start):
    async with listening(lambda *_: asyncio.Event().wait()) as url:
        route = {"hedge_after": 0.05}
        proxy = await start(provider_a={"base_url": url}, route=route, **with_clients())
        assert FROM_B in await proxy.text(CHAT, "x" * 2**24, headers=key(), stream=False)
        await proxy.turn()
    assert await charged(proxy) == ["b"]


async def test_a_hedges_loser_that_had_the_request_is_charged(start, a):
    a.script(Reply(fault="hang"))
    proxy = await start(route={"hedge_after": 0.1}, **with_clients())
    await proxy.ask(CHAT, key="key-red")
    await proxy.turn()
    assert await charged(proxy) == ["a", "b"]


@pytest.mark.parametrize(("attempts", "then"), [(1, "b"), (2, "a")])
async def test_a_pooled_connection_that_dies_later_is_an_attempt(start, a, b, attempts, then):
    a.script(Reply(), Reply(gate=asyncio.Event()))
    proxy = await start(retry={"attempts": attempts, "backoff": 0})
    await proxy.ask(CHAT, stream=False)
    answer = asyncio.create_task(proxy.ask(CHAT, stream=False))
    await a.until(lambda: len(a.requests) == 2)
    await asyncio.sleep(0.7)  # The provider is at work.
    a.hang_up()
    assert (await answer)["attempts"] == "2"
    assert a.requests[1].reused
    assert results(await proxy.turn(2)) == [("a", "connection"), (then, "ok")]
    assert len(a.requests + b.requests) == 3


async def test_the_log_and_the_turn_say_what_was_dropped(start, a, stream):
    a.script(Status(503))
    proxy = await start(provider_b={"api": "responses"})
    said = await proxy.ask(MESSAGES, stream=stream, extra_body={"top_k": 5})
    assert said["dropped"] == "top_k"
    assert (await proxy.turn())["dropped"] == ["top_k"]
    await proxy.ask(MESSAGES, stream=stream, extra_body={"top_k": 5})
    await proxy.turn(2)
    assert sorted(turn["dropped"] for turn in (await proxy.session())["turns"]) == [[], ["top_k"]]


async def test_a_failed_request_says_what_its_last_target_went_without(start, a, b):
    a.script(Status(503))
    b.script(Status(400))
    proxy = await start(provider_b={"api": "responses"})
    await proxy.text(MESSAGES, top_k=5)
    assert (await proxy.turn())["dropped"] == ["top_k"]


async def test_a_clients_own_names_stay_text_and_stay_few(start):
    proxy = await start(provider_a={"api": "responses"})
    await proxy.text(MESSAGES, **{f"\x1b[{number}{'x' * 500}": 1 for number in range(200)})
    dropped = (await proxy.turn())["dropped"]
    assert dropped
    assert all(map(str.isprintable, dropped))
    assert len(json.dumps(dropped)) < 6000
