"""The endpoints that a route's `endpoints` opens."""

import asyncio
import json
import socket

import aiohttp
import openai
import pytest
from yarl import URL

from proxy.config.routes import ENDPOINT_GROUPS
from proxy.simulator import Raw, Reply, Status
from tests.support.clients import PRICE, key, with_clients
from tests.support.formats import openai_client
from tests.support.rig import FROM_A, FROM_B, read_until, results

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

OPEN = {"endpoints": list(ENDPOINT_GROUPS)}
BYTES = bytes(range(256)) + b'\r\n--x\r\nContent-Disposition: form-data; name="model"\r\n\r\n'
FILE = ("été.png", BYTES * 1000, "image/png")
SPEECH = {"model": "m", "input": "Hello", "voice": "alloy"}
BUDGET = {"usd": 1000, "per": "day"}
SESSION = {"x-backstay-session": "s"}


def spoken(text):
    first, *rest = text.split()
    return b"".join(b"\xff\xfb" + it.encode() for it in (first, *(f" {it}" for it in rest)))


async def joined(stream, text):
    return "".join([text(it) async for it in await stream])


CALLS = {
    "completions": lambda it: it.completions.create(model="m", prompt="Hi"),
    "moderations": lambda it: it.moderations.create(model="m", input="Hi"),
    "images/generations": lambda it: it.images.generate(model="m", prompt="A cat"),
    "images/edits": lambda it: it.images.edit(model="m", prompt="A cat", image=[FILE, FILE]),
    "images/variations": lambda it: it.images.create_variation(model="m", image=FILE),
    "audio/speech": lambda it: it.audio.speech.create(**SPEECH),
    "audio/transcriptions": lambda it: it.audio.transcriptions.create(model="m", file=FILE),
    "audio/translations": lambda it: it.audio.translations.create(model="m", file=FILE),
    "rerank": lambda it: it.post("/rerank", cast_to=object, body={"model": "m", "query": "q"}),
}


def speak(proxy, **options):
    return proxy.http.post(f"{proxy.url}/v1/audio/speech", json=SPEECH, **options)


async def usage(proxy):
    await proxy.turn()
    return (await proxy.get("usage"))["data"]


@pytest.mark.parametrize("path", CALLS)
async def test_each_falls_back_with_its_targets_model_and_params(start, a, b, path):
    a.script(Status(503))
    proxy = await start(
        route=OPEN,
        provider_b={"api": "responses"},
        target_b={"model": "other", "params": {"user": "ops"}},
    )
    async with openai_client(proxy.url) as client:
        await CALLS[path](client)
    (first,), (second,) = a.requests, b.requests
    assert (first.model, first.path, second.path) == ("m", f"/v1/{path}", f"/v1/{path}")
    assert second.json == first.json | {"model": "other", "user": "ops"}
    turn = await proxy.turn()
    assert (turn["endpoint"], turn["outcome"]) == (path, "ok")
    assert results(turn) == [("a", "server"), ("b", "ok")]
    assert await proxy.metric("requests_total", outcome="ok") == 1


@pytest.mark.parametrize("others", [[], ["audio"]])
async def test_a_route_that_has_not_opened_one_says_so(start, a, others):
    targets = [{"provider": "a"}]
    routes = [{"model": "m", "targets": targets, "endpoints": "images"}]
    proxy = await start(routes=[*routes, {"model": "n", "targets": targets, "endpoints": others}])
    async with speak(proxy) as response:
        assert (response.status, a.requests) == (404, [])
        assert "`audio`" in (text := await response.text()) and "`endpoints`" in text


async def test_a_provider_of_another_format_is_skipped(start, a, b):
    proxy = await start(route=OPEN, provider_a={"api": "messages"})
    async with speak(proxy) as response:
        assert (await response.read(), a.requests) == (spoken(FROM_B), [])


async def test_a_form_keeps_its_file_and_takes_params_of_any_shape(start, a, python_hook):
    params = {"language": None, "temperature": 0.5, "include": ["x", "y"], "vad": {"on": True}}
    source = (
        "class Hook:\n"
        "    async def before_request(self, it):\n"
        "        return it.body['prompt'] == 'no' and str(it.body['file']['size']) or None\n"
        "hook = Hook()"
    )
    proxy = await start(route=OPEN, target_a={"params": params}, hooks=[python_hook(source)])
    async with openai_client(proxy.url) as client:
        ask = client.audio.transcriptions.with_raw_response.create
        fields = {"model": "m", "file": FILE, "language": "fr", "include": ["logprobs"]}
        reply = await ask(**fields, prompt="bsy_ é\r\n", response_format="text")
        with pytest.raises(openai.BadRequestError, match=f"request_refused: {len(FILE[1])}"):
            await ask(**fields, prompt="no")
    assert (reply.text, reply.headers["content-type"]) == (
        f"{FROM_A}\n",
        "text/plain; charset=utf-8",
    )
    (seen,) = a.requests
    assert 'filename="été.png"\r\nContent-Type: image/png\r\n\r\n'.encode() + FILE[1] in seen.body
    assert seen.json == {
        "model": "m",
        "prompt": "bsy_ é\r\n",
        "response_format": "text",
        "temperature": "0.5",
        "include[]": ["x", "y"],
        "vad[on]": "true",
    }


