"""A file that was uploaded to one Google project goes to no other."""

import pytest

from proxy.simulator import Status

FILE = {"fileData": {"fileUri": "https://generativelanguage.googleapis.com/v1beta/files/f1"}}
RESULT = {"functionResponse": {"name": "fetch", "response": {}, "parts": [FILE]}}


@pytest.mark.parametrize("part", [FILE, RESULT], ids=["in a turn", "in a result"])
async def test_a_fallback_is_not_sent_an_upload(start, a, b, part):
    a.script(Status(503))
    proxy = await start(provider_a={"api": "gemini"}, provider_b={"api": "gemini"})
    url, body = f"{proxy.url}/v1beta/models/m:generateContent", {"contents": [{"parts": [part]}]}

    async with proxy.http.post(url, json=body) as response:
        assert "Skipped 'b': `fileData`" in (await response.json())["error"]["message"]
    assert (len(a.requests), b.requests) == (1, [])
