"""What agents and vendors add to the formats: carried where it has a meaning elsewhere."""

import json

import pytest

from proxy.simulator import Status
from tests.support.dialogue import tool, user
from tests.support.formats import CHAT, MESSAGES, RESPONSES

HOSTED = {
    CHAT: {"type": "openrouter:web_search"},
    RESPONSES: {"type": "file_search", "vector_store_ids": ["v"]},
    MESSAGES: {"type": "web_search_20250305", "name": "web_search"},
}


def offered(body):
    return [each["function"]["name"] for each in body["tools"]]


def agent_message(payload):
    parts = [
        {"type": "input_text", "text": "Task:"},
        {"type": "encrypted_content", "encrypted_content": payload},
    ]
    return {"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": parts}


async def test_a_message_between_codexs_agents_is_the_users(only, sent):
    body, _ = await sent(await only(CHAT), RESPONSES, agent_message("Fix it."))
    words = "A message from the agent /root to /root/a:\n\nTask:\n\nFix it."
    assert body["messages"] == [user(words)]


async def test_a_task_that_only_openai_can_read_goes_nowhere_else(only, a):
    text = await (await only(CHAT)).text(RESPONSES, agent_message("gAAAAABxyz"))
    assert ("only OpenAI can read" in text, a.requests) == (True, [])


async def test_tools_that_are_added_and_removed_in_a_conversation_cross(only, sent):
    changes = [
        {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "late"}},
        {
            "type": "tool_addition",
            "tool": {"type": "tool_definition", "definition": tool(MESSAGES)},
        },
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "old"}},
    ]
    tools = [tool(MESSAGES, "old"), tool(MESSAGES, "late") | {"defer_loading": True}]
    turns = [user("Go"), {"role": "system", "content": changes}]
    body, _ = await sent(await only(CHAT), MESSAGES, *turns, tools=tools)
    assert offered(body) == ["late", "weather"]
    assert "The tool late can now be called." in body["messages"][-1]["content"]


async def test_a_configuration_update_holds_for_the_answer(only, sent):
    def update(**changes):
        return {"type": "configuration_update", **changes}

    old, kept = ({"type": "function", "name": name} for name in ("old", "kept"))
    turns = [
        update(tools={"replace": [{"definition": tool(RESPONSES)}, {"reference": old}]}),
        update(tools={"remove": [old], "add": [{"reference": kept}]}, reasoning={"effort": "low"}),
        {"type": "clock_call", "id": "k"},
        user("Go"),
    ]
    tools = [tool(RESPONSES, "old"), tool(RESPONSES, "kept"), {"type": "clock"}]
    body, dropped = await sent(await only(CHAT), RESPONSES, *turns, tools=tools)
    assert (offered(body), body["reasoning_effort"]) == (["kept", "weather"], "low")
    assert dropped == "clock, clock_call"


async def test_claudes_summary_stands_for_what_came_before_it(only, sent):
    blocks = [{"type": "compaction", "content": "Half done."}, {"type": "text", "text": "So."}]
    turns = [user("Long ago"), {"role": "assistant", "content": blocks}, user("Go on")]
    body, _ = await sent(await only(CHAT), MESSAGES, *turns)
    last_lines = [each["content"].splitlines()[-1] for each in body["messages"]]
    assert last_lines == ["Half done.", "So.", "Go on"]


async def test_mistrals_thinking_is_left_behind(only, sent):
    text = {"type": "text", "text": "Hi."}
    said = {"role": "assistant", "content": [{"type": "thinking", "thinking": [text]}, text]}
    body, dropped = await sent(await only(MESSAGES), CHAT, "Go", said, "More")
    assert (body["messages"][1]["content"], dropped) == ([text], "reasoning")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize("as_block", [False, True])
async def test_only_claude_codes_billing_line_is_taken_out(only, sent, end, as_block):
    text = f"x-anthropic-billing-header: cc_version=1;{end}Be brief.\nBe kind."
    system = [{"type": "text", "text": text}] if as_block else text
    body, _ = await sent(await only(CHAT), MESSAGES, system=system)
    assert body["messages"][0] == {"role": "system", "content": "Be brief.\nBe kind."}


async def test_a_request_whose_only_tool_is_hosted_skips_other_formats(start, a, pair):
    client, target = pair
    proxy = await start(provider_a={"api": target.name})
    response = await proxy.post(client, tools=[HOSTED[client]])
    assert (response.headers["x-backstay-target"], a.requests) == ("b", [])
    response = await proxy.post(client, tools=[HOSTED[client], tool(client)])
    assert response.headers["x-backstay-dropped"] == HOSTED[client]["type"].replace(":", "_")


@pytest.mark.parametrize("client", [RESPONSES, MESSAGES], ids=lambda each: each.name)
async def test_and_a_server_of_its_own_format_that_runs_no_tools(start, a, client):
    proxy = await start(provider_a={"preset": "llamacpp"})
    response = await proxy.post(client, tools=[HOSTED[client]])
    assert (response.headers["x-backstay-target"], a.requests) == ("b", [])


async def test_and_so_does_one_that_allows_no_other(only, a):
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "file_search"}]}
    tools = [HOSTED[RESPONSES], tool(RESPONSES)]
    text = await (await only(CHAT)).text(RESPONSES, tools=tools, tool_choice=choice)
    assert ("one that a provider runs" in text, a.requests) == (True, [])


async def test_settings_inside_a_field_are_named_when_dropped(only, sent):
    fields = {"reasoning": {"effort": "low", "mode": "pro"}, "background": True}
    _, dropped = await sent(await only(CHAT), RESPONSES, **fields)
    assert dropped == "background, reasoning.mode"


@pytest.fixture
def made_up(start, a):
    """Gives the proxy, and an answer that it translated while A was down."""

    async def made_up(client):
        proxy = await start(provider_b={"api": "chat"})
        a.script(Status(503))
        return proxy, json.loads(await proxy.text(client, stream=False))

    return made_up


async def test_a_reference_to_a_translated_answer_reaches_no_provider(made_up, a):
    proxy, answer = await made_up(RESPONSES)
    reference = {"type": "item_reference", "id": answer["output"][0]["id"]}
    for turns, fields in [([reference], {}), ([], {"previous_response_id": answer["id"]})]:
        response = await proxy.post(RESPONSES, *turns, user("More"), **fields)
        assert (response.status, len(a.requests)) == (400, 1)
        assert "send the whole history" in await response.text()


async def test_a_hint_that_names_a_translated_answer_is_emptied(made_up, a):
    proxy, answer = await made_up(MESSAGES)
    await proxy.text(MESSAGES, diagnostics={"previous_message_id": answer["id"]})
    assert a.requests[1].json["diagnostics"] == {"previous_message_id": None}


async def test_a_function_does_not_stand_in_for_the_forced_hosted_tool_of_its_name(only, a):
    tools = [{"type": "web_search"}, tool(RESPONSES, "web_search")]
    text = await (await only(CHAT)).text(RESPONSES, tools=tools, tool_choice=tools[0])
    assert ("forces 'web_search'" in text, a.requests) == (True, [])