def form(*dispositions):
    head = "--x\r\nContent-Disposition: form-data; "
    return "".join(f"{head}{it}\r\n\r\n{at}\r\n" for at, it in enumerate(dispositions)) + "--x--"


async def test_a_second_model_never_reaches_a_provider(start, a):
    proxy = await start(route=OPEN)
    url, headers = (
        f"{proxy.url}/v1/images/edits",
        {"content-type": "multipart/form-data;boundary=x"},
    )
    seconds = ["model", '"Model"', '"model[]"', '"model "', '"model"; filename="a"']
    bad = [form('name="model"', f"name={it}") for it in seconds]
    for body in (*bad, form('name="model"')[:-5], form(*["name=a"] * 1001), ""):
        async with proxy.http.post(url, data=body, headers=headers) as response:
            assert (response.status, a.requests) == (400, []), body
    hidden = form('name="model"', "name=\"a\"; name*=UTF-8''model") + "\r\n" + form("name=model")
    await proxy.http.post(url, data=hidden, headers=headers)
    await proxy.http.post(url, data='{"model": "first", "model": "last"}')
    assert [(it.model, it.body.count(b"model")) for it in a.requests] == [("0", 1), ("last", 1)]


@pytest.mark.parametrize(
    ("route", "target", "sent"),
    [({}, {}, None), ({}, {"model": "dall-e-2"}, "dall-e-2"), ({"model": "art"}, {}, "art")],
)
async def test_a_request_may_leave_out_a_default_model(start, a, route, target, sent):
    proxy = await start(route=OPEN | route, target_a=target)
    async with openai_client(proxy.url) as client:
        await client.moderations.create(input="Hi")
        await client.images.generate(prompt="A cat")
        await client.images.edit(prompt="A cat", image=FILE)
    assert [it.model for it in a.requests] == [sent] * 3


async def test_sound_flows_as_it_comes(start, a):
    a.script(Reply(gate=(gate := asyncio.Event()), after=1))
    proxy = await start(route=OPEN)
    async with speak(proxy) as response:
        first = await response.content.readexactly(6)
        gate.set()
        assert first + await response.content.read() == spoken(FROM_A)
        assert (response.content_type, response.headers["x-backstay-target"]) == ("audio/mpeg", "a")


@pytest.mark.parametrize(
    ("step", "route"),
    [
        (Reply(fault="reset"), {}),
        (Reply(fault="empty"), {}),
        (Reply(fault="hang"), {}),
        (Raw([b"<html>"], headers={"Content-Type": "text/html"}), {}),
        (Raw([b'{"error": "busy"}'], headers={"Content-Type": "application/json"}), {}),
        (Reply(fault="reset", after=2), {"delivery": "whole"}),
    ],
)
async def test_sound_that_breaks_before_any_is_sent_falls_back(start, a, step, route):
    a.script(step)
    proxy = await start(route=OPEN | route, target_a={"timeouts": {"unstreamed": 0.2}})
    async with speak(proxy) as response:
        assert (await response.read(), response.content_type) == (spoken(FROM_B), "audio/mpeg")


@pytest.mark.parametrize("cause", ["reset", "hang", "cancel", "stop"])
async def test_sound_that_is_cut_never_looks_whole(start, a, b, cause):
    gate, is_fault = asyncio.Event(), cause in ("reset", "hang")
    a.script(Reply(fault=cause if is_fault else "hang", gate=gate, after=1))
    proxy = await start(route=OPEN, timeouts={"idle": 0.2 if cause == "hang" else 60})
    async with speak(proxy, headers=SESSION) as response:
        await response.content.readexactly(6)
        gate.set() if is_fault else await proxy.act(cause)
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.content.read()
    outcome = "interrupted" if is_fault else "cancelled"
    assert ((await proxy.turn())["outcome"], b.requests) == (outcome, [])


