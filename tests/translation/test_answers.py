"""A target's answer reaches a client of any format, and means the same."""

import asyncio

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Status
from tests.support.dialogue import reasoning, tokens, tool
from tests.support.formats import (
    CHAT,
    DONE,
    FORMATS,
    MESSAGES,
    RESPONSES,
    SDK_ERRORS,
    chunk,
    event,
    payloads,
)
from tests.support.rig import FROM_B, read_until, results

CALLS = [Call("weather", {"city": "Oslo"}), Call("weather", {"city": "Łódź"})]
FULL = Answer("I will look.", reasoning="Two cities, two calls.", calls=CALLS)
CALLED = {"chat": "tool_calls", "responses": "completed", "messages": "tool_use"}
CLOSES_A_CALL = {"responses": "response.output_item.done", "messages": "content_block_stop"}


def piece(index, arguments, call_id=None):
    function = {"arguments": arguments} | ({"name": "weather"} if call_id else {})
    return chunk({"tool_calls": [{"index": index, "id": call_id, "function": function}]})


@pytest.fixture(params=[MESSAGES, RESPONSES], ids=lambda each: each.name)
def client(request):
    """A client that is not of the chat format."""
    return request.param


@pytest.mark.parametrize("target", FORMATS, ids=lambda each: each.name)
async def test_text_reasoning_parallel_calls_and_usage_arrive(only, a, api, target, stream):
    proxy = await only(target)
    a.script(Reply(FULL))
    said = await proxy.ask(api, stream=stream, tools=[tool(api)])

    assert a.requests[0].path == target.path
    assert (said.text, reasoning(api, said)) == (FULL.text, FULL.reasoning)
    assert [call[1:] for call in said.calls] == [(call.name, call.arguments) for call in CALLS]
    assert len({call[0] for call in said.calls}) == 2
    assert (said.stop, tokens(api, said)) == (CALLED[api.name], (10, 11))
    assert (await proxy.turn())["usage"]["output"] == 11


async def test_a_fallback_in_another_format_rescues_unseen(start, a, pair):
    client, target = pair
    proxy = await start(provider_a={"api": client.name}, provider_b={"api": target.name})
    a.script(Reply(fault="error"))
    said = await proxy.ask(client)
    assert (said.text, said["routing"]) == (FROM_B, "rescued")


async def test_words_are_passed_on_as_they_come(only, a, pair):
    client, target = pair
    proxy = await only(target)
    a.script(Reply(Answer("one two three"), fault="hang", after=2))
    async with proxy.post(client) as response:
        assert "three" not in await read_until(response, " two")
    await a.until(lambda: a.requests[0].abandoned)


@pytest.mark.parametrize("fault", ["close", "done", "error"])
async def test_a_stream_with_no_finish_ends_in_an_error(only, a, pair, fault):
    client, target = pair
    proxy = await only(target)
    a.script(Reply(fault=fault, after=3), repeat=True)
    text = await proxy.text(client)
    assert "try again later" in text
    assert not any(end in text for end in ("end_turn", '"stop"', "response.completed"))
    with pytest.raises(SDK_ERRORS):
        await proxy.ask(client)


async def test_a_chat_clients_calls_count_from_zero_in_every_piece(only, a):
    proxy = await only(MESSAGES)
    a.script(Reply(Answer("I will look.", calls=CALLS)))
    chunks = payloads(await proxy.text(CHAT))
    pieces = [call for each in chunks for call in each["choices"][0]["delta"].get("tool_calls", ())]
    assert [each["index"] for each in pieces] == [0, 0, 0, 1, 1, 1]


async def test_a_call_that_ends_in_stop_is_still_tool_use(only, a):
    proxy = await only(CHAT)
    a.script(Raw([piece(0, '{"city": "Oslo"}', "c"), chunk(finish="stop"), DONE]))
    assert (await proxy.ask(MESSAGES)).stop == "tool_use"


