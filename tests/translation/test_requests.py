"""What a request becomes on its way to another format, and what stops it from going."""

import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.dialogue import SCHEMA, assistant, results, tool, user
from tests.support.formats import CHAT, MESSAGES, RESPONSES, payloads

PNG, PDF = "data:image/png;base64,aW1n", "data:application/pdf;base64,cGRm"
CLOSED = SCHEMA | {"additionalProperties": False}


def inline(url):
    kind, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "base64", "media_type": kind, "data": data}


MEDIA = {
    "chat": [
        {"type": "image_url", "image_url": {"url": PNG}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF}},
    ],
    "responses": [
        {"type": "input_image", "image_url": PNG, "detail": "auto"},
        {"type": "input_file", "filename": "a.pdf", "file_data": PDF},
    ],
    "messages": [
        {"type": "image", "source": inline(PNG)},
        {"type": "document", "source": inline(PDF), "title": "a.pdf"},
    ],
}
NAMED_SCHEMA = {"name": "answer", "schema": CLOSED, "strict": True}
SETTINGS = {
    "chat": {
        "max_completion_tokens": 77,
        "reasoning_effort": "high",
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "parallel_tool_calls": False,
        "response_format": {"type": "json_schema", "json_schema": NAMED_SCHEMA},
    },
    "responses": {
        "max_output_tokens": 77,
        "reasoning": {"effort": "high"},
        "tool_choice": {"type": "function", "name": "weather"},
        "parallel_tool_calls": False,
        "text": {"format": {"type": "json_schema", **NAMED_SCHEMA}},
    },
    "messages": {
        "max_tokens": 77,
        "tool_choice": {"type": "tool", "name": "weather", "disable_parallel_tool_use": True},
        "output_config": {"effort": "high", "format": {"type": "json_schema", "schema": CLOSED}},
    },
}


async def test_settings_cross(only, sent, pair):
    client, target = pair
    body, dropped = await sent(
        await only(target), client, tools=[tool(client)], **SETTINGS[client.name]
    )
    assert {name: body[name] for name in SETTINGS[target.name]} == SETTINGS[target.name]
    assert dropped == ""


async def test_images_and_documents_cross(only, sent, pair):
    client, target = pair
    body, _ = await sent(await only(target), client, user(MEDIA[client.name]))
    content = body[target.history][0]["content"]
    if (client, target) == (RESPONSES, CHAT):
        assert content[0]["image_url"].pop("detail") == "auto"
    assert content == MEDIA[target.name]


async def test_a_failed_result_with_an_image_reaches_chat(only, sent):
    result = [{"type": "text", "text": "Blank."}, MEDIA["messages"][0]]
    [answer] = results(MESSAGES, [("c", result)])
    answer["content"][0]["is_error"] = True
    history = [user("Look"), *assistant(MESSAGES, "", [("c", "shot", {})]), answer]
    body, _ = await sent(await only(CHAT), MESSAGES, *history)
    *_, told, shown = body["messages"]
    assert told["content"].startswith("The tool call failed.\n\nBlank.")
    assert shown == user([MEDIA["chat"][0]])


async def test_what_claude_code_sends_reaches_a_strict_chat_vendor(only, sent):
    hint = {"cache_control": {"type": "ephemeral"}}
    system = ["x-anthropic-billing-header: cc_version=1", "Be brief."]
    body, dropped = await sent(
        await only(CHAT, preset="mistral"),
        MESSAGES,
        user("Go"),
        {"role": "system", "content": "It is Friday."},
        system=[{"type": "text", "text": text, **hint} for text in system],
        tools=[tool(MESSAGES), {"type": "web_search_20250305", "name": "web_search"}],
        max_tokens=128000,
        thinking={"type": "adaptive"},
        context_management={"edits": []},
        headers={"anthropic-beta": "some-beta"},
    )
    assert body["messages"] == [
        {"role": "system", "content": "Be brief."},
        user("Go\n\n<system-reminder>\nIt is Friday.\n</system-reminder>"),
    ]
    assert dropped == (
        "anthropic-beta, cache_control, context_management, max_tokens, web_search_20250305"
    )


