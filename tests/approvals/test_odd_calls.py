"""Calls from providers that are only nearly right, and arguments at the edge of JSON."""

import asyncio
import json

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Status
from tests.approvals.test_gate import (
    ARGUMENTS,
    CALLED,
    DANGER,
    SHELL,
    WHOLE,
    announced,
    completed,
    item,
    piece,
)
from tests.support.formats import CHAT, RESPONSES, chunk, event, openai_client, payloads
from tests.support.rig import read_until

EVERYTHING = {"rules": [{"name": "all"}]}
BASH = item(name="bash", arguments=ARGUMENTS)
SAID = {
    "type": "message",
    "id": "m1",
    "role": "assistant",
    "content": [{"type": "output_text", "text": "Let me.", "annotations": []}],
}


async def decided(proxy, request, decision="deny", calls=1):
    request = asyncio.create_task(request)
    for number in range(calls):
        assert await proxy.decide(await proxy.held(number + 1), decision) == 200
    return await request


def step(name, **fields):
    return event({"type": f"response.{name}", **fields})


async def test_calls_that_pass_are_remembered_within_a_limit(start, a):
    opening, ending = completed()
    again = (
        step("function_call_arguments.delta", output_index=0, delta=f"{number:10000}")
        for number in range(20)
    )
    added = step("output_item.added", output_index=0, item=item(name="read", arguments=""))
    a.script(Raw([opening, added, *again, ending]))
    proxy = await start(approvals=SHELL, limits={"body": 100_000})
    assert "over limits.body" in await proxy.text(RESPONSES)


@pytest.mark.parametrize("address", [{"item_id": "secret"}, {"item_id": "other"}, {}])
async def test_arguments_with_no_index_or_item_id_stay_with_their_call(start, a, address):
    call = {"type": "function_call", "call_id": "secret", "name": "bash", "arguments": ARGUMENTS}
    opening, ending = completed(call)
    events = [
        step("output_item.added", item={**call, "arguments": ""}),
        step("function_call_arguments.delta", delta=ARGUMENTS, **address),
        step("output_item.done", item=call),
    ]
    a.script(Raw([opening, *events, ending]))
    proxy = await start(approvals=SHELL)
    text = await decided(proxy, proxy.text(RESPONSES))
    assert ("was denied" in text, "function_call" in text) == (True, False)


@pytest.mark.parametrize("address", [{"item_id": "i1"}, {"output_index": 0}, {}])
async def test_arguments_that_come_before_their_item_are_held_with_it(start, a, address):
    opening, _, done, ending = announced(BASH)
    early = step("function_call_arguments.delta", delta=ARGUMENTS, **address)
    a.script(Raw([opening, early, done, ending]))
    proxy = await start(approvals=SHELL)
    text = await decided(proxy, proxy.text(RESPONSES))
    assert ("was denied" in text, "function_call" in text) == (True, False)


async def test_an_item_that_is_named_only_when_done_is_held(start, a):
    a.script(Raw(announced(item(name="", arguments=""), BASH)))
    proxy = await start(approvals=SHELL)
    assert "secret" not in await decided(proxy, proxy.text(RESPONSES))


async def test_a_namespace_that_comes_late_does_not_escape_its_rule(start, a):
    first = item(name="refund", arguments="")
    a.script(Raw(announced(first, {**first, "namespace": "stripe", "arguments": '{"sum": 5}'})))
    proxy = await start(approvals={"rules": [{"name": "money", "tool": "stripe.*"}]})
    text = await proxy.text(RESPONSES)
    assert ("sum" in text, "changed after" in text) == (False, True)


async def test_a_held_call_cannot_be_renamed_out_of_its_rule(start, a):
    a.script(Raw([chunk(WHOLE), chunk(piece(name="other")), *CALLED]))
    proxy = await start(approvals=SHELL)
    assert "secret" not in await decided(proxy, proxy.text(CHAT))


async def test_the_sdk_accepts_denials_among_items_that_were_never_announced(start, a):
    a.script(Raw(completed(SAID, BASH, {**BASH, "id": "i2", "call_id": "c2"})))
    proxy = await start(approvals=SHELL)
    said = await decided(proxy, proxy.ask(RESPONSES), calls=2)
    assert (said.calls, said.text.count("was denied")) == ([], 2)


async def test_the_sdk_accepts_a_denial_in_one_choice_of_two(start, a):
    call = {"index": 0, "id": "c", "type": "function"}
    deltas = [
        {"role": "assistant", "tool_calls": [{**call, "function": function}]}
        for function in ({"name": "bash", "arguments": it} for it in (ARGUMENTS, '{"cmd": "ls"}'))
    ]
    a.script(Raw([chunk(deltas[0]), chunk(deltas[1], "tool_calls", 1), *CALLED]))
    proxy = await start(approvals=SHELL)
    async with openai_client(proxy.url) as client:
        final = await decided(proxy, CHAT.call(client, True, CHAT.body(n=2)))
    outcomes = [(it.finish_reason, len(it.message.tool_calls or ())) for it in final.choices]
    assert outcomes == [("stop", 0), ("tool_calls", 1)]