async def test_calls_that_are_mixed_or_have_no_arguments_come_out_whole(only, a, client):
    proxy = await only(CHAT)
    mixed = [piece(0, '{"city":', "c0"), piece(1, '{"city":', "c1"), piece(2, "", "c2")]
    a.script(Raw([*mixed, piece(1, '"B"}'), piece(0, '"A"}'), chunk(finish="tool_calls"), DONE]))
    calls = (await proxy.ask(client)).calls
    assert [(i, arguments) for i, _, arguments in calls] == [
        ("c0", {"city": "A"}),
        ("c1", {"city": "B"}),
        ("c2", {}),
    ]


async def test_calls_that_each_come_with_a_finish_of_their_own_all_arrive(only, a, client):
    proxy = await only(CHAT)
    finish = chunk(finish="tool_calls")
    a.script(Raw([piece(0, "{}", "c0"), finish, piece(0, "{}", "c1"), finish, DONE]))
    said = await proxy.ask(client)
    assert ([call[0] for call in said.calls], said.stop) == (["c0", "c1"], CALLED[client.name])


async def test_a_messages_client_gets_ids_that_its_own_vendor_takes(only, a):
    proxy = await only(CHAT)
    a.script(
        Reply(
            Answer("", calls=[Call("weather", {"n": n}, id="functions.weather:0") for n in (1, 2)])
        ),
        repeat=True,
    )
    ids = [call[0] for _ in "12" for call in (await proxy.ask(MESSAGES, stream=False)).calls]
    assert len(set(ids)) == 4
    assert all(each.isalnum() for each in ids)


async def test_broken_arguments_are_an_error_for_a_messages_client(only, a):
    proxy = await only(CHAT)
    answer, gate = Answer("Looking.", calls=[Call("weather", '{"city": "Os')]), asyncio.Event()
    a.script(Reply(answer, after=1, gate=gate), repeat=True)
    async with proxy.post(MESSAGES) as response:
        text = await read_until(response, "Looking")
        gate.set()
        kinds = [each["type"] for each in payloads(text + await response.text())]
    assert (kinds[-1], kinds.count("content_block_stop")) == ("error", 1)  # Only the text's.
    assert (await proxy.post(MESSAGES, stream=False)).status == 502
    assert results(await proxy.turn(2)) == [("a", "malformed")]


async def test_broken_arguments_pass_as_they_are_where_they_are_a_string(only, a):
    proxy = await only(CHAT)
    a.script(Reply(Answer("", calls=[Call("weather", '{"city": "Os')])))
    [call] = payloads(await proxy.text(RESPONSES))[-1]["response"]["output"]
    assert call["arguments"] == '{"city": "Os'


@pytest.mark.parametrize("arguments", ['{"city": "Os', ""])
async def test_a_call_that_the_limit_cut_off_is_never_closed(only, a, client, arguments):
    proxy = await only(CHAT)
    a.script(Raw([piece(0, arguments, "c"), chunk(finish="length"), DONE]))
    text = await proxy.text(client)
    assert CLOSES_A_CALL[client.name] not in text
    assert '"max_tokens"' in text or '"max_output_tokens"' in text


ENDINGS = {
    "limit": {"chat": "length", "messages": "max_tokens", "responses": "max_output_tokens"},
    "filter": {"chat": "content_filter", "messages": "refusal", "responses": "content_filter"},
}


def whole(api, reason):
    """100 tokens in, of which 60 were read from the cache, and 9 out, of which 4 reasoned."""
    if api is MESSAGES:
        usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 9}
        usage["output_tokens_details"] = {"thinking_tokens": 4}
        return {"content": [{"type": "text", "text": "Hi"}], "stop_reason": reason, "usage": usage}
    read, written = ("prompt", "completion") if api is CHAT else ("input", "output")
    usage = {f"{read}_tokens": 100, f"{read}_tokens_details": {"cached_tokens": 60}}
    usage |= {f"{written}_tokens": 9, f"{written}_tokens_details": {"reasoning_tokens": 4}}
    if api is CHAT:
        return {
            "choices": [{"message": {"content": "Hi"}, "finish_reason": reason}],
            "usage": usage,
        }
    output = [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}]
    details = {"reason": reason}
    return {"status": "incomplete", "incomplete_details": details, "output": output, "usage": usage}


