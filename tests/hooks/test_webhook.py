import asyncio
import base64

import pytest
from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from proxy import create_app
from proxy.config import parse_config
from proxy.server.process import GENERATIONS
from tests.support.formats import CHAT
from tests.support.hops import Tarpit
from tests.support.rig import FROM_A, config_for

SECRET = "whsec_" + base64.b64encode(b"a signing key of a decent length").decode()


@pytest.fixture
async def receiver(aiohttp_server):
    async def receive(request):
        receive.posts.put_nowait((await request.read(), dict(request.headers)))
        return web.Response(status=receive.statuses.pop(0) if receive.statuses else 204)

    app = web.Application()
    app.router.add_post("/events", receive)
    receive.posts, receive.statuses = asyncio.Queue(), []
    receive.hook = {
        "webhook": str((await aiohttp_server(app)).make_url("/events")),
        "secret": SECRET,
    }
    return receive


async def test_the_chosen_events_arrive_signed(start, receiver):
    proxy = await start(hooks=[{**receiver.hook, "events": ["session.*"]}])
    await proxy.text(CHAT, session="é")
    await proxy.act("stop", "é")
    body, headers = await receiver.posts.get()
    event = Webhook(SECRET).verify(body, headers)
    assert (event["type"], event["data"]["session"]) == ("session.stopped", "é")
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body + b" ", headers)


async def test_retries_keep_the_id_and_are_bounded(start, receiver, monkeypatch):
    monkeypatch.setattr("proxy.hooks.webhook._BACKOFF", lambda _: 0)
    receiver.statuses += [503] * 4 + [400]
    proxy = await start(hooks=[receiver.hook])
    for _ in range(3):
        await proxy.act("cancel")
    ids = [(await receiver.posts.get())[1]["webhook-id"] for _ in range(6)]
    assert (len(set(ids[:4])), len(set(ids))) == (1, 3)
    assert await proxy.metric("hook_events_dropped_total", hook="hooks[0]") == 2


async def test_events_that_are_queued_outlast_a_reload(a, b, aiohttp_client, receiver, monkeypatch):
    monkeypatch.setattr("proxy.hooks.registry._FAREWELL_SECONDS", 0)
    receiver.statuses += [503]
    config = parse_config(config_for(a, b, hooks=[{**receiver.hook, "events": ["request.*"]}]))
    client = await aiohttp_client(app := create_app(config, reread=lambda: config))
    await client.post("/v1/chat/completions", json={})
    await app[GENERATIONS].reload()

    first, retried = [(await receiver.posts.get())[1]["webhook-id"] for _ in range(2)]
    assert first == retried


async def test_requests_go_on_while_a_receiver_hangs(start):
    tarpit = Tarpit()
    async with tarpit.serving() as url:
        proxy = await start(hooks=[{"webhook": url, "secret": SECRET, "timeout": 600}])
        assert [(await proxy.ask(CHAT)).text for _ in range(3)] == [FROM_A] * 3
        await tarpit.reached.wait()
        assert (tarpit.connections, tarpit.left.is_set()) == (1, False)
