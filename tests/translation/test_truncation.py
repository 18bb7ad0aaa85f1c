"""An answer from a prompt that Ollama cut is a `context` failure."""

import asyncio
import json

import pytest

from proxy.simulator import Raw
from tests.support.dialogue import tool, user
from tests.support.formats import CHAT, DONE, MESSAGES, RESPONSES, chunk, event
from tests.support.rig import FROM_B, read_until, results
from tests.translation.scripts import chat, message, messages, responses

LONG = "Every one of these words takes a token. " * 1500
CUT = "From the end of it."


def reading(api, stream, tokens, **more):
    if api is CHAT:
        usage = {"prompt_tokens": tokens, "completion_tokens": 7}
        return chat(stream, {"content": CUT}, usage=usage)
    usage = {"input_tokens": tokens, "output_tokens": 7, **more}
    if api is MESSAGES:
        return messages(stream, CUT, usage=usage)
    return responses(stream, message(CUT), usage=usage)


@pytest.fixture
def ollama(start):
    return lambda api, **more: start(provider_a={"preset": "ollama", "api": api.name}, **more)


@pytest.mark.parametrize("target", [CHAT, RESPONSES, MESSAGES], ids=lambda each: each.name)
async def test_the_next_target_answers_while_nothing_is_sent(ollama, a, api, target, stream):
    proxy = await ollama(target, route={"delivery": "whole"})
    a.script(reading(target, stream, 4096))
    assert (await proxy.ask(api, LONG, stream=stream)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "context"), ("b", "ok")]


async def test_a_stream_under_way_ends_in_the_error_with_no_call_and_no_finish(ollama, a, api):
    proxy, gate = await ollama(CHAT), asyncio.Event()
    call = {"index": 0, "id": "c", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
    usage = event({"choices": [], "usage": {"prompt_tokens": 2050, "completion_tokens": 7}})
    rest = [chunk({"tool_calls": [call]}), chunk(finish="tool_calls"), usage, DONE]
    a.script(Raw([chunk({"content": CUT}), gate, *rest]))
    async with proxy.post(api, LONG, tools=[tool(api)]) as response:
        await read_until(response, CUT)
        gate.set()
        text = await response.text()
    assert a.requests[0].json["stream_options"] == {"include_usage": True}
    assert "prompt is too long: the model read 2050 tokens" in text
    runs = {CHAT: "Oslo", RESPONSES: "function_call_arguments.done", MESSAGES: "message_delta"}
    assert (runs[api] in text, '"finish_reason": "tool_calls"' in text) == (False, False)


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "aW1n" * 50_000}}
THOUGHT = {"role": "assistant", "content": "Yes.", "reasoning": LONG}
LONG_TOOL = {"type": "function", "function": {"name": "t", "description": LONG}}


@pytest.mark.parametrize(
    ("turns", "fields", "tokens", "is_cut"),
    [
        ([LONG], {}, 13_500, False),
        ([LONG], {}, 3000, True),
        ([LONG], {}, 12, False),
        (["漢字" * 20_000], {}, 4096, True),
        (["Hi" + " " * 100_000], {}, 1100, False),
        ([user([IMAGE])], {}, 1024, False),
        (["Hi", THOUGHT, "Go on"], {}, 1100, False),
        (["Hi"], {"tools": [LONG_TOOL]}, 2050, True),
        (["Hi"], {"tools": [LONG_TOOL]}, 1500, False),
    ],
    ids=[
        "whole",
        "dropped",
        "uncached",
        "unspaced",
        "blank",
        "image",
        "reasoning",
        "tools",
        "unshown",
    ],
)
async def test_only_a_count_that_shows_a_cut_fails(ollama, a, turns, fields, tokens, is_cut):
    a.script(reading(CHAT, False, tokens))
    said = await (await ollama(CHAT)).ask(CHAT, *turns, stream=False, **fields)
    assert said.text == (FROM_B if is_cut else CUT)


async def test_cached_tokens_were_read_too(ollama, a, stream):
    a.script(reading(MESSAGES, stream, 2048, cache_read_input_tokens=11_000))
    assert (await (await ollama(MESSAGES)).ask(MESSAGES, LONG, stream=stream)).text == CUT


async def test_a_short_prompt_is_sent_as_it_came(ollama, a):
    await (await ollama(CHAT)).text(CHAT)
    assert json.loads(a.requests[0].body) == CHAT.body(stream=True)
