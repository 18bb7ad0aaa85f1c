"""A Gemini turn that has lost its first call to a denial can still be sent back."""

import json

import pytest

from proxy.simulator import Answer, Call, Reply
from tests.support.formats import payloads

ASKED = {"role": "user", "parts": [{"text": "Go"}]}
TOOLS = [{"functionDeclarations": [{"name": "drop"}, {"name": "look"}]}]
RULES = {"rules": [{"name": "never", "tool": "drop", "action": "deny"}]}


@pytest.mark.parametrize(("target", "vendor"), [("gemini", "google"), ("messages", "anthropic")])
async def test_the_call_after_a_denied_one_is_taken_back(start, a, stream, target, vendor):
    a.vendor = vendor
    a.script(Reply(Answer("", "Hm", [Call("drop", {}), Call("look", {})])))
    proxy = await start(provider_a={"api": target}, approvals=RULES)

    async def ask(*contents):
        action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        url = f"{proxy.url}/v1beta/models/gemini-3-pro:{action}"
        async with proxy.http.post(url, json={"contents": contents, "tools": TOOLS}) as response:
            text = await response.text()
        chunks = payloads(text) if stream else [json.loads(text)]
        return [part for each in chunks for part in each["candidates"][0]["content"]["parts"]]

    parts = await ask(ASKED)
    [call] = [part["functionCall"] for part in parts if "functionCall" in part]
    result = {"functionResponse": {"name": call["name"], "response": {"output": "Seen"}}}
    await ask(ASKED, {"role": "model", "parts": parts}, {"role": "user", "parts": [result]})

    assert call["name"] == "look"
    assert [type(each.step) for each in a.requests] == [Reply, Reply]
    if target == "messages":
        assert a.requests[1].json["messages"][1]["content"][0]["type"] == "thinking"
