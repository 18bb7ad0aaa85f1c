"""After commit a stream is complete or ends in an error. It never just stops."""

import asyncio
from unittest.mock import patch

import pytest

from proxy.simulator import Answer, Call, Raw, Reply
from tests.support.formats import CHAT, DONE, MESSAGES, RESPONSES, SDK_ERRORS, chunk, payloads
from tests.support.hops import listening
from tests.support.rig import FROM_A, read_until, results

CALLING = Answer("", calls=[Call("run", {"command": "make test"})])


@pytest.mark.parametrize("fault", ["close", "error", "garbage", "done", "hang"])
async def test_a_break_after_three_words_raises_in_the_sdk(start, a, b, api, fault):
    a.script(Reply(fault=fault, after=3))
    proxy = await start(timeouts={"idle": 0.2}, retry={"attempts": 2})
    with pytest.raises(SDK_ERRORS, match="try again later"):
        await proxy.ask(api)
    turn = await proxy.turn()
    assert (turn["outcome"], turn["target"], len(turn["attempts"])) == ("interrupted", "a", 1)
    assert b.requests == []


async def test_a_reset_ends_in_an_error_event(start, a, api):
    gate = asyncio.Event()
    a.script(Reply(fault="reset", after=3, gate=gate))
    proxy = await start()
    response = await proxy.post(api)
    await read_until(response, "comes")
    gate.set()
    assert "the connection broke" in await response.text()
    assert results(await proxy.turn()) == [("a", "connection")]


async def test_a_messages_error_is_named_and_of_the_type_that_agents_retry(start, a):
    a.script(Reply(fault="close", after=3))
    last = (await (await start()).text(MESSAGES)).split("\n\n")[-2]
    assert last.startswith("event: error\n")
    assert payloads(last)[0]["error"]["type"] == "overloaded_error"


async def test_a_responses_stream_fails_under_the_id_that_it_announced(start, a):
    a.script(Reply(fault="close", after=3))
    events = payloads(await (await start()).text(RESPONSES))
    assert [each["type"] for each in events[-2:]] == ["error", "response.failed"]
    assert events[-1]["response"]["id"] == events[0]["response"]["id"]
    assert events[-1]["response"]["error"]["code"] == "server_error"
    assert [each["sequence_number"] for each in events] == list(range(len(events)))


@pytest.mark.parametrize("fault", ["close", "done"])
async def test_a_half_sent_tool_call_is_never_closed(start, a, api, fault):
    a.script(Reply(CALLING, fault=fault, after=1))
    proxy = await start(provider_a={"trust_end_marker": True})
    text = await proxy.text(api)
    assert (await proxy.turn())["outcome"] == "interrupted"
    for closing in ("content_block_stop", "output_item.done", '"finish_reason":"', "[DONE]"):
        assert closing not in text


async def test_an_end_marker_with_no_finish_names_the_setting(start, a, api):
    a.script(Reply(fault="done", after=6))
    assert "trust_end_marker" in await (await start()).text(api)


@pytest.mark.parametrize("api", [CHAT, MESSAGES])
async def test_a_trusted_end_marker_completes_the_answer(start, a, api):
    a.script(Reply(fault="done", after=6))
    said = await (await start(provider_a={"trust_end_marker": True})).ask(api)
    assert (said.text, said.stop) in ((FROM_A, "stop"), (FROM_A, "end_turn"))


@pytest.mark.parametrize("missing", ["response.output_text.done", "response.completed"])
async def test_a_trusted_end_marker_completes_a_response(start, a, missing):
    proxy = await start(provider_a={"trust_end_marker": True})
    whole = await proxy.text(RESPONSES)
    a.script(Raw([whole[: whole.index(f"event: {missing}")].encode(), DONE]))
    assert (await proxy.ask(RESPONSES)).text == FROM_A


async def test_a_trusted_end_marker_accepts_a_whole_tool_call(start, a):
    a.script(Reply(CALLING, fault="done", after=2))
    said = await (await start(provider_a={"trust_end_marker": True})).ask(CHAT)
    assert (said.stop, said.calls[0][2]) == ("tool_calls", {"command": "make test"})


@pytest.mark.parametrize("ending", ["end", "hang", "reset", "garbage"])
@pytest.mark.parametrize(
    ("api", "marker"), [(CHAT, "data: [DONE]"), (MESSAGES, "event: message_st")]
)
async def test_a_finished_answer_gets_its_missing_end_marker(start, a, api, marker, ending):
    proxy = await start(timeouts={"idle": 0.3})
    whole = await proxy.text(api)
    finished, gate = whole[: whole.rindex(marker)], asyncio.Event()
    tail = [b"data: {oops\n\n"] if ending == "garbage" else []
    a.script(Raw([finished.encode(), gate, *tail], then="end" if tail else ending))
    response = await proxy.post(api)
    first = await read_until(response, finished[-40:])
    gate.set()
    assert first + await response.text() == whole
    assert (await proxy.turn(2))["outcome"] == "ok"


