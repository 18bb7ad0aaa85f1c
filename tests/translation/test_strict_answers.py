"""A strict schema holds, though the target cannot enforce it."""

import asyncio
import json

import pytest

from proxy.simulator import Answer, Call, Reply
from tests.support.dialogue import tool
from tests.support.formats import CHAT, MESSAGES, RESPONSES, SDK_ERRORS
from tests.support.rig import read_until, results
from tests.translation.scripts import message, responses


def holding(rule, **more):
    closed = {"required": ["n"], "additionalProperties": False}
    return {"type": "object", "properties": {"n": rule}, **closed, **more}


UP_TO_5 = holding({"type": "integer", "maximum": 5})


def output(api, schema, strict=True):
    if api is MESSAGES:
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    named = {"name": "n", "schema": schema, "strict": strict}
    if api is CHAT:
        return {"response_format": {"type": "json_schema", "json_schema": named}}
    return {"text": {"format": {"type": "json_schema", **named}}}


def strict_tool(api, schema, strict=True):
    offered = tool(api, schema=schema)
    offered.get("function", offered)["strict"] = strict
    return {"tools": [offered]}


def calling(arguments):
    return Reply(Answer("", calls=[Call("weather", arguments)]))


@pytest.mark.parametrize("client", [CHAT, RESPONSES], ids=lambda each: each.name)
@pytest.mark.parametrize("miss", ['{"n": 99}', '{"n": ', "It is 99."])
async def test_an_output_that_misses_its_schema_falls_back(start, a, b, client, miss, stream):
    proxy = await start(provider_a={"api": "messages"})
    a.script(Reply(Answer(miss)))
    b.script(Reply(Answer('{"n": 3}')))
    assert (await proxy.ask(client, stream=stream, **output(client, UP_TO_5))).text == '{"n": 3}'
    turn = await proxy.turn()
    assert results(turn) == [("a", "malformed"), ("b", "ok")]
    assert "99" not in turn["attempts"][0]["error"]


async def test_a_target_that_should_enforce_it_streams_and_is_checked_at_the_end(only, a):
    proxy, fields = await only(CHAT), output(MESSAGES, UP_TO_5)
    a.script(Reply(Answer(['{"n":', " 99}"]), after=1, gate=(gate := asyncio.Event())))
    async with proxy.post(MESSAGES, **fields) as response:
        await read_until(response, "text_delta")
        gate.set()
        rest = await response.text()
    assert ("breaks `maximum`" in rest, "end_turn" in rest) == (True, False)


async def test_a_call_that_misses_its_schema_falls_back(start, a, b, pair, stream):
    client, target = pair
    proxy = await start(provider_a={"api": target.name}, provider_b={"api": target.name})
    a.script(calling({"n": 99}))
    b.script(calling({"n": 3}))
    said = await proxy.ask(client, stream=stream, **strict_tool(client, UP_TO_5))
    assert [call[2] for call in said.calls] == [{"n": 3}]
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "ok")]


async def test_only_a_strict_schema_is_checked(only, a):
    proxy = await only(MESSAGES)
    a.script(Reply(Answer('{"n": 99}')), calling({"n": 99}))
    assert (await proxy.ask(CHAT, stream=False, **output(CHAT, UP_TO_5, False))).text
    assert (await proxy.ask(CHAT, stream=False, **strict_tool(CHAT, UP_TO_5, False))).calls


@pytest.mark.parametrize(
    ("answer", "stop"),
    [
        (Answer('{"n": ', at_limit=True), "length"),
        (Answer("I will look.", calls=[Call("weather", {})]), "tool_calls"),
    ],
)
async def test_text_that_is_no_final_answer_is_not_checked(only, a, answer, stop):
    a.script(Reply(answer))
    text = await (await only(MESSAGES)).text(CHAT, **output(CHAT, UP_TO_5))
    assert f'"finish_reason":"{stop}"' in text


async def test_commentary_before_the_output_is_not_checked(only, a, stream):
    a.script(responses(stream, message("I use {braces}."), message('{"n": 3}')))
    said = await (await only(RESPONSES)).ask(MESSAGES, stream=stream, **output(MESSAGES, UP_TO_5))
    assert said.final.content[-1].text == '{"n": 3}'


async def test_a_fence_is_taken_off_an_output_that_was_not_enforced(only, a, stream):
    a.script(Reply(Answer('```json\n{"n": 3}\n```\n')))
    said = await (await only(MESSAGES)).ask(CHAT, stream=stream, **output(CHAT, UP_TO_5))
    assert said.text == '{"n": 3}'


async def passes(proxy, a, schema, value):
    a.script(calling({"n": value}))
    try:
        await proxy.ask(CHAT, stream=False, **strict_tool(CHAT, schema))
    except SDK_ERRORS as error:
        assert "in its strict schema" in str(error)
        return False
    return True


RULES = [
    ({"minLength": 2}, "ab", "a"),
    ({"maxItems": 1}, [1], [1, 2]),
    ({"pattern": r"^[\u00e0-\u00ff]+$"}, "é", "e"),
    ({"pattern": "^(a+)+$"}, "aa", "a" * 100 + "!"),
    ({"multipleOf": 0.01}, 0.07, 0.075),
    ({"uniqueItems": True}, [1, True, {"a": 1}], [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]),
    ({"format": "date-time"}, "2030-01-02T03:04:05Z", "tomorrow"),
    ({"oneOf": [{"type": "integer"}, {"minimum": 2}]}, 1, 3),
    ({"items": [{"type": "string"}]}, ["a", 1], [1]),
    ({"type": "string", "nullable": True}, None, 1),
    (
        {"patternProperties": {"^x": {"const": 1}}, "additionalProperties": False},
        {"x": 1},
        {"y": 1},
    ),
    ({"patternProperties": {"^x": {"const": 1}}}, {"y": 2}, {"x": 2}),
    (
        {"anyOf": [{"pattern": "^(a+)+$", "type": "string"}, {"$ref": "#"}]},
        {"n": "a"},
        {"n": "a" * 99 + "!"},
    ),
]


@pytest.mark.parametrize(("rule", "good", "bad"), RULES, ids=[json.dumps(it[0]) for it in RULES])
async def test_each_kind_of_rule_is_checked(only, a, rule, good, bad):
    proxy = await only(MESSAGES)
    schema = holding(rule, **{"$schema": "http://json-schema.org/draft-07/schema#"})
    assert [await passes(proxy, a, schema, each) for each in (good, bad)] == [True, False]


DOUBLING = {str(at): {"allOf": [{"$ref": f"#/$defs/{at + 1}"}] * 2} for at in range(40)}


@pytest.mark.parametrize(
    "schema",
    [
        holding({"pattern": "^(?=b)"}),
        holding({"$ref": "#/properties/n"}),
        holding({"$ref": "#/nowhere"}),
        holding({"minLength": "two"}),
        holding({"$ref": "#/$defs/0"}, **{"$defs": DOUBLING | {"40": {}}}),
    ],
    ids=["look-ahead", "loop", "dangling", "wrong", "exponential"],
)
async def test_what_cannot_be_checked_passes_and_is_told(only, a, schema):
    proxy = await only(MESSAGES)
    assert await passes(proxy, a, schema, "a")
    assert "answer.schema_check" in (await proxy.turn())["dropped"]


async def test_a_remote_reference_is_not_fetched_and_the_rest_is_checked(only, a, b):
    proxy, schema = await only(MESSAGES), holding({"$ref": f"{b.url}/v1/models", "maximum": 5})
    assert [await passes(proxy, a, schema, each) for each in (3, 99)] == [True, False]
    assert not b.requests
