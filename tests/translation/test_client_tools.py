"""Tools that a vendor defines and the client runs, and chat's older `functions`."""

import asyncio
import json
import re

import pytest
from openai.types.responses import Response

from proxy.simulator import Answer, Call, Reply
from tests.support.dialogue import SCHEMA, assistant, results, user
from tests.support.formats import CHAT, MESSAGES, RESPONSES, openai_client, payloads
from tests.translation import scripts

FUNCTIONS = [{"name": "weather", "parameters": SCHEMA}]
PATCH = {"type": "update_file", "path": "a.py", "diff": "@@\n-a\n+b\n"}
RAN = [{"stdout": "a.py", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]


def named(each):
    return each.name


async def answer(proxy, stream, **body):
    """As OpenAI's SDK reads it, checked against that SDK's types."""
    body = RESPONSES.body(*body.pop("turns", ()), **body)
    async with openai_client(proxy.url) as client:
        if not stream:
            return Response.model_validate((await client.responses.create(**body)).to_dict())
        async with client.responses.stream(**body) as events:
            return await events.get_final_response()


@pytest.mark.parametrize("target", [CHAT, RESPONSES], ids=named)
@pytest.mark.parametrize(
    ("kind", "name", "arguments"),
    [
        ("bash_20250124", "bash", {"command": "ls"}),
        ("text_editor_20250124", "str_replace_editor", {"command": "undo_edit", "path": "a"}),
        ("text_editor_20250728", "str_replace_based_edit_tool", {"insert_text": "x"}),
        ("memory_20250818", "memory", {"command": "rename", "old_path": "a", "new_path": "b"}),
    ],
)
async def test_anthropics_tools_are_described(only, a, target, kind, name, arguments):
    proxy = await only(target)
    a.script(Reply(Answer("", calls=[Call(name, arguments, "c2")])))
    history = user("Go"), *assistant(MESSAGES, "", [("c1", name, arguments)])
    turns = *history, *results(MESSAGES, [("c1", "Done")])
    said = await proxy.ask(MESSAGES, *turns, tools=[{"type": kind, "name": name}])
    assert [call[:2] for call in said.calls] == [("c2", name)]
    [offered] = a.requests[0].json["tools"]
    assert offered.get("function", offered)["parameters"]["properties"].keys() >= arguments.keys()


@pytest.mark.parametrize("target", [CHAT, MESSAGES], ids=named)
@pytest.mark.parametrize(
    ("name", "arguments", "fields", "result", "heard"),
    [
        (
            "shell",
            {"commands": ["ls"], "timeout_ms": None, "why": "To see."},
            {"action": {"commands": ["ls"]}},
            {"call_id": "c1", "output": RAN},
            "exit_code",
        ),
        (
            "local_shell",
            {"command": ["ls"]},
            {"action": {"type": "exec", "env": {}, "command": ["ls"]}},
            {"id": "c1", "output": "a.py"},
            "a.py",
        ),
        (
            "apply_patch",
            PATCH,
            {"operation": PATCH},
            {"call_id": "c1", "status": "failed"},
            '"is_error": true|call failed',
        ),
    ],
)
async def test_openais_tools_come_back_as_their_own_items(
    only, sent, a, target, stream, name, arguments, fields, result, heard
):
    proxy, tools = await only(target), [{"type": name}]
    a.script(Reply(Answer("", calls=[Call(name, arguments, "c1")])), Reply())
    response = await answer(
        proxy,
        stream,
        tools=tools,
        tool_choice={"type": "allowed_tools", "mode": "required", "tools": tools},
    )
    [item] = (each.to_dict() for each in response.output)
    assert item.items() >= {"type": f"{name}_call", "call_id": "c1", **fields}.items()

    output = {"type": f"{name}_call_output", **result}
    body, _ = await sent(proxy, RESPONSES, user("Go"), item, output, tools=tools)
    assert re.search(heard, json.dumps(body["messages"][-1]))


@pytest.mark.parametrize(
    "call", [Call("shell", {"commands": "ls"}), Call("apply_patch", {**PATCH, "diff": None})]
)
async def test_a_call_that_fits_no_item_goes_to_the_next_target(start, a, stream, call):
    proxy = await start(provider_a={"api": "chat"})
    a.script(Reply(Answer("", calls=[call])))
    response = await proxy.post(RESPONSES, stream=stream, tools=[{"type": call.name}])
    assert response.headers["x-backstay-target"] == "b"


@pytest.mark.parametrize(
    ("tools", "why"),
    [
        ([{"type": "shell", "environment": {"type": "container_auto"}}], "'shell' at `tools[0]`"),
        ([{"type": "shell"}, {"type": "function", "name": "shell"}], "both named 'shell'"),
    ],
)
async def test_a_shell_that_cannot_cross_is_refused(only, tools, why):
    assert why in await (await only(CHAT)).text(RESPONSES, tools=tools)


async def test_a_shells_skills_are_described(only, sent):
    skill = {"name": "pdf", "description": "Reads PDFs.", "path": "/skills/pdf"}
    tools = [{"type": "shell", "environment": {"type": "local", "skills": [skill]}}]
    body, _ = await sent(await only(MESSAGES), RESPONSES, tools=tools)
    assert all(each in body["tools"][0]["description"] for each in skill.values())


@pytest.mark.parametrize(
    ("client", "fields"),
    [
        (MESSAGES, {"tools": [{"type": "bash_20250124", "name": "bash"}]}),
        (RESPONSES, {"tools": [{"type": "shell"}]}),
        (CHAT, {"functions": FUNCTIONS}),
    ],
)
async def test_a_local_server_of_the_same_format_is_told_of_them_too(only, sent, a, client, fields):
    proxy = await only(client, preset="llamacpp")
    a.vendor = None
    body, _ = await sent(proxy, client, **fields)
    assert "properties" in json.dumps(body["tools"])


@pytest.mark.parametrize(
    ("client", "fields", "call"),
    [
        (RESPONSES, {"tools": [{"type": "shell"}]}, Call("shell", {"commands": ["rm -rf build"]})),
        (CHAT, {"functions": [{"name": "bash"}]}, Call("bash", {"command": "rm -rf build"})),
    ],
)
async def test_their_calls_wait_for_approval(start, a, stream, client, fields, call):
    proxy = await start(provider_a={"api": "messages"}, approvals={"presets": ["shell"]})
    a.script(Reply(Answer("", calls=[call])))
    asking = asyncio.create_task(proxy.text(client, stream=stream, **fields))
    await proxy.decide(await proxy.held(), "deny")
    text = await asking
    assert ("was denied" in text, '_call"' in text) == (True, False)


@pytest.mark.parametrize("target", [RESPONSES, MESSAGES], ids=named)
async def test_functions_cross_and_come_back_as_a_function_call(only, a, target, stream):
    proxy = await only(target)
    a.script(Reply(Answer("", calls=[Call("weather", {"city": "Oslo"})])))
    earlier = {"role": "assistant", "function_call": {"name": "weather", "arguments": "{}"}}
    turns = user("Go"), earlier, {"role": "function", "name": "weather", "content": "Rain"}
    fields = {"functions": FUNCTIONS, "function_call": {"name": "weather"}}
    text = await proxy.text(CHAT, *turns, stream=stream, **fields)
    choices = [it["choices"][0] for it in (payloads(text) if stream else [json.loads(text)])]
    pieces = [it["delta" if stream else "message"].get("function_call", {}) for it in choices]
    name, arguments = ("".join(it.get(key, "") for it in pieces) for key in ("name", "arguments"))
    assert (name, json.loads(arguments)) == ("weather", {"city": "Oslo"})
    assert (choices[-1]["finish_reason"], "tool_calls" in text) == ("function_call", False)
    [seen] = a.requests
    assert (seen.json["tool_choice"]["name"], "Rain" in json.dumps(seen.json)) == ("weather", True)


async def test_a_second_function_call_is_not_lost_in_silence(only, a, stream):
    a.script(Reply(Answer("", calls=[Call("weather", {"city": it}) for it in ("Oslo", "Rome")])))
    text = await (await only(MESSAGES)).text(CHAT, stream=stream, functions=FUNCTIONS)
    assert "holds one" in text


async def test_a_request_written_anew_in_messages_keeps_its_errors_and_its_stop(only, a, stream):
    proxy = await only(MESSAGES, preset="llamacpp")
    a.vendor = None
    a.script(scripts.messages(stream, "Hi", stop_reason="stop_sequence", stop_sequence="End"))
    failure = {"type": "tool_result", "tool_use_id": "c1", "content": "No", "is_error": True}
    turns = user("Go"), *assistant(MESSAGES, "", [("c1", "bash", {})]), user([failure])
    fields = {"tools": [{"type": "bash_20250124", "name": "bash"}], "stop_sequences": ["End"]}
    text = await proxy.text(MESSAGES, *turns, stream=stream, **fields)
    assert '"stop_sequence":"End"' in text
    assert a.requests[0].json["messages"][-1]["content"][0]["is_error"] is True
