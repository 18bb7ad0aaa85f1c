import asyncio
import json
import threading
from itertools import permutations

import pytest

from proxy.core.failure import ProxyError
from proxy.core.request import Request
from proxy.formats import FORMATS, requests
from proxy.relay import frame_buffer
from proxy.relay.offload import HUGE
from proxy.simulator import Answer, Call, Raw, Reply, Status
from proxy.translation.variants import RequestVariants
from tests.support.formats import CHAT, DONE, MESSAGES, chunk
from tests.support.rig import FROM_A, FROM_B

PROMPT = "".join(f"{number} é😀 " for number in range(HUGE // 12))


@pytest.fixture
def stuck_translation(monkeypatch):
    """Translating begins, and goes on only when the test says so."""
    begun, go_on, translate = threading.Event(), threading.Event(), RequestVariants._translated

    def slowly(*arguments, **options):
        begun.set()
        assert go_on.wait(30), "the event loop was blocked"
        return translate(*arguments, **options)

    monkeypatch.setattr(RequestVariants, "_translated", slowly)
    yield begun, go_on
    go_on.set()


async def test_others_are_served_while_a_huge_request_is_translated(start, a, b, stuck_translation):
    begun, go_on = stuck_translation
    proxy = await start(provider_b={"api": "messages"}, target_a={"model": "renamed"})
    a.script(Status(503))
    huge = asyncio.create_task(proxy.ask(CHAT, PROMPT))
    assert await asyncio.to_thread(begun.wait, 30)
    assert (await proxy.ask(CHAT, session="other")).text == FROM_A
    go_on.set()
    assert (await huge).text == FROM_B
    assert a.requests[0].json["messages"][0]["content"] == PROMPT
    assert b.requests[0].json["messages"][0]["content"][0]["text"] == PROMPT


async def test_a_huge_request_that_is_diverted_is_translated_aside_too(start, a, stuck_translation):
    begun, go_on = stuck_translation
    proxy = await start(provider_b={"api": "messages"}, breaker={"failures": 1})
    a.script(Status(503))
    await proxy.ask(MESSAGES)
    huge = asyncio.create_task(proxy.ask(CHAT, PROMPT))
    assert await asyncio.to_thread(begun.wait, 30)
    go_on.set()
    assert (await huge)["routing"] == "diverted"


async def test_a_stop_while_a_huge_request_is_translated_sends_nothing(start, a, stuck_translation):
    begun, go_on = stuck_translation
    proxy = await start(provider_a={"api": "messages"})
    huge = asyncio.create_task(proxy.text(CHAT, PROMPT))
    assert await asyncio.to_thread(begun.wait, 30)
    async with proxy.admin("POST", "sessions/s/stop") as response:
        assert response.status == 200
    assert "session_stopped" in await huge
    go_on.set()
    assert (await proxy.ask(CHAT, PROMPT, session="next")).text == FROM_A
    assert len(a.requests) == 1


@pytest.mark.parametrize("shift", range(4))
def test_a_bad_byte_in_a_long_body_is_found_wherever_characters_fall(shift):
    body = {"model": "m", "x": "." * shift + "😀" * 50_000}
    good = json.dumps(body, ensure_ascii=False).encode()
    assert requests.parse(FORMATS["chat"].endpoint, good).body == good
    with pytest.raises(ProxyError, match=rf"\(byte {len(good) - 6}\)"):
        requests.parse(FORMATS["chat"].endpoint, good[:-3] + good[-2:])


@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_depth_is_limited_exactly_in_a_long_body(opening):
    def nested(depth):
        inner = opening * (depth - 2) + "0" + ("]" if opening == "[" else "}") * (depth - 2)
        return f'{{"model":"m","x":["{"." * 40_000}",{inner}]}}'.encode()

    assert requests.parse(FORMATS["chat"].endpoint, nested(256)).model == "m"
    with pytest.raises(ProxyError, match="deeper than 256"):
        requests.parse(FORMATS["chat"].endpoint, nested(257))


@pytest.fixture
def undecoded_early(monkeypatch):
    monkeypatch.setattr(frame_buffer, "_BATCH", 2)
    monkeypatch.setattr(frame_buffer, "_MOST_DECODED", 3)


@pytest.mark.parametrize("speaks", ["chat", "responses", "messages"])
async def test_an_answer_held_as_bytes_arrives_whole(start, a, api, speaks, undecoded_early):
    words = [f" w{number}" for number in range(20)]
    a.script(Reply(Answer(words, calls=[Call("read", {"path": "x"}, "call_1")]), pace=0.001))
    proxy = await start(route={"delivery": "whole"}, provider_a={"api": speaks})
    said = await proxy.ask(api)
    assert (said.text, [call[1] for call in said.calls]) == ("".join(words), ["read"])


async def test_an_event_that_is_no_piece_is_held_as_it_is(start, a, undecoded_early):
    deep = b'data: {"x":%b%b}\n\n' % (b"[" * 700, b"]" * 700)
    stream = chunk({"content": "Hi"}) * 4 + deep + chunk({}, "stop") + DONE
    a.script(Raw([stream]))
    assert await (await start(route={"delivery": "whole"})).text(CHAT) == stream.decode()


@pytest.mark.parametrize("order", [*permutations(["model", "messages", "odd\0name"])])
async def test_a_long_request_is_renamed_with_nothing_else_changed(start, a, order):
    def body(model):
        history = [{"role": "user", "content": PROMPT[:50_000]}]
        fields = {"model": model, "messages": history, "odd\0name": "\0\ud83d"}
        return json.dumps({name: fields[name] for name in order}, separators=(",", ":")).encode()

    proxy = await start(target_a={"model": "renamed"})
    async with proxy.http.post(proxy.url + CHAT.path, data=body("m")) as response:
        assert response.status == 200
    assert a.requests[0].body == body("renamed")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_renamed_history_is_never_copied(start, a, api, stream, monkeypatch):
    joined, read = [], Request.body.fget

    def body(request):
        joined.append(not isinstance(request.data, bytes))
        return read(request)

    monkeypatch.setattr(Request, "body", property(body))
    proxy = await start(target_a={"model": "renamed"})
    assert (await proxy.ask(api, PROMPT[:50_000], stream=stream)).text == FROM_A
    assert joined and not any(joined)
