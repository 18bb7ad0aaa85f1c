"""Cancel, turns and history repair work the same on a translated stream."""

import json

from proxy.dialects.repair import UNKNOWN_OUTCOME
from proxy.policy.transcript import INCOMPLETE
from proxy.simulator import Answer, Call, Reply
from tests.support.dialogue import assistant, user
from tests.support.rig import read_until

CALLS = [Call("run", {"n": 1}, "c1"), Call("run", {"n": 2}, "c2")]


async def test_a_cancel_is_recorded_and_the_call_that_it_cut_off_gets_a_result(only, a, pair):
    client, target = pair
    proxy = await only(target)
    a.script(Reply(Answer("Checking.", calls=CALLS), fault="hang", after=4))
    response = await proxy.post(client)
    await read_until(response, '"c2"')
    await proxy.act("cancel")
    assert "session_cancelled" in await response.text()
    await a.until(lambda: a.requests[0].abandoned)

    [turn] = (await proxy.session())["turns"]
    assert (turn["outcome"], turn["partial_text"]) == ("cancelled", f"Checking.\n{INCOMPLETE}")
    calls = [(call["id"], call["status"]) for call in turn["tool_calls"]]
    assert calls == [("c1", "delivered"), ("c2", "withheld")]

    history = [
        user("Go"),
        *assistant(client, "Checking.", [("c1", "run", {"n": 1})]),
        user("Well?"),
    ]
    assert (await proxy.ask(client, *history))["attempts"] == "1"
    assert UNKNOWN_OUTCOME in json.dumps(a.requests[1].json)