async def test_a_targets_cap_and_params_apply_in_its_own_format(only, sent):
    proxy = await only(CHAT, max_output_tokens=50, params={"seed": 7, "temperature": None})
    body, _ = await sent(proxy, MESSAGES, temperature=0.5, stop_sequences=["x"])
    assert body == {
        "model": "m",
        "messages": [user("Hello")],
        "max_completion_tokens": 50,
        "stop": ["x"],
        "seed": 7,
    }


async def test_a_model_gets_none_of_the_settings_that_it_refuses(only, sent):
    proxy = await only(CHAT, model="gpt-6-luna")
    fields = {"tools": [tool(MESSAGES)], "temperature": 0, "output_config": {"effort": "max"}}
    body, dropped = await sent(proxy, MESSAGES, **fields)
    assert (body["reasoning_effort"], dropped) == ("none", "effort, temperature")


async def test_schemas_are_fitted_to_anthropics_rules(only, sent):
    either = {"anyOf": [SCHEMA, {"properties": {"zip": {"type": "integer"}}}]}
    bounded = {"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 1}}}
    asked = {"type": "json_schema", "json_schema": {"name": "n", "schema": bounded}}
    fields = {"tools": [tool(CHAT, schema=either)], "response_format": asked}
    body, dropped = await sent(await only(MESSAGES), CHAT, **fields)
    assert body["tools"][0]["input_schema"]["properties"].keys() == {"city", "zip"}
    [field] = body["output_config"]["format"]["schema"]["properties"].values()
    assert field == {"type": "integer", "description": 'Must also satisfy: {"minimum":1}'}
    assert dropped == "schema_bounds"


async def test_a_name_that_the_target_refuses_is_replaced_there_and_back(only, a):
    proxy, name = await only(CHAT), "mcp__" + "long_" * 20
    a.script(
        lambda seen: Reply(Answer(calls=[Call(seen.json["tools"][0]["function"]["name"], {})]))
    )
    assert (await proxy.ask(MESSAGES, tools=[tool(MESSAGES, name)])).calls[0][1] == name


async def test_a_history_has_the_same_bytes_on_every_turn_and_replica(only, a, sent, pair):
    client, target = pair
    calls = [("odd id!" * 10, "weather", {"city": "Oslo"})]
    turn = [*assistant(client, "Hm", calls), *results(client, [(calls[0][0], "Rain")])]
    first, second = await only(target), await only(target)
    short, _ = await sent(first, client, user("Go"), *turn)
    await sent(second, client, user("Go"), *turn)
    long, _ = await sent(first, client, user("Go"), *turn, *turn)
    assert a.requests[0].body == a.requests[1].body
    assert long[target.history][: len(short[target.history])] == short[target.history]


async def test_a_conversation_for_anthropic_gets_cache_breakpoints(only, sent):
    system = {"role": "developer", "content": "Be brief."}
    body, _ = await sent(await only(MESSAGES), CHAT, system, user("Go"), tools=[tool(CHAT)])
    assert body["system"][0]["text"] == "Be brief."
    assert all("cache_control" in each for each in (body, body["system"][-1], body["tools"][-1]))


CODEX_TOOLS = {
    "type": "additional_tools",
    "role": "developer",
    "tools": [
        {"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]},
        {"type": "namespace", "name": "clock", "tools": [tool(RESPONSES, "sleep")]},
        {"type": "tool_search", "execution": "client", "parameters": SCHEMA},
    ],
}


@pytest.mark.parametrize("target", [CHAT, MESSAGES], ids=lambda each: each.name)
async def test_codexs_tools_cross_as_functions_and_come_back_as_they_were(only, a, sent, target):
    proxy = await only(target)
    calls = [
        Call("exec", {"input": 'say("hi")'}),
        Call("clock__sleep", {}),
        Call("tool_search", {}),
    ]
    a.script(Reply(Answer("", calls=calls)))
    output = payloads(await proxy.text(RESPONSES, CODEX_TOOLS, user("Go")))[-1]["response"][
        "output"
    ]
    assert [(item["type"], item.get("namespace"), item.get("name")) for item in output] == [
        ("custom_tool_call", "functions", "exec"),
        ("function_call", "clock", "sleep"),
        ("tool_search_call", None, None),
    ]
    assert output[0]["input"] == 'say("hi")'

    custom, function, search = (item["call_id"] for item in output)
    found = {"execution": "client", "tools": [tool(RESPONSES, "found")]}
    answers = [
        {"type": "custom_tool_call_output", "call_id": custom, "output": "hi"},
        *results(RESPONSES, [(function, "slept")]),
        {"type": "tool_search_output", "call_id": search, **found},
    ]
    body, _ = await sent(proxy, RESPONSES, CODEX_TOOLS, user("Go"), *output, *answers)
    names = [each.get("function", each)["name"] for each in body["tools"]]
    assert names == ["exec", "clock__sleep", "tool_search", "found"]


async def test_a_custom_call_with_no_text_is_an_error_and_no_guess(only, a):
    proxy = await only(CHAT)
    a.script(Reply(Answer("", calls=[Call("exec", {"code": "x", "in": "y"})])))
    text = await proxy.text(RESPONSES, CODEX_TOOLS, user("Go"))
    assert ("no one text" in text, "output_item.done" in text) == (True, False)


@pytest.mark.parametrize(
    ("api", "turns", "fields", "named"),
    [
        (MESSAGES, [user([{"type": "odd"}])], {}, "'odd' at `messages[0].content[0]`"),
        (RESPONSES, ["Go", {"type": "compaction"}], {}, "'compaction' at `input[1]`"),
        (CHAT, [user([{"type": "input_audio"}])], {}, "'input_audio' at `messages[0].content[0]`"),
        (MESSAGES, [], {"tools": [{"type": "computer_1"}]}, "'computer_1' at `tools[0]`"),
        (RESPONSES, [], {"tools": [{"type": "odd"}]}, "'odd' at `tools[0]`"),
        (RESPONSES, [], {"tool_choice": {"type": "web_search"}}, "forces 'web_search'"),
        (RESPONSES, [], {"previous_response_id": "resp_1"}, "`previous_response_id`"),
        (CHAT, [user([{"type": "file", "file": {"file_id": "f"}}])], {}, "`file_id`"),
        (CHAT, [], {"n": 2}, "`n`"),
        (CHAT, [], {"logprobs": True}, "`logprobs`"),
        (MESSAGES, ["Go", "The answer is"], {}, "the last message is the assistant's"),
        (MESSAGES, [user(7)], {}, "at `messages[0].content`"),
        (CHAT, results(CHAT, [("lost", "Rain")]), {}, "'lost' follows no such call"),
        (CHAT, ["Go", *assistant(CHAT, "", [("c", "f", {})])], {}, "'c' has no result"),
    ],
)
async def test_what_cannot_cross_skips_the_target_and_is_named(
    start, only, a, api, turns, fields, named
):
    other = MESSAGES if api is CHAT else CHAT
    response = await (await only(other)).post(api, *turns, **fields)
    assert response.status == 400
    assert named in (await response.json())["error"]["message"]

    proxy = await start(provider_a={"api": other.name})
    response = await proxy.post(api, *turns, **fields)
    assert (response.headers["x-backstay-routing"], a.requests) == ("diverted", [])


async def test_the_primarys_error_says_why_the_fallback_was_skipped(start, a, b):
    proxy = await start(provider_b={"api": "chat", "preset": "deepseek"})
    a.script(Status(503))
    response = await proxy.post(MESSAGES, user(MEDIA["messages"]))
    assert (response.status, b.requests) == (503, [])
    assert "Skipped 'b': it takes no images." in await response.text()


async def test_a_callers_key_is_never_forwarded_to_another_formats_vendor(start, a):
    proxy = await start(provider_a={"api": "chat", "api_key": None, "forward_auth": True})
    assert ((await proxy.ask(MESSAGES))["target"], a.requests) == ("b", [])
    assert (await proxy.ask(CHAT))["target"] == "a"


async def test_half_a_surrogate_pair_is_replaced(only, sent, pair):
    client, target = pair
    body, _ = await sent(await only(target), client, "cut \ud83d")
    assert "cut ?" in str(body)