@pytest.mark.parametrize("decision", ["once", "deny"])
async def test_the_sdk_accepts_heartbeats_between_reasoning_and_a_call(start, a, b, api, decision):
    a.script(Reply(Answer("", reasoning="Hmm.", calls=[Call("bash", DANGER, "c1")])))
    proxy = await start(approvals=SHELL, heartbeat=0.02)
    response = await proxy.post(api)
    approval = await proxy.held()
    beats = {"chat": "keep-alive", "responses": "in_progress", "messages": "message_delta"}
    text = await read_until(response, "Hmm.")
    text += await read_until(response, beats[api.name])
    await proxy.decide(approval, decision)
    b.script(Raw([(text + await response.text()).encode()]))
    assert len((await api.ask(b.url)).calls) == (decision == "once")


async def test_the_logprobs_of_a_denied_call_go_with_it(start, a):
    choice = {"index": 0, "delta": WHOLE, "logprobs": {"content": [{"token": "spelled"}]}}
    a.script(Raw([event({"choices": [choice]}), *CALLED]))
    proxy = await start(approvals=SHELL)
    assert "spelled" not in await decided(proxy, proxy.text(CHAT))


def whole(**message):
    return Status(200, {"choices": [{"message": message, "finish_reason": "tool_calls"}]})


async def test_two_calls_that_look_alike_are_each_decided(start, a):
    a.script(whole(tool_calls=[{"function": {"name": "bash", "arguments": ARGUMENTS}}] * 2))
    proxy = await start(approvals=SHELL)
    request = asyncio.create_task(proxy.text(CHAT, stream=False))
    await proxy.decide(await proxy.held(), "once")
    await proxy.decide(await proxy.held(2), "deny")
    assert len(json.loads(await request)["choices"][0]["message"]["tool_calls"]) == 1


async def test_a_denial_keeps_content_that_is_a_list(start, a):
    a.script(whole(content=[{"type": "text", "text": "Let me."}], **WHOLE))
    proxy = await start(approvals=SHELL)
    text = await decided(proxy, proxy.text(CHAT, stream=False))
    kept, added = json.loads(text)["choices"][0]["message"]["content"]
    assert (kept["text"], "was denied" in added["text"]) == ("Let me.", True)


async def test_deep_arguments_that_come_as_an_object_can_be_denied(start, a):
    deep = json.loads('{"a":' * 600 + "1" + "}" * 600)
    a.script(Raw([chunk(piece(0, "secret", name="bash", arguments=deep)), *CALLED]))
    proxy = await start(approvals=SHELL)
    first, *_ = payloads(await decided(proxy, proxy.text(CHAT)))
    assert "was denied" in first["choices"][0]["delta"]["content"]


async def test_a_number_that_cannot_be_shown_is_unreadable(start, a):
    a.script(Reply(Answer(calls=[Call("pay", '{"sum": 1e999}')])))
    proxy = await start(approvals=EVERYTHING)
    async with proxy.post(CHAT):
        approval = await proxy.held()
    assert "unreadable-arguments" in approval["rules"]
    assert approval["command"] == '{"sum": 1e999}'


@pytest.mark.parametrize(
    ("name", "payload"),
    [
        (b"ping", {"type": "response.output_item.done", "output_index": 0, "item": BASH}),
        (b"snapshot", {"type": "snapshot", "response": {"output": [BASH]}}),
    ],
)
async def test_a_call_is_judged_whatever_its_event_is_named(start, a, name, payload):
    opening, ending = completed()
    odd = b"event: %b\ndata: %b\n\n" % (name, json.dumps(payload).encode())
    a.script(Raw([opening, odd, ending]))
    alone = {"targets": [{"provider": "a"}]}  # An answer with no output would fall back.
    proxy = await start(approvals={"rules": [{"name": "all", "action": "deny"}]}, route=alone)
    text = await proxy.text(RESPONSES)
    assert ("was denied" in text, "function_call" in text) == (True, False)


async def test_an_empty_placeholder_is_no_call(start, a, stream):
    said = {**WHOLE, "function_call": {"name": "", "arguments": ""}}
    a.script(Raw([chunk(said), *CALLED]) if stream else whole(**said))
    proxy = await start(approvals=SHELL)
    assert "tool_calls" not in await decided(proxy, proxy.text(CHAT, stream=stream))
    assert [call["name"] for call in (await proxy.turn())["tool_calls"]] == ["bash"]
