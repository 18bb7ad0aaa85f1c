"""Odd requests and answers, on which a translation could lose something or make something up."""

import json

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Status
from tests.support.dialogue import SCHEMA, assistant, results, tool, user
from tests.support.formats import CHAT, DONE, MESSAGES, RESPONSES, chunk, event, payloads

LONG = "Rain. " * 100


def called_with(arguments):
    call = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": arguments}
    return [user("Go"), call, *results(RESPONSES, [("c", LONG)])]


def output_schema(schema, **more):
    named = {"name": "n", "schema": schema, **more}
    return {"response_format": {"type": "json_schema", "json_schema": named}}


@pytest.mark.parametrize("reason", ["abort", "function_call_filter: MALFORMED_FUNCTION_CALL"])
async def test_a_finish_that_is_not_known_to_be_clean_is_an_error(only, a, reason):
    proxy = await only(CHAT)
    a.script(Raw([chunk({"content": "Hi"}), chunk(finish=reason), DONE]))
    text = await proxy.text(MESSAGES)
    assert (reason in text, "end_turn" in text) == (True, False)


@pytest.mark.parametrize(
    ("reason", "stop"), [("eos", "end_turn"), ("MAX_TOKENS", "max_tokens"), ("SAFETY", "refusal")]
)
async def test_other_vendors_finishes_keep_their_meaning(only, a, reason, stop):
    proxy = await only(CHAT)
    a.script(Raw([chunk({"content": "Hi"}, reason), DONE]))
    assert (await proxy.ask(MESSAGES)).stop == stop


async def test_a_response_that_was_cancelled_is_no_answer(only, a):
    proxy = await only(RESPONSES)
    output = [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}]
    a.script(Status(200, {"status": "cancelled", "output": output}))
    assert (await proxy.post(CHAT, stream=False)).status == 502