async def test_a_last_event_that_lacks_its_blank_line_still_counts(start, a, api):
    proxy = await start()
    whole = (await proxy.text(api)).removesuffix(DONE.decode())
    a.script(Raw([whole.rstrip().encode()]))
    assert (await proxy.ask(api)).text == FROM_A


async def test_a_provider_that_lingers_after_the_end_holds_nobody_up(start, a):
    a.script(Raw([chunk({"content": "Hi"}, "stop"), DONE], then="hang"))
    assert (await (await start()).text(CHAT)).endswith("[DONE]\n\n")
    await a.until(lambda: a.requests[0].abandoned)


async def test_one_finished_choice_of_two_is_not_a_complete_answer(start, a):
    a.script(Raw([chunk({"content": "One"}, "stop"), chunk({"content": "Tw"}, index=1)]))
    assert "error" in payloads(await (await start()).text(CHAT, n=2))[-1]


async def test_a_provider_that_ignores_n_still_answers(start, a):
    assert (await (await start()).ask(CHAT, n=2)).text == FROM_A


async def test_idle_counts_from_each_piece(start, a, api):
    a.script(Reply(Answer(["x"] * 12), pace=0.1))
    assert (await (await start(timeouts={"idle": 1})).ask(api)).text == "x" * 12


async def test_pings_do_not_count_as_content(start, a):
    pings = [asyncio.Event() for _ in range(500)]
    a.script(Raw([chunk({"content": "Hi"}), *(x for at in pings for x in (b": ping\n\n", at))]))
    proxy = await start(timeouts={"idle": 0.3}, heartbeat=0.02)
    text, waiting = "", iter(pings)
    async for line in (await proxy.post(CHAT)).content:
        text += line.decode()
        if line == b": keep-alive\n":
            next(waiting).set()
    assert "timeouts.idle" in text
    assert text.count(": ping") > 1


HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def chunked(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


async def test_a_finish_that_arrived_just_before_a_break_is_not_lost(start):
    committing, broken = asyncio.Event(), asyncio.Event()

    async def provider(reader, writer):
        await reader.readuntil(b"}")
        writer.write(HEAD + chunked(chunk({"role": "assistant", "content": "Hi"})))
        await committing.wait()
        writer.write(chunked(chunk(finish="stop")))
        writer.write_eof()
        await reader.read()
        broken.set()

    async def slow_disk(*_):
        committing.set()
        await broken.wait()

    async with listening(provider) as url:
        proxy = await start(provider_a={"base_url": url, "api": "chat"})
        with patch("proxy.relay.delivery.Delivery.commit", slow_disk):
            assert (await proxy.ask(CHAT)).stop == "stop"


async def test_broken_chunk_framing_is_reported_at_once(start):
    seen = asyncio.Event()

    async def provider(reader, writer):
        writer.write(HEAD + chunked(chunk({"content": "Hi"})))
        await seen.wait()
        writer.write(b"ZZZ\r\n")
        await reader.read()

    async with listening(provider) as url:
        proxy = await start(provider_a={"base_url": url})
        response = await proxy.post(CHAT)
        seen.set()
        assert "not readable HTTP" in await response.text()


def whole_call(index, arguments="{}"):
    function = {"name": "run", "arguments": arguments}
    return {"tool_calls": [{"index": index, "id": f"c{index}", "function": function}]}


@pytest.mark.parametrize(("arguments", "outcome"), [('{"a', "interrupted"), ("{}", "ok")])
async def test_a_call_that_begins_after_a_finish_must_be_whole_too(start, a, arguments, outcome):
    calls = [chunk(whole_call(0), "tool_calls"), chunk(whole_call(1, arguments))]
    a.script(Raw([chunk({"content": "Hi"}), *calls, DONE]))
    proxy = await start()
    assert ("[DONE]" in await proxy.text(CHAT)) == (outcome == "ok")
    assert (await proxy.turn())["outcome"] == outcome


async def test_choices_that_a_target_adds_are_waited_for(start, a):
    a.script(Raw([chunk({"content": "One"}, "stop"), chunk({"content": "Tw"}, index=1)]))
    proxy = await start(target_a={"params": {"n": 2}})
    assert "error" in payloads(await proxy.text(CHAT))[-1]


async def test_a_trusted_end_marker_hides_neither_an_error_nor_an_empty_stream(start, a):
    error = b'error: {"code": 500, "message": "Broke."}\n\n'
    a.script(Raw([chunk({"content": "Half"}), error, DONE]), Raw([DONE]))
    proxy = await start(provider_a={"trust_end_marker": True})
    assert "Broke." in payloads(await proxy.text(CHAT))[-1]["error"]["message"]
    assert (await proxy.ask(CHAT))["target"] == "b"


async def test_a_keep_alive_with_an_empty_object_breaks_nothing(start, a, api):
    proxy = await start()
    first, rest = (await proxy.text(api)).encode().split(b"\n\n", 1)
    a.script(Raw([first + b"\n\n", b"event: ping\ndata: {}\n\n", rest]))
    assert (await proxy.ask(api)).text == FROM_A
