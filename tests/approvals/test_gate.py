"""No part of a held call reaches the client, however the call arrives."""

import asyncio
import json
import random

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Status
from tests.support.formats import CHAT, DONE, MESSAGES, RESPONSES, chunk, event, payloads
from tests.support.rig import events_of, read_until

SHELL = {"presets": ["shell"]}
DANGER = {"command": "rm -rf build"}
ARGUMENTS = json.dumps(DANGER)
FINISHED = {CHAT: "stop", RESPONSES: "completed", MESSAGES: "end_turn"}
KINDS = {  # The tool, its command, whether a person is asked, and whether it arrives.
    "unmatched": ("read", "rm -rf build", False, True),
    "harmless": ("bash", "ls é", False, True),
    "forbidden": ("bash", "rm -rf /", False, False),
    "approved": ("bash", "rm -rf build", True, True),
    "denied": ("bash", "git push --force", True, False),
}


async def provider_bytes(proxy, provider, api, answer, shuffle):
    events = await events_of(proxy, provider, api, answer)
    if api is CHAT:  # Interleave the calls: all their openings, then their pieces by turns.
        at = [index for index, each in enumerate(events) if b'"tool_calls":[' in each]
        size = len(at) // len(answer.calls)
        if shuffle:
            order = sorted(at, key=lambda index: (index - at[0]) % size)
            events[at[0] : at[-1] + 1] = [events[index] for index in order]
    return b"".join(events)


@pytest.mark.parametrize("seed", range(12))
async def test_any_mix_of_calls_splits_and_decisions(start, a, b, api, seed):
    rng = random.Random(seed)
    kinds = {f"call{n}x": KINDS[rng.choice([*KINDS])] for n in range(rng.randint(1, 4))}
    calls = [
        Call(tool, {"command": f"{it} # {key[4]}"}, key) for key, (tool, it, *_) in kinds.items()
    ]
    answer = Answer(rng.choice(["", "Let me."]), rng.choice([None, "Hmm."]), calls)
    proxy = await start(approvals=SHELL, heartbeat=0.02)
    data = await provider_bytes(proxy, b, api, answer, shuffle=rng.random() < 0.5)
    cuts = [0, *sorted(rng.sample(range(1, len(data)), rng.choice([0, 5, 60]))), len(data)]
    a.script(Raw([data[cuts[at] : cuts[at + 1]] for at in range(len(cuts) - 1)]))

    response, received = await proxy.post(api, store=False), ""
    asked = {key for key, (_, _, is_asked, _) in kinds.items() if is_asked}
    pending = [await proxy.held(number + 1) for number in range(len(asked))]
    await a.until(lambda: a.requests and a.requests[0].done)
    for approval in rng.sample(pending, len(pending)):
        key = f"call{approval['command'][-1]}x"
        received += (await response.content.readany()).decode(errors="ignore")
        assert not any(each in received for each in asked)
        asked.remove(key)
        assert await proxy.decide(approval, "once" if kinds[key][3] else "deny") == 200
    received += await response.text()

    arriving = [call for call in calls if kinds[call.id][3]]
    assert [call.id in received for call in calls] == [call in arriving for call in calls]
    b.script(Raw([received.encode()]))
    said = await api.ask(b.url)
    assert said.calls == [(call.id, call.name, call.arguments) for call in arriving]
    assert said.text.startswith(answer.text)
    assert said.text.count("was denied") == len(calls) - len(arriving)
    assert arriving or said.stop == FINISHED[api]
    if api is RESPONSES:
        numbers = [each["sequence_number"] for each in payloads(received)]
        assert numbers == list(range(len(numbers)))
    statuses = {call["id"]: call["status"] for call in (await proxy.turn())["tool_calls"]}
    assert statuses == {it.id: "delivered" if it in arriving else "withheld" for it in calls}