async def test_a_cut_is_a_reset_where_a_close_would_end_the_body(launch, a):
    a.script(Reply(fault="reset", gate=(gate := asyncio.Event()), after=1))
    url, body, loop = (
        URL((await launch(route=OPEN)).url),
        json.dumps(SPEECH),
        asyncio.get_running_loop(),
    )
    with socket.create_connection((url.host, url.port)) as client:
        head = f"POST /v1/audio/speech HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        client.sendall((head + body).encode())
        client.setblocking(False)
        assert b" 200 " in await loop.sock_recv(client, 4096)
        gate.set()
        with pytest.raises(ConnectionResetError):
            while await loop.sock_recv(client, 4096):
                pass


STREAMS = {
    "completions": lambda it: joined(
        it.completions.create(model="m", prompt="Hi", stream=True),
        lambda chunk: chunk.choices[0].text,
    ),
    "transcriptions": lambda it: joined(
        it.audio.transcriptions.create(model="m", file=FILE, stream=True),
        lambda event: getattr(event, "delta", ""),
    ),
}


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("fault", ["close", "reset", "error", "garbage", "done", "abort"])
async def test_events_that_break_early_fall_back(start, a, name, fault):
    a.script(Reply(fault=fault))
    proxy = await start(route=OPEN, **with_clients(budget=BUDGET))
    async with openai_client(proxy.url, "key-red") as client:
        assert await STREAMS[name](client) == FROM_B
    used, row = (await proxy.turn())["usage"], (await usage(proxy))[-1]
    assert row["usd"] == used["input"] + used["output"] > used["input"] > 0


@pytest.mark.parametrize("fault", ["close", "reset", "error", "garbage", "done", "abort"])
async def test_events_that_break_later_end_in_an_error(start, a, fault):
    a.script(Reply(fault=fault, gate=(gate := asyncio.Event()), after=1))
    proxy = await start(route=OPEN)
    async with openai_client(proxy.url) as client:
        stream = await client.completions.create(model="m", prompt="Hi", stream=True)
        gate.set()
        with pytest.raises(openai.APIError, match="try again later"):
            _ = [it async for it in stream]
    assert (await proxy.turn())["outcome"] == "interrupted"


async def test_a_stream_of_images_is_charged_by_its_last_event(start, a):
    used = {"input_tokens": 3, "output_tokens": 4}
    events = [{"type": "image_generation.partial_image", "b64_json": "A" * 2_000_000}]
    events += [{"type": "image_generation.completed", "b64_json": "B", "usage": used}]
    a.script(Raw([f"event: {it['type']}\ndata: {json.dumps(it)}\n\n".encode() for it in events]))
    proxy = await start(route=OPEN, **with_clients(budget=BUDGET))
    async with openai_client(proxy.url, "key-red") as client:
        stream = await client.images.generate(model="m", prompt="A cat", stream=True)
        assert [it.b64_json async for it in stream] == [it["b64_json"] for it in events]
    assert ("stream_options" in a.requests[0].json, (await usage(proxy))[0]["usd"]) == (False, 7)


async def test_a_client_that_leaves_before_the_count_still_pays(start, a):
    a.script(Reply(fault="hang", after=1))
    proxy = await start(route=OPEN, **with_clients(budget=BUDGET))
    data = aiohttp.FormData({"model": "m", "stream": "true"})
    data.add_field("file", FILE[1], filename="a.mp3")
    url = f"{proxy.url}/v1/audio/transcriptions"
    async with proxy.http.post(url, data=data, headers=key()) as response:
        await read_until(response, "This")
    assert 300 < (await usage(proxy))[0]["usd"] < 400


async def test_a_reply_that_is_held_is_bounded(start, a):
    a.script(Raw([b" " * 2000], then="hang"))
    proxy = await start(route=OPEN, limits={"body": 1000})
    async with openai_client(proxy.url) as client:
        await CALLS["rerank"](client)
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "ok")]


async def test_a_price_for_each_request_spends_a_budget(start, a):
    a.script(Status(503))
    fee = {"price": {"request": 0.5}}
    settings = with_clients(budget={"usd": 1, "per": "day"}) | {"target_a": fee, "target_b": fee}
    proxy = await start(route=OPEN, **settings)
    for expected in (b"\xff\xfb", b"\xff\xfb", b"budget_exceeded"):
        async with speak(proxy, headers=key()) as response:
            assert expected in await response.read()
    assert [(it["usd"], it["input"], it["unpriced"]) for it in await usage(proxy)] == [
        (0.5, 0, 0)
    ] * 2


