"""A long history's depth is checked only if it gets in the way. It never crashes a request."""

import json
import sys

import pytest

from proxy.core.mark import MARK

# Around the depth at which the interpreter gives up, where one step may pass and the next fail.
DEPTHS = [300, 600, *range(sys.getrecursionlimit() - 70, sys.getrecursionlimit(), 4)]
DEPTHS += [100_000, 600_000]  # From Python 3.14 on, the decoder goes as deep as the stack lets it.
OTHER = {"chat": "messages", "messages": "responses", "responses": "chat"}


def deep_body(api, depth, text="", size=20_000):
    body = api.body("Hi.", stream=True)
    item = {
        "role": "user",
        "content": [{"type": "text", "text": text + "x" * size, "content": 0}],
    }
    body[api.history] = [item]
    nested = '[{"content":' * (depth // 2) + "0" + "}]" * (depth // 2)
    return json.dumps(body).replace('"content": 0', f'"content": {nested}')


@pytest.mark.parametrize("work", ["passed on", "edited", "translated", "inferred"])
async def test_a_deep_history_is_answered_or_refused(start, api, work):
    proxy = await start(provider_a={"api": OTHER[api.name]} if work == "translated" else {})
    headers = {} if work == "inferred" else {"x-backstay-session": "s"}
    statuses = set()
    for depth in DEPTHS:
        body = deep_body(api, depth, MARK if work == "edited" else "")
        async with proxy.http.post(proxy.url + api.path, data=body, headers=headers) as response:
            statuses.add(response.status)
            text = await response.text()
    assert statuses - {200} == {400}
    assert "nests deeper than 256" in text


@pytest.mark.parametrize(("size", "status"), [(16 * 1024 - 1, 400), (16 * 1024, 200)])
async def test_only_a_long_history_may_pass_the_limit_on_depth(start, a, api, size, status):
    proxy = await start()
    rest = len(json.dumps(json.loads(deep_body(api, 300, size=0))[api.history]))
    body = json.dumps(json.loads(deep_body(api, 300, size=size - rest)))
    async with proxy.http.post(proxy.url + api.path, data=body) as response:
        assert response.status == status
    assert [it.body.decode() for it in a.requests] == [body] * (status == 200)
