"""A continued answer claims nothing that is untrue."""

import pytest

from proxy.simulator import Answer, Raw, Reply
from tests.support.formats import CHAT, RESPONSES
from tests.support.rig import events_of, results
from tests.translation.scripts import chat, message, responses

REFUSALS = {
    CHAT: chat(True, {"refusal": "I cannot."}),
    RESPONSES: responses(True, message({"type": "refusal", "refusal": "I cannot."})),
}


@pytest.mark.parametrize("client", REFUSALS, ids=lambda each: each.name)
async def test_a_refusal_to_go_on_is_not_spliced_in_as_text(start, a, b, client):
    proxy = await start(target_b={"continuation": "prompt"})
    a.script(Reply(Answer(["Red, ", "never"]), fault="close", after=1))
    b.script(REFUSALS[client])
    text = await proxy.text(client)
    assert ("Red, " in text, "not." in text, "try again later" in text) == (True, False, True)
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "malformed")]


async def test_the_id_of_an_item_that_a_seam_added_reaches_no_provider(start, a, b):
    proxy = await start(target_b={"continuation": "prefill"})
    a.script(Raw((await events_of(proxy, a, RESPONSES, Answer("One")))[:-1]))
    b.script(Reply(Answer(" two")))
    final = (await proxy.ask(RESPONSES)).final
    added = {"type": "message", "id": final.output[1].id, "role": "assistant", "content": " two"}
    await proxy.ask(RESPONSES, "Hello", added, "Go on", session="later")
    assert "id" not in a.requests[-1].json["input"][1]
    assert final.store is False
