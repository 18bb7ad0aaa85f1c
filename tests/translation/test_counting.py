"""A count of tokens is estimated, and says so, where no target can give one."""

import pytest

from proxy.simulator import Status
from tests.support.dialogue import user
from tests.support.formats import MESSAGES, RESPONSES

PATHS = {MESSAGES: "/v1/messages/count_tokens", RESPONSES: "/v1/responses/input_tokens"}


async def count(proxy, api, *turns):
    headers = {"x-backstay-session": "s"}
    response = await proxy.http.post(proxy.url + PATHS[api], json=api.body(*turns), headers=headers)
    body = await response.json()
    assert body.get("estimated", False) == ("x-backstay-estimated" in response.headers)
    return body["input_tokens"], body.get("estimated", False)


@pytest.mark.parametrize("api", PATHS, ids=lambda each: each.name)
async def test_an_estimate_follows_the_length_of_the_text(start, a, api):
    proxy = await start(provider_a={"api": "chat"}, provider_b={"api": "chat"})
    tokens, estimated = await count(proxy, api, "word " * 1000)
    assert (1000 <= tokens <= 1500, estimated, a.requests) == (True, True, [])
    assert (await proxy.turn())["outcome"] == "ok"


async def test_an_image_does_not_count_as_its_bytes(start):
    proxy = await start(provider_a={"api": "chat"}, provider_b={"api": "chat"})
    source = {"type": "base64", "media_type": "image/png", "data": "A" * 400_000}
    tokens, _ = await count(proxy, MESSAGES, user([{"type": "image", "source": source}]))
    assert tokens < 2000


async def test_the_primary_counts_unless_it_is_down_or_the_session_has_left_it(start, a):
    proxy = await start(provider_b={"api": "chat"}, sticky={"threshold": 1})
    assert await count(proxy, MESSAGES) == (10, False)
    a.script(Status(503), Status(503))
    assert (await count(proxy, MESSAGES))[1]
    await proxy.ask(MESSAGES)
    assert ((await count(proxy, MESSAGES))[1], len(a.requests)) == (True, 3)
