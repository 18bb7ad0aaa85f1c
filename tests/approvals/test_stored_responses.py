"""A provider that has stored a withheld call gets a result for it."""

import json

import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.approvals.test_gate import SHELL
from tests.support.formats import RESPONSES, payloads

NOTHING = {"rules": [{"name": "nothing", "action": "deny"}]}
WIPE = Call("bash", {"command": "rm -rf /"}, "wipe")
LOOK = Call("bash", {"command": "ls"}, "look")
LOOKED = {"type": "function_call_output", "call_id": "look", "output": "notes"}


def whole(*output):
    return Status(200, {"id": "resp_1", "status": "completed", "output": output})


async def response_id(proxy, stream=False, **fields):
    text = await proxy.text(RESPONSES, stream=stream, session=None, **fields)
    return payloads(text)[0]["response"]["id"] if stream else json.loads(text)["id"]


async def sent_on(proxy, provider, said="Go on.", **fields):
    """The input that the provider gets with the next request."""
    body = {"model": "m", "input": said, **fields}
    async with proxy.http.post(proxy.url + RESPONSES.path, json=body) as response:
        assert response.status == 200
    return provider.requests[-1].json["input"]


async def test_the_next_request_has_a_result_for_a_denied_call(start, a, stream):
    a.script(Reply(Answer(calls=[WIPE, LOOK])))
    proxy = await start(approvals=SHELL)
    previous = await response_id(proxy, stream)
    for _ in range(2):
        denied, looked = await sent_on(proxy, a, [LOOKED], previous_response_id=previous)
        assert (denied["type"], denied["call_id"]) == ("function_call_output", "wipe")
        assert ("was denied" in denied["output"], looked) == (True, LOOKED)
    own = [{**LOOKED, "call_id": "wipe"}]
    assert await sent_on(proxy, a, own, previous_response_id=previous) == own
    assert await sent_on(proxy, a, previous_response_id="resp_other") == "Go on."


async def test_a_conversation_gets_the_result_once(start, a, b, stream):
    a.script(Reply(Answer(calls=[WIPE])), Status(400))
    proxy = await start(approvals=SHELL)
    await response_id(proxy, stream, conversation="conv_1")
    assert (await proxy.post(RESPONSES, conversation="conv_1")).status == 400
    denied, said = await sent_on(proxy, a, conversation={"id": "conv_1"})
    assert (denied["call_id"], said) == ("wipe", {"role": "user", "content": "Go on."})
    assert await sent_on(proxy, a, conversation="conv_1") == "Go on."


async def test_the_result_outlasts_the_process(launch, a, state):
    a.script(Reply(Answer(calls=[WIPE])))
    first = await launch(approvals=SHELL, state=state)
    previous = await response_id(first)
    first.process.child.terminate()
    await first.process.child.wait()
    second = await launch(approvals=SHELL, state=state)
    assert (await sent_on(second, a, previous_response_id=previous))[0]["call_id"] == "wipe"


async def test_a_conversation_goes_on_after_a_call_that_was_never_decided(start, a):
    a.script(Reply(Answer(calls=[Call("bash", {"command": "sudo ls"}, "held")])))
    proxy = await start(approvals=SHELL)
    async with proxy.post(RESPONSES, conversation="conv_1") as response:
        await proxy.held()
        await proxy.act("cancel")
        await response.read()
    assert (await sent_on(proxy, a, conversation="conv_1"))[0]["call_id"] == "held"


@pytest.mark.parametrize("kind", ["custom_tool", "shell", "apply_patch", "computer"])
async def test_each_kind_of_call_gets_its_own_kind_of_result(start, a, kind):
    a.script(whole({"type": f"{kind}_call", "id": "i1", "call_id": "c1", "name": "tool"}))
    proxy = await start(approvals=NOTHING)
    items = await sent_on(proxy, a, previous_response_id=await response_id(proxy))
    assert (items[0]["type"], items[0]["call_id"]) == (f"{kind}_call_output", "c1")
    assert "was denied" in json.dumps(items)
