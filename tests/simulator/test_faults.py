"""Each step does on the wire what it says."""

import asyncio
import json
from urllib.parse import urlsplit

import aiohttp
import pytest

from proxy.simulator import Answer, Call, Drop, Raw, Reply, Silence, Status

WORDS = Answer(["<1>", "<2>", "<3>"])
FINISHES = ('"finish_reason":"', '"stop_reason":"', '"type":"response.completed"')


def finishes(text):
    return any(finish in text for finish in FINISHES)


async def read_to_the_end(sim, path="/v1/chat/completions", stream=True):
    """Everything on a bare socket, and whether it ended in a reset."""
    address = urlsplit(sim.url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    body = json.dumps({"model": "m", "stream": stream})
    head = f"POST {path} HTTP/1.1\r\nHost: sim\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write((head + body).encode())
    received = b""
    try:
        while chunk := await reader.read(65536):
            received += chunk
    except ConnectionResetError:
        return received, True
    finally:
        writer.close()
    return received, False


@pytest.mark.parametrize("fault", ["close", "error", "garbage", "done"])
@pytest.mark.parametrize("after", [0, 2, 9])
async def test_a_faulty_stream_has_so_many_pieces_and_no_finish(sim, post, path, fault, after):
    sim.script(Reply(WORDS, fault=fault, after=after))

    text = await (await post(path, stream=True)).text()

    assert [word for word in WORDS.text if word in text] == WORDS.text[:after]
    assert not finishes(text)
    assert ("overloaded" in text) == (fault == "error")
    assert ("<garbage>" in text) == (fault == "garbage")
    assert text.endswith(("[DONE]\n\n", '{"type":"message_stop"}\n\n')) == (fault == "done")
    [seen] = sim.requests
    assert (seen.sent, seen.done, seen.abandoned) == (min(after, 3), True, False)


async def test_a_fault_can_land_inside_a_tool_call(sim, post, path):
    sim.script(Reply(Answer("", calls=[Call("shell", "<one><two>")]), fault="done", after=1))

    text = await (await post(path, stream=True)).text()

    assert "shell" in text and "<one>" in text
    assert not any(rest in text for rest in ("<two>", "content_block_stop", "output_item.done"))


@pytest.mark.parametrize("fault", ["close", "garbage"])
async def test_an_unstreamed_body_can_be_undecodable(sim, post, path, fault):
    sim.script(Reply(fault=fault))

    response = await post(path)

    assert response.status == 200
    with pytest.raises(json.JSONDecodeError):
        await response.json()


async def test_an_unstreamed_error_comes_inside_a_200(sim, post, path):
    sim.script(Reply(fault="error"))

    response = await post(path)

    assert response.status == 200
    assert "overloaded" in (await response.json())["error"]["message"].lower()


async def test_an_unstreamed_answer_can_lack_its_finish(sim, post, path):
    sim.script(Reply(WORDS, fault="done"))

    body = await (await post(path)).json()

    assert "<1><2><3>" in str(body)
    assert not body.get("choices", [{}])[0].get("finish_reason")
    assert not body.get("stop_reason")
    assert body.get("status") != "completed"


async def test_a_reset_follows_what_was_sent(sim, path, stream):
    sim.script(Reply(WORDS, fault="reset", after=2))

    received, was_reset = await read_to_the_end(sim, path, stream)

    assert was_reset
    assert received.startswith(b"HTTP/1.1 200")
    assert not stream or b"<2>" in received
    assert not sim.requests[0].abandoned


@pytest.mark.parametrize("reset", [False, True])
async def test_a_drop_sends_nothing(sim, reset):
    sim.script(Drop(reset=reset))

    assert await read_to_the_end(sim) == (b"", reset)
    assert not sim.requests[0].abandoned


async def test_a_gate_holds_a_stream_after_so_many_pieces(sim, post, path):
    gate = asyncio.Event()
    sim.script(Reply(WORDS, after=2, gate=gate))

    response = await post(path, stream=True)
    await response.content.readuntil(b"<2>")
    assert (sim.requests[0].sent, sim.requests[0].done) == (2, False)
    gate.set()

    assert finishes((await response.content.read()).decode())


async def test_delay_and_pace_take_their_time(sim, post):
    sim.script(Reply(WORDS, delay=0.04, pace=0.02))

    await (await post(stream=True)).read()

    [seen] = sim.requests
    assert seen.ended_at - seen.started_at >= 0.07


@pytest.mark.parametrize(
    "step",
    [Silence(), Reply(delay=60), Reply(fault="hang", after=1), Raw([b"a"], then="hang")],
    ids=["silence", "delay", "hang", "raw"],
)
async def test_a_peer_that_leaves_a_wait_is_noticed(sim, post, stream, step):
    async def ask():
        async with post(stream=stream) as response:
            await response.read()

    sim.script(step)
    asking = asyncio.create_task(ask())
    await sim.until(lambda: sim.requests)
    assert not sim.requests[0].done

    asking.cancel()

    await sim.until(lambda: sim.requests[0].done)
    assert sim.requests[0].abandoned


async def test_a_peer_that_does_not_read_holds_the_stream_back(sim, post):
    sim.script(Reply(Answer(["x" * 65536] * 2000)))

    async with post(stream=True):
        await (await post()).read()  # The simulator is free to serve another meanwhile.
    await sim.until(lambda: sim.requests[0].done)

    assert sim.requests[0].abandoned
    assert sim.requests[0].sent < 1000


@pytest.mark.parametrize(
    ("body", "sent", "content_type"),
    [
        ({"a": 1}, b'{"a":1}', "application/json"),
        ([], b"[]", "application/json"),
        ("Bad gateway", b"Bad gateway", "text/plain"),
        (b"\xff", b"\xff", "application/json"),
    ],
)
async def test_a_status_sends_the_given_body_and_headers(sim, post, body, sent, content_type):
    sim.script(Status(502, body, {"retry-after": "3"}))

    response = await post(stream=True)

    assert (response.status, response.headers["Retry-After"]) == (502, "3")
    assert (await response.read(), response.content_type) == (sent, content_type)


async def test_raw_chunks_go_out_exactly_and_wait_for_events(sim, post):
    gate = asyncio.Event()
    sim.script(Raw([b"da", b"ta\r", gate, b"\n"]))

    response = await post()
    assert await response.content.readexactly(5) == b"data\r"
    assert (response.content_type, sim.requests[0].sent) == ("text/event-stream", 2)
    gate.set()

    assert await response.content.read() == b"\n"


async def test_raw_chunks_can_have_any_head_and_end_in_a_reset(sim, post):
    gate = asyncio.Event()
    sim.script(Raw([b"<p>", gate], 503, {"content-type": "text/html"}, then="reset"))

    response = await post()
    gate.set()

    assert (response.status, response.headers.getall("Content-Type")) == (503, ["text/html"])
    with pytest.raises(aiohttp.ClientError):
        await response.read()


def test_a_misspelt_fault_is_refused():
    with pytest.raises(ValueError, match="'hnag'"):
        Reply(fault="hnag")
    with pytest.raises(ValueError, match="'close'"):
        Raw([], then="close")


@pytest.mark.parametrize("stream", [True, False])
async def test_an_answer_can_be_aborted_by_its_finish_or_be_empty(sim, post, path, stream):
    sim.script(Reply(WORDS, fault="abort", after=3), Reply(WORDS, fault="empty"))

    aborted, empty = [await (await post(path, stream=stream)).text() for _ in range(2)]

    assert "<3>" in aborted and ('"abort"' in aborted or "enforcement_failed" in aborted)
    assert "<1>" not in empty and '_tokens":10' not in empty
    assert finishes(empty) or '"status":"completed"' in empty


@pytest.mark.parametrize(
    ("path", "stream"),
    [
        ("/models/m:generateContent", False),
        ("/models/m:streamGenerateContent?alt=sse", True),
        ("/models/m:streamRawPredict", True),
        ("/model/m/converse", False),
        ("/model/m/converse-stream", True),
        ("/model/m/invoke", False),
        ("/model/m/invoke-with-response-stream", True),
        ("/completions", False),
        ("/completions", True),
        ("/audio/speech", True),
        ("/audio/transcriptions", True),
        ("/images/generations", False),
    ],
)
async def test_every_fault_works_at_the_other_endpoints(sim, post, path, stream):
    faults = ("close", "error", "garbage", "done", "abort", "empty")
    sim.script(*(Reply(WORDS, fault=fault, after=2) for fault in faults), Reply(fault="reset"))

    replies = [await post(path, stream=stream) for _ in faults]

    assert {reply.status for reply in replies} == {200}
    cut, error, garbage, *_ = [await reply.read() for reply in replies]
    assert b"verloaded" in error and cut != garbage
    assert not stream or [seen.sent for seen in sim.requests] == [2, 2, 2, 2, 2, 0]
    assert (await read_to_the_end(sim, path, stream))[1]
