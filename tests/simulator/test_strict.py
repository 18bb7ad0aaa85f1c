"""Strict mode refuses what each vendor does."""

import aiohttp
import pytest

from tests.support.dialogue import assistant, results, tool, user
from tests.support.formats import CHAT, MESSAGES, RESPONSES
from tests.support.process import backstay


def turn(api, call_id="call12345"):
    calls = [(call_id, "weather", {})]
    return [user("Go"), *assistant(api, "", calls), *results(api, [(call_id, "Rain")])]


async def post(simulator, api, *turns, **fields):
    body = api.body(*turns, **fields)
    async with aiohttp.request("POST", simulator.url + api.path, json=body) as response:
        return response.status, await response.text()


FORGED = {"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "x"}]}
SEALED = {"type": "reasoning", "summary": [], "encrypted_content": "sealed_B_1"}
BUDGET = {"max_tokens": 2000, "thinking": {"type": "enabled", "budget_tokens": 1024}}


@pytest.mark.parametrize(
    ("vendor", "api", "turns", "fields", "words"),
    [
        ("anthropic", CHAT, [], {}, "does not serve"),
        ("anthropic", MESSAGES, [], {"seed": 1}, "Extra inputs"),
        ("anthropic", MESSAGES, [" "], {}, "non-empty"),
        ("anthropic", MESSAGES, ["Go", "It is"], {}, "prefill"),
        ("anthropic", MESSAGES, ["Go", FORGED, "More"], {}, "Invalid `signature`"),
        ("anthropic", MESSAGES, turn(MESSAGES, "a.b"), {}, "pattern"),
        ("anthropic", MESSAGES, [*turn(MESSAGES)[:2], user("More")], {}, "found without"),
        ("anthropic", MESSAGES, turn(MESSAGES) * 2, {}, "unique"),
        ("anthropic", MESSAGES, turn(MESSAGES), BUDGET, "Expected `thinking`"),
        ("openai", CHAT, turn(CHAT, "x" * 41), {}, "Tool call id"),
        ("openai", CHAT, turn(CHAT)[:2], {}, "must be followed"),
        ("openai", CHAT, [], {"tools": [tool(CHAT, "a.b")]}, "tool name"),
        ("openai", CHAT, [], {"model": "gpt-5", "max_tokens": 9}, "'max_tokens'"),
        ("openai", CHAT, [], {"model": "gpt-6", "tools": [tool(CHAT)]}, "reasoning_effort"),
        ("openai", RESPONSES, [], {"max_output_tokens": 15}, "minimum"),
        ("openai", RESPONSES, [], {"previous_response_id": "resp_B_1"}, "not found"),
        ("openai", RESPONSES, ["Go", SEALED, "More"], {}, "could not be verified"),
        ("openai", RESPONSES, turn(RESPONSES)[:2], {}, "No tool output"),
        ("openai", RESPONSES, [], {"tools": [tool(RESPONSES) | {"strict": True}]}, "must be false"),
        ("mistral", CHAT, turn(CHAT, "call_1"), {}, "Tool call id"),
        ("mistral", CHAT, [*turn(CHAT), user("More")], {}, "after role 'tool'"),
        ("gemini", CHAT, turn(CHAT), {}, "thought_signature"),
        ("deepseek", CHAT, turn(CHAT), {}, "passed back"),
    ],
)
async def test_a_vendor_refuses(a, vendor, api, turns, fields, words):
    assert (await post(a, api, *turns, **fields))[0] == 200
    a.vendor = vendor
    status, text = await post(a, api, *turns, **fields)
    assert (status, words in text) == (400, True), text


async def test_the_command_names_the_vendors_that_it_knows(tmp_path):
    result = await backstay("simulate", "--strict", "acme", folder=tmp_path)
    assert (result.code, "mistral" in result.err) == (2, True)


async def test_a_sound_tool_turn_is_answered(a, api):
    a.vendor = "anthropic" if api is MESSAGES else "openai"
    assert (await post(a, api, *turn(api), tools=[tool(api)]))[0] == 200
