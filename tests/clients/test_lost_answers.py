"""A provider bills for its work, whether or not an answer came of it."""

import asyncio
import json

import pytest

from proxy.simulator import Drop, Raw, Reply, Silence, Status
from tests.support.clients import key, with_clients
from tests.support.formats import CHAT, MESSAGES
from tests.support.hops import Tarpit
from tests.support.rig import results

IMPATIENT = {"timeouts": {"first_token": 0.2, "unstreamed": 0.2}}
DONE = b"data: [DONE]\n\n"


async def charged(proxy):
    await proxy.turn()
    return {row["target"]: row for row in (await proxy.get("usage"))["data"]}


async def test_an_attempt_that_timed_out_is_charged_its_prompt(start, a, api, stream):
    proxy = await start(**with_clients(), timeouts={"first_token" if stream else "unstreamed": 0.2})
    a.script(Status(400), Silence())
    # This is free and in no hurry. It leaves a connection, so the next is sent with no wait.
    await proxy.text(api, stream=not stream, headers=key())
    await proxy.text(api, "word " * 700, stream=stream, headers=key())
    assert results(await proxy.turn(2)) == [("a", "timeout"), ("b", "ok")]
    assert 1000 < (await charged(proxy))["a"]["usd"] < 1100


async def test_one_that_timed_out_unsent_is_free(start):
    async with Tarpit().serving() as url:
        proxy = await start(**with_clients(), **IMPATIENT, provider_a={"base_url": url})
        await proxy.text(CHAT, headers=key())
        assert [*await charged(proxy)] == ["b"]


@pytest.mark.parametrize("then", ["reset", "end"])
async def test_one_that_broke_while_the_model_was_at_work_is_charged(start, a, then):
    proxy = await start(**with_clients())
    a.script(Raw([gate := asyncio.Event()], then=then))
    answer = asyncio.create_task(proxy.text(CHAT, headers=key()))
    await a.until(lambda: a.requests)
    asyncio.get_running_loop().call_later(0.55, gate.set)  # Any delay only makes it longer.
    await answer
    assert [*await charged(proxy)] == ["a", "b"]


@pytest.mark.parametrize(
    ("step", "at_work_after"), [(Drop(), 60), (Status(504), 0), (Reply(fault="error"), 0)]
)
async def test_one_that_was_dropped_at_once_or_refused_is_free(
    start, a, monkeypatch, step, at_work_after
):
    monkeypatch.setattr("proxy.clients.meter._AT_WORK_SECONDS", at_work_after)
    proxy = await start(**with_clients())
    a.script(step)
    await proxy.text(CHAT, headers=key())
    assert [*await charged(proxy)] == ["b"]


@pytest.mark.parametrize("text", [None, "Hi"], ids=["held", "begun"])
async def test_a_stream_that_cannot_be_translated_is_charged_as_reported(start, a, text):
    def event(delta, finish=None, **more):
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more}
        return f"data: {json.dumps(chunk)}\n\n".encode()

    proxy = await start(**with_clients(), provider_a={"api": "chat"})
    call = {"index": 0, "id": "call_1", "function": {"name": "f", "arguments": "[1]"}}
    broken = event({"tool_calls": [call]}, "tool_calls")
    usage = event({}, usage={"prompt_tokens": 50, "completion_tokens": 9000})
    a.script(Raw([event({"content": text}), broken, gate := asyncio.Event(), usage, DONE]))
    answer = asyncio.create_task(proxy.text(MESSAGES, headers=key()))
    await a.until(lambda: a.requests)
    asyncio.get_running_loop().call_later(0.1, gate.set)
    await answer
    assert results(await proxy.turn())[0] == ("a", "malformed")
    assert (await charged(proxy))["a"]["usd"] == 9050