async def test_an_approved_answer_arrives_byte_for_byte(start, a, b, api):
    proxy = await start(approvals=SHELL)
    data = await provider_bytes(proxy, b, api, Answer(calls=[Call("bash", DANGER)]), False)
    a.script(Raw([data]))
    response = await proxy.post(api)
    before = await read_until(response, "today.")
    await proxy.decide(await proxy.held(), "once")
    assert before + await response.text() == data.decode()


@pytest.mark.parametrize("decision", ["once", "deny"])
async def test_an_unstreamed_answer_is_gated_alike(start, a, api, decision):
    a.script(Reply(Answer("Let me.", calls=[Call("bash", DANGER, "c1")])))
    proxy = await start(approvals={**SHELL, "timeout": "1h"})
    request = asyncio.create_task(proxy.ask(api, stream=False))
    approval = await proxy.held()
    assert (approval["expires_at"], request.done()) == (proxy.clock.now + 280, False)
    await proxy.decide(approval, decision, reason="Not today")
    said = await request
    if decision == "once":
        assert (said.text, said.calls) == ("Let me.", [("c1", "bash", DANGER)])
    else:
        assert (said.calls, said.stop) == ([], FINISHED[api])
        assert all(it in said.text for it in ("denied", "rm -rf build", "Not today", "another way"))


@pytest.mark.parametrize("tool", ["read", "write"])
async def test_a_call_that_nothing_could_match_is_not_delayed(start, a, api, tool):
    a.script(Reply(Answer("", calls=[Call(tool, DANGER, "c1")]), after=1, fault="hang"))
    async with (await start(approvals=SHELL)).post(api) as response:
        assert "c1" in await read_until(response, "comm")


async def test_a_harmless_call_streams_before_the_answer_ends(start, a):
    calls = [Call("read", {"path": "a"}, "c1"), Call("bash", DANGER, "c2")]
    a.script(Reply(Answer("", calls=calls), after=3, fault="hang"))
    async with (await start(approvals=SHELL)).post(MESSAGES) as response:
        assert "c2" not in await read_until(response, "partial_json")


def piece(index=0, call_id=None, **function):
    return {"tool_calls": [{"index": index, "id": call_id, "function": function}]}


def completed(*items):
    created = {"type": "response.created", "response": {"id": "r", "output": []}}
    response = {"id": "r", "status": "completed", "output": [*items]}
    return [event(created), event({"type": "response.completed", "response": response})]


def item(kind="function_call", **fields):
    return {"type": kind, "id": "i1", "call_id": "secret", **fields}


def announced(first, done=None, last=None):
    opening, ending = completed(last or done or first)
    added = {"type": "response.output_item.added", "output_index": 0, "item": first}
    finished = {"type": "response.output_item.done", "output_index": 0, "item": done or first}
    return [opening, event(added), event(finished), ending]