async def test_it_is_paid_for_each_image(start):
    fee = {"price": {"request": 0.5}}
    settings = with_clients(budget={"usd": 3, "per": "day"}) | {"target_a": fee, "target_b": fee}
    proxy = await start(route=OPEN, **settings)
    async with openai_client(proxy.url, "key-red") as client:
        await client.images.generate(model="m", prompt="A cat", n=2)
        await client.images.edit(model="m", prompt="A cat", image=FILE, n=4)
        with pytest.raises(openai.APIStatusError, match="budget_exceeded"):
            await client.images.generate(model="m", prompt="A cat")
    assert (await usage(proxy))[0]["usd"] == 3


async def test_it_adds_to_the_price_of_tokens(start):
    proxy = await start(route=OPEN, target_a={"price": PRICE["price"] | {"request": 0.5}})
    async with openai_client(proxy.url) as client:
        made = await CALLS["images/generations"](client)
    assert (await usage(proxy))[0]["usd"] == made.usage.total_tokens + 0.5


async def test_under_a_budget_nothing_without_tokens_is_free(start, a):
    proxy = await start(route=OPEN, **with_clients(budget=BUDGET))
    a.script(Raw([b'{"data": [{"url": "a"}]}']))

    def text(client):
        return client.audio.transcriptions.create(model="m", file=FILE, response_format="text")

    async with openai_client(proxy.url, "key-red") as client:
        for call in (
            CALLS["audio/speech"],
            CALLS["moderations"],
            text,
            CALLS["images/generations"],
        ):
            with pytest.raises(openai.BadRequestError, match=r"price_unknown.*request: USD"):
                await call(client)
    assert [it.path for it in a.requests] == ["/v1/images/generations"]


async def test_a_listed_price_counts_only_if_it_is_by_the_token(start, a):
    used = {"input_tokens": 10**6, "input_token_details": {"audio_tokens": 10**6}}
    a.script(Status(200, {"text": "Hi", "usage": used}))
    proxy = await start(
        routes=[{"model": "*", "targets": [{"provider": "a"}], **OPEN}],
        provider_a={"preset": "openai", "api": "chat"},
        clients={"red": {"key": "k", "budget": BUDGET}},
    )
    async with openai_client(proxy.url, "k") as client:
        await client.audio.transcriptions.create(model="gpt-4o-transcribe", file=FILE)
        with pytest.raises(openai.BadRequestError, match="price_unknown"):
            await client.audio.transcriptions.create(model="whisper-1", file=FILE)
    assert (len(a.requests), (await usage(proxy))[0]["usd"]) == (1, 6)


@pytest.mark.parametrize("price", [{}, {"input": 1}, {"request": 1, "cache_read": 1}])
async def test_half_a_price_is_refused(start, price):
    with pytest.raises(Exception, match="both input and output, or request alone"):
        await start(target_a={"price": price})


@pytest.mark.parametrize("deployment", [None, "mine"])
async def test_azures_client_reaches_every_endpoint(start, a, deployment):
    proxy = await start(route=OPEN, clients={"red": {"key": "k"}})
    async with openai.AsyncAzureOpenAI(
        azure_endpoint=proxy.url,
        azure_deployment=deployment,
        api_key="k",
        api_version="2024-10-21",
        max_retries=0,
    ) as client:
        hello = [{"role": "user", "content": "Hi"}]
        chunks = client.chat.completions.create(model="m", messages=hello, stream=True)
        assert await joined(chunks, lambda it: it.choices[0].delta.content or "") == FROM_A
        await client.embeddings.create(model="m", input="Hi")
        for call in CALLS.values():
            await call(client)
        assert (await client.responses.create(model="m", input="Hi")).output_text == FROM_A
        assert (await client.models.retrieve("m")).id == "m"
    by_body = {"/v1/moderations", "/v1/images/variations", "/v1/rerank", "/v1/responses"}
    for seen in a.requests:
        assert seen.model == ("m" if seen.path in by_body else deployment or "m")
        assert not seen.query and "api-key" not in seen.headers


async def test_a_stream_that_ends_between_two_choices_is_not_whole(start, a):
    a.script(Raw([b'data: {"choices": [{"index": 0, "text": "x", "finish_reason": "stop"}]}\n\n']))
    proxy = await start(route=OPEN)
    async with openai_client(proxy.url) as client:
        stream = client.completions.create(model="m", prompt="Hi", n=2, stream=True)
        with pytest.raises(openai.APIError, match="ended before its answer"):
            await joined(stream, str)


async def test_a_stream_that_ends_between_two_images_is_not_whole(start, a):
    a.script(Raw([b'data: {"type": "image_generation.completed", "b64_json": "eA=="}\n\n']))
    proxy = await start(route=OPEN)
    async with openai_client(proxy.url) as client:
        stream = client.images.generate(model="m", prompt="A cat", n=2, stream=True)
        with pytest.raises(openai.APIError, match="ended before its answer"):
            await joined(stream, str)