def covers(got, expected):
    if isinstance(expected, dict):
        return all(covers(got[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return all(covers(*each) for each in zip(got, expected, strict=True))
    return got == expected


@pytest.mark.parametrize("ending", ENDINGS)
async def test_stop_reasons_and_cached_and_reasoning_tokens_cross(only, a, pair, ending):
    client, target = pair
    proxy = await only(target)
    a.script(Status(200, whole(target, ENDINGS[ending][target.name])))
    answer = await (await proxy.post(client, stream=False)).json()
    assert covers(answer, whole(client, ENDINGS[ending][client.name])), answer


async def test_a_chat_client_gets_usage_only_if_it_asks(only):
    proxy = await only(MESSAGES)
    text = await proxy.text(CHAT)
    assert ("usage" in text, text.count("[DONE]")) == (False, 1)


async def test_reasoning_that_comes_under_two_names_is_said_once(only, a):
    proxy = await only(CHAT)
    twice = chunk({"reasoning": "Hm.", "reasoning_content": "Hm."})
    a.script(Raw([twice, chunk({"content": "Hi"}, "stop"), DONE]))
    assert reasoning(MESSAGES, await proxy.ask(MESSAGES)) == "Hm."


async def test_the_proxy_applies_stop_sequences_that_the_target_lacks(only, a, stream):
    proxy = await only(RESPONSES)
    a.script(Reply(Answer(["a <", "b> c </", "end", "> d"], calls=CALLS)))
    said = await proxy.ask(MESSAGES, stream=stream, stop_sequences=["</end>"])
    assert (said.text, said.calls) == ("a <b> c ", [])
    assert (said.stop, said.final.stop_sequence) == ("stop_sequence", "</end>")
    a.script(Reply(Answer(["a </", "en"])))
    said = await proxy.ask(MESSAGES, stream=stream, stop_sequences=["</end>"])
    assert (said.text, said.stop) == ("a </en", "end_turn")


async def test_an_error_comes_in_the_clients_format(only, a, pair):
    client, target = pair
    proxy = await only(target)
    a.script(Status(429, headers={"Retry-After": "30"}))
    response = await proxy.post(client)
    body = await response.json()
    assert (response.status, response.headers["retry-after"]) == (429, "30")
    assert (body["error"]["type"], "type" in body) == ("rate_limit_error", client is MESSAGES)


async def test_a_context_error_has_the_words_on_which_claude_code_compacts(only, a):
    proxy = await only(CHAT)
    a.script(Status(400, {"error": {"message": "No room.", "code": "context_length_exceeded"}}))
    assert "prompt is too long" in await proxy.text(MESSAGES)


async def test_an_opening_that_a_heartbeat_sent_is_the_only_one(start, a, client):
    proxy = await start(provider_a={"api": "chat"}, heartbeat="5ms")
    a.script(Reply(gate=(gate := asyncio.Event())))
    async with proxy.post(client, **({"store": False} if client is RESPONSES else {})) as response:
        text = await read_until(response, client.opening)
        gate.set()
        text += await response.text()
    assert (text.count(client.opening), " today." in text) == (1, True)


async def test_events_that_lack_their_indexes_are_translated(only, a):
    proxy = await only(RESPONSES)
    item = {"id": "m", "type": "message", "content": [{"type": "output_text", "text": "Hi you"}]}
    events = [
        {"type": "response.output_item.added", "item": {**item, "content": []}},
        {"type": "response.output_text.delta", "item_id": "m", "delta": "Hi"},
        {"type": "response.output_text.delta", "item_id": "m", "delta": " you"},
        {"type": "response.completed", "response": {"status": "completed", "output": [item]}},
    ]
    a.script(Raw([event(each) for each in events]))
    assert (await proxy.ask(MESSAGES)).text == "Hi you"