async def test_an_incomplete_event_needs_no_status(only, a):
    proxy = await only(RESPONSES)
    delta = {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"}
    a.script(Raw([event(delta), event({"type": "response.incomplete", "response": {}})]))
    assert (await proxy.ask(MESSAGES)).stop == "max_tokens"


async def test_a_whole_answer_with_no_stop_reason_keeps_its_calls(only, a):
    proxy = await only(MESSAGES)
    a.script(Status(200, {"content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}]}))
    said = await proxy.ask(CHAT, stream=False)
    assert (said.calls, said.stop) == ([("c", "f", {})], "tool_calls")


async def test_words_after_the_finish_are_in_the_final_response(only, a):
    proxy = await only(CHAT)
    a.script(Raw([chunk({"content": "Hi"}, "stop"), chunk({"content": " you"}), DONE]))
    output = payloads(await proxy.text(RESPONSES))[-1]["response"]["output"]
    assert [item["content"][0]["text"] for item in output] == ["Hi", " you"]


async def test_a_messages_client_gets_no_blank_block_that_its_vendor_would_refuse(only, a, stream):
    proxy = await only(CHAT)
    calls = [Call("weather", {})]
    a.script(Reply(Answer(["\n", "\n"], calls=calls)), Reply(Answer(["\n", " ", "Hi", " "])))
    said = await proxy.ask(MESSAGES, stream=stream)
    assert [block.type for block in said.final.content] == ["tool_use"]
    assert (await proxy.ask(MESSAGES, stream=stream)).text == "\n Hi "


async def test_numbers_in_arguments_keep_their_digits(only, a, sent):
    arguments = '{"a":0.12345678901234567890123,"b":1e999}'
    await sent(await only(MESSAGES), RESPONSES, *called_with(arguments))
    assert arguments.encode() in a.requests[0].body

    proxy = await only(CHAT)
    a.script(Reply(Answer("", calls=[Call("weather", arguments)])))
    assert arguments in await proxy.text(MESSAGES, stream=False)


async def test_half_a_pair_in_arguments_is_replaced_for_anthropic(only, sent):
    body, _ = await sent(await only(MESSAGES), RESPONSES, *called_with(r'{"a": "cut \ud83d"}'))
    assert body["messages"][1]["content"][0]["input"] == {"a": "cut ?"}


async def test_half_a_pair_in_sealed_reasoning_goes_back_beside_a_long_result(only, a, sent):
    proxy = await only(MESSAGES)
    a.vendor = None
    thinking = {"type": "thinking", "thinking": "cut \ud83d", "signature": "s"}
    use = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
    a.script(Status(200, json.dumps({"content": [thinking, use], "stop_reason": "tool_use"})))
    said = json.loads(await proxy.text(CHAT, stream=False))["choices"][0]["message"]
    body, _ = await sent(proxy, CHAT, user("Go"), said, *results(CHAT, [("c", LONG)]))
    assert body["messages"][1]["content"] == [thinking, use]
    assert body["messages"][2]["content"][0]["content"] == LONG


async def test_broken_arguments_in_a_history_are_wrapped_for_a_server_that_parses_them(only, sent):
    body, _ = await sent(await only(CHAT, preset="mistral"), RESPONSES, *called_with('{"a": '))
    arguments = body["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(arguments) == {"invalid_json": '{"a": '}


async def test_a_blank_stop_sequence_is_applied_by_the_proxy_for_anthropic(only, a, stream):
    proxy = await only(MESSAGES)
    a.script(Reply(Answer(["one\n", "two"])))
    assert (await proxy.ask(CHAT, stream=stream, stop=["\n"])).text == "one"
    assert "stop_sequences" not in a.requests[0].json


async def test_the_stop_sequences_that_the_proxy_applies_are_bounded(only, a):
    proxy, most = await only(RESPONSES), ["x" * 4091, "comes"]
    assert (await proxy.ask(CHAT, stop=most)).text == "This answer "
    refused = await proxy.post(CHAT, stop=[*most, "y"])
    assert (refused.status, len(a.requests)) == (400, 1)
    assert "over 4096 characters" in await refused.text()


async def test_where_alternatives_share_a_property_it_may_be_as_any_has_it(only, sent):
    branches = [{"properties": {"id": {"type": kind}}} for kind in ("string", "integer")]
    tools = [tool(CHAT, schema={"anyOf": branches})]
    body, _ = await sent(await only(MESSAGES), CHAT, tools=tools)
    assert body["tools"][0]["input_schema"]["properties"] == {
        "id": {"anyOf": [{"type": "string"}, {"type": "integer"}]}
    }


async def test_allowed_tools_are_told_apart_by_namespace_where_one_is_named(only, sent):
    inner = [tool(RESPONSES, name) for name in ("get", "put", "drop")]
    tools = [{"type": "namespace", "name": name, "tools": inner} for name in ("crm", "hr")]
    listed = [{"name": "get"}, {"name": "put", "namespace": "hr"}]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": listed}
    body, _ = await sent(await only(MESSAGES), RESPONSES, tools=tools, tool_choice=choice)
    assert [each["name"] for each in body["tools"]] == ["crm__get", "hr__get", "hr__put"]


@pytest.mark.parametrize(
    ("turns", "fields"), [([], {}), (["Go"], {"response_format": {"type": "json_object"}})]
)
async def test_the_system_prompt_is_input_where_instructions_would_not_count(
    only, sent, turns, fields
):
    system = {"role": "system", "content": "Answer in JSON."}
    body, _ = await sent(await only(RESPONSES), CHAT, system, *map(user, turns), **fields)
    assert (body["input"][0]["content"], "instructions" in body) == (system["content"], False)


async def test_a_model_that_cannot_be_forced_to_call_is_skipped(only, a):
    proxy = await only(MESSAGES, model="claude-opus-5-5")
    text = await proxy.text(CHAT, tools=[tool(CHAT)], tool_choice="required")
    assert ("`tool_choice`" in text, a.requests) == (True, [])


async def test_a_limit_that_is_required_and_too_large_becomes_the_largest(only, sent):
    body, dropped = await sent(await only(MESSAGES), CHAT, max_tokens=500_000)
    assert (body["max_tokens"], dropped) == (128_000, "max_tokens")


@pytest.mark.parametrize("free", [{}, {"additionalProperties": {"type": "string"}}])
async def test_an_answer_with_free_keys_is_not_closed_into_an_empty_one(only, sent, free):
    schema = {"type": "object", "properties": {"tags": {"type": "object", **free}}}
    body, dropped = await sent(await only(MESSAGES), CHAT, **output_schema(schema))
    assert ("output_config" in body, dropped) == (False, "strict")
    assert json.loads(body["system"][-1]["text"].splitlines()[-1]) == schema


async def test_words_about_an_output_schema_cross(only, sent):
    for target in (MESSAGES, RESPONSES):
        body, _ = await sent(await only(target), CHAT, **output_schema(SCHEMA, description="Terse"))
        assert "Terse" in str(body)


async def test_words_about_documents_and_tools_cross(only, sent):
    source = {"type": "text", "media_type": "text/plain", "data": "Rain"}
    document = {"type": "document", "source": source, "title": "Diary", "context": "Outdated"}
    tools = [tool(MESSAGES) | {"input_examples": [{"city": "Bergen"}]}]
    proxy = await only(CHAT)
    body, _ = await sent(proxy, MESSAGES, user([document]), tools=tools)
    assert all(word in str(body) for word in ("Rain", "Diary", "Outdated", "Bergen"))

    inner = [tool(RESPONSES, name) for name in ("add", "find")]
    namespace = {"type": "namespace", "name": "crm", "description": "Ask first", "tools": inner}
    body, _ = await sent(proxy, RESPONSES, tools=[namespace])
    assert str(body).count("Ask first") == 1


async def test_a_forced_tool_is_the_one_in_its_namespace(only, sent):
    tools = [{"type": "namespace", "name": name, "tools": [tool(RESPONSES)]} for name in "ab"]
    choice = {"type": "function", "name": "weather", "namespace": "b"}
    body, _ = await sent(await only(CHAT), RESPONSES, tools=tools, tool_choice=choice)
    assert body["tool_choice"]["function"]["name"] == "b__weather"


async def test_a_reference_with_no_type_keeps_a_request_at_its_provider(start, a, b):
    proxy = await start()
    a.script(Status(503))
    response = await proxy.post(RESPONSES, {"id": "msg_1"}, user("Go"))
    assert (response.status, b.requests) == (503, [])


async def test_a_beta_header_is_named_only_where_it_is_dropped(only, sent):
    headers = {"anthropic-beta": "some-beta"}
    assert (await sent(await only(CHAT), MESSAGES, headers=headers))[1] == "anthropic-beta"
    assert (await sent(await only(MESSAGES), MESSAGES, headers=headers))[1] == ""


async def test_thinking_that_cannot_be_turned_off_is_named(only, sent):
    history = [user("Go"), *assistant(MESSAGES, "Hi", []), user("More")]
    _, dropped = await sent(await only(CHAT), MESSAGES, *history, thinking={"type": "disabled"})
    assert dropped == "thinking"


async def test_a_budget_from_the_config_is_off_in_a_tool_turn_that_another_began(only, sent):
    thinking = {"type": "enabled", "budget_tokens": 2000}
    proxy = await only(MESSAGES, params={"thinking": thinking})
    assert (await sent(proxy, RESPONSES))[0]["thinking"] == thinking
    body, dropped = await sent(proxy, RESPONSES, *called_with("{}"))
    assert ("thinking" in body, dropped) == (False, "thinking")


async def test_an_answer_is_not_passed_on_without_its_image(only, a):
    proxy = await only(CHAT)
    message = {"content": "Here:", "images": [{"image_url": {"url": "data:image/png;base64,aW1n"}}]}
    a.script(Status(200, {"choices": [{"message": message, "finish_reason": "stop"}]}))
    assert (await proxy.post(MESSAGES, stream=False)).status == 502