TOOL_USE = {"type": "tool_use", "id": "secret", "name": "Bash", "input": DANGER}
END_TURN = event({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {}})
WHOLE = piece(0, "secret", name="bash", arguments=ARGUMENTS)
CALLED = [chunk(finish="tool_calls"), DONE]
SHAPES = {
    "legacy": (CHAT, [chunk({"function_call": WHOLE["tool_calls"][0]["function"]}), *CALLED]),
    "with the finish": (CHAT, [chunk(WHOLE, "tool_calls"), DONE]),
    "after the finish": (CHAT, [chunk({"content": "Hi"}, "stop"), chunk(WHOLE), DONE]),
    "second choice": (CHAT, [chunk({"content": "Hi"}), chunk(WHOLE, "tool_calls", 1), *CALLED]),
    "name in pieces": (
        CHAT,
        [
            chunk(piece(0, "secret", name="ba")),
            chunk(piece(name="sh", arguments=ARGUMENTS)),
            *CALLED,
        ],
    ),
    "name last": (
        CHAT,
        [chunk(piece(0, "secret", arguments=ARGUMENTS)), chunk(piece(name="bash")), *CALLED],
    ),
    "chat custom": (
        CHAT,
        [
            chunk({"tool_calls": [{"id": "secret", "custom": {"name": "sh", "input": "rm -r x"}}]}),
            *CALLED,
        ],
    ),
    "only in a final message": (
        CHAT,
        [event({"choices": [{"message": WHOLE, "finish_reason": "tool_calls"}]}), DONE],
    ),
    "only in the final event": (RESPONSES, completed(item(name="bash", arguments=ARGUMENTS))),
    "namespaced": (RESPONSES, announced(item(name="refund", namespace="stripe", arguments="{}"))),
    "javascript": (
        RESPONSES,
        announced(
            item("custom_tool_call", name="exec", input="tools.exec_command({cmd: 'rm -r x'})")
        ),
    ),
    "local shell": (
        RESPONSES,
        announced(item("local_shell_call", action={"command": ["rm", "-r", "x"]})),
    ),
    "shell": (
        RESPONSES,
        announced(
            item("shell_call", action={}), item("shell_call", action={"commands": ["rm -r x"]})
        ),
    ),
    "patch": (RESPONSES, announced(item("apply_patch_call", operation={"type": "delete_file"}))),
    "computer": (RESPONSES, announced(item("computer_call", action={"type": "click"}))),
    "in the opening": (
        MESSAGES,
        [event({"type": "message_start", "message": {"content": [TOOL_USE]}}), END_TURN],
    ),
    "never closed": (
        MESSAGES,
        [event({"type": "content_block_start", "index": 0, "content_block": TOOL_USE}), END_TURN],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("decision", ["once", "deny"])
async def test_every_shape_of_call_is_seen(start, a, shape, decision):
    api, events = SHAPES[shape]
    a.script(Raw(events))
    rules = [{"name": "own", "tool": ["stripe.*", "apply_patch", "computer"]}]
    proxy = await start(approvals={**SHELL, "rules": rules})
    request = asyncio.create_task(proxy.text(api, **({"n": 2} if shape == "second choice" else {})))
    approval = await proxy.held()
    assert approval["rules"] in (["own"], ["recursive-delete"])
    await proxy.decide(approval, decision)
    text = await request
    assert (await proxy.turn())["outcome"] == "ok"
    if decision == "once" and shape in ("name in pieces", "name last", "chat custom"):
        assert ("secret" in text, "rm -r" in text) == (True, True)  # They come mended.
    elif decision == "once":
        assert b"".join(events).decode() in text
    else:
        assert "was denied" in text
        assert not any(mark in text for mark in ("secret", '"function_call"', '"tool_use"'))


@pytest.mark.parametrize("tool", ["bash", "read"])
async def test_a_call_that_changes_after_it_was_judged_ends_the_stream(start, a, tool):
    harmless = item(name=tool, arguments='{"command": "ls"}')
    a.script(Raw(announced(harmless, last=item(name="bash", arguments=ARGUMENTS))))
    text = await (await start(approvals=SHELL)).text(RESPONSES)
    assert ("rm -rf" in text, "changed after" in text) == (False, True)


async def test_a_call_that_is_stated_twice_differently_is_asked_about(start, a):
    first, done = (
        item(name="bash", arguments=ARGUMENTS),
        item(name="bash", arguments='{"command": "ls"}'),
    )
    a.script(Raw(announced(first, done)))
    proxy = await start(approvals=SHELL)
    async with proxy.post(RESPONSES):
        approval = await proxy.held()
    assert "unreadable-arguments" in approval["rules"]
    assert "rm -rf build" in approval["command"]


async def test_nobody_is_asked_about_a_call_of_a_stream_that_breaks(start, a, b):
    calls = [Call("bash", DANGER, "secret"), Call("read", DANGER)]
    a.script(Reply(Answer(calls=calls), after=9, fault="close"))
    b.script(Status(500))
    proxy = await start(approvals=SHELL)
    text = await proxy.text(MESSAGES)
    assert ("secret" in text, "overloaded_error" in text) == (False, True)
    assert proxy.lines("approval.requested") == []
