"""Cancel, turns, history repair and approvals work the same on a translated stream."""

import asyncio
import json

import pytest

from proxy.sessions.repair import UNKNOWN_OUTCOME
from proxy.sessions.transcript import INCOMPLETE
from proxy.simulator import Answer, Call, Reply
from tests.support.dialogue import assistant, echoed, results, user
from tests.support.formats import CHAT, MESSAGES, RESPONSES
from tests.support.rig import read_until

CALLS = [Call("run", {"n": 1}, "c1"), Call("run", {"n": 2}, "c2")]


async def test_a_cancel_is_recorded_and_the_call_that_it_cut_off_gets_a_result(only, a, pair):
    client, target = pair
    proxy = await only(target)
    a.script(Reply(Answer("Checking.", calls=CALLS), fault="hang", after=4))
    response = await proxy.post(client)
    await read_until(response, '"c1"' if client is CHAT else '}"')
    await proxy.act("cancel")
    assert "session_cancelled" in await response.text()
    await a.until(lambda: a.requests[0].abandoned)

    [turn] = (await proxy.session())["turns"]
    assert (turn["outcome"], turn["partial_text"]) == ("cancelled", f"Checking.\n{INCOMPLETE}")
    calls = [(call["id"], call["status"]) for call in turn["tool_calls"]]
    assert calls == [("c1", "withheld" if client is CHAT else "delivered")]
    if client is CHAT:  # The piece that closes its arguments waits for the finish.
        return

    history = [
        user("Go"),
        *assistant(client, "Checking.", [("c1", "run", {"n": 1})]),
        user("Well?"),
    ]
    assert (await proxy.ask(client, *history))["attempts"] == "1"
    assert UNKNOWN_OUTCOME in json.dumps(a.requests[1].json)


@pytest.mark.parametrize("decision", ["once", "deny"])
async def test_a_dangerous_call_waits_for_its_approval(start, a, pair, stream, decision):
    client, target = pair
    a.vendor = "anthropic" if target is MESSAGES else "openai"
    proxy = await start(provider_a={"api": target.name}, approvals={"presets": ["shell"]})
    calls = [Call("bash", {"command": "rm -rf build"}, "c1"), Call("bash", {"command": "ls"}, "c2")]
    a.script(Reply(Answer("Cleaning.", calls=calls)))
    asking = asyncio.create_task(proxy.ask(client, stream=stream))
    approval = await proxy.held()
    assert (approval["command"], asking.done()) == ("rm -rf build", False)
    await proxy.decide(approval, decision)

    said = await asking
    assert [call[0] for call in said.calls] == (["c2"] if decision == "deny" else ["c1", "c2"])
    assert ("was denied" in said.text) == (decision == "deny")
    answers = results(client, [(call[0], "Done") for call in said.calls])
    assert (await proxy.ask(client, user("Go"), *echoed(client, said), *answers))["attempts"] == "1"


async def test_a_custom_call_is_judged_by_its_own_text(start, a):
    proxy = await start(provider_a={"api": "messages"}, approvals={"presets": ["shell"]})
    script = 'await tools.exec_command({cmd: "rm -rf /"})'
    a.script(Reply(Answer("", calls=[Call("exec", {"input": script})])))
    text = await proxy.text(RESPONSES, tools=[{"type": "custom", "name": "exec"}])
    assert ("was denied" in text, "custom_tool_call" in text) == (True, False)
