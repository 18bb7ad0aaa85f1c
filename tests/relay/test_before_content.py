"""Until the client has had content, every failure may fall back."""

import asyncio

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Status
from tests.support.formats import CHAT, DONE, MESSAGES, RESPONSES, SDK_ERRORS, chunk, event
from tests.support.rig import FROM_A, FROM_B, results

ONLY_CHAT = {"api": "chat"}
NAMELESS = {"index": 0, "id": "call_1", "type": "function", "function": {"arguments": "{}"}}
USAGE = {"prompt_tokens": 7, "completion_tokens": 1}


def chat_answer(stream, message, finish="stop", **fields):
    message = {"role": "assistant", **message}
    if stream:
        return Raw([chunk(message), chunk({}, finish, **fields), DONE])
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return Status(200, {"id": "c", "model": "m", "choices": [choice], **fields})


def empty(api, stream):
    if api is CHAT:
        return chat_answer(stream, {"content": ""})
    if api is RESPONSES:
        body = {"id": "resp_1", "object": "response", "status": "completed", "output": []}
        begun = {"type": "response.created", "response": body | {"status": "in_progress"}}
        events = [begun, {"type": "response.completed", "response": body}]
    else:
        ending = {"stop_reason": "end_turn"}
        used = {"usage": {"input_tokens": 0, "output_tokens": 0}}
        body = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], **used}
        events = [
            {"type": "message_start", "message": body},
            {"type": "message_delta", "delta": ending, **used},
            {"type": "message_stop"},
        ]
        body = body | ending
    return Raw([event(each) for each in events]) if stream else Status(200, body)


@pytest.mark.parametrize("route", [{}, {"hedge_after": 60}, {"delivery": "whole"}])
@pytest.mark.parametrize("client", [MESSAGES, RESPONSES], ids=lambda each: each.name)
@pytest.mark.parametrize(
    ("message", "finish"), [({"tool_calls": [NAMELESS]}, "tool_calls"), ({}, "abort")]
)
async def test_first_content_that_cannot_be_translated(
    start, a, client, stream, route, message, finish
):
    a.script(chat_answer(stream, message, finish))
    proxy = await start(provider_a=ONLY_CHAT, route=route)
    said = await proxy.ask(client, stream=stream)
    assert (said.text, said["routing"]) == (FROM_B, "rescued")


@pytest.mark.parametrize("arguments", ["[1]", "not JSON"])
async def test_a_first_call_whose_arguments_cannot_be_translated(start, a, arguments):
    call = NAMELESS | {"function": {"name": "run", "arguments": arguments}}
    a.script(Raw([chunk({"tool_calls": [call]}) + chunk(finish="tool_calls") + DONE]))
    proxy = await start(provider_a=ONLY_CHAT)
    assert (await proxy.ask(MESSAGES)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "ok")]


async def test_a_hedge_that_cannot_be_translated_does_not_win(start, a, b, stream):
    a.script(Reply(gate=(gate := asyncio.Event())))
    b.script(chat_answer(stream, {"tool_calls": [NAMELESS]}, "tool_calls"))
    proxy = await start(provider_b=ONLY_CHAT, route={"hedge_after": 0.01}, breaker={"failures": 1})
    answer = asyncio.create_task(proxy.ask(MESSAGES, stream=stream))
    await proxy.logged("target.down")
    gate.set()
    assert (await answer).text == FROM_A
    assert results(await proxy.turn()) == [("b", "malformed"), ("a", "ok")]


async def test_an_answer_that_cannot_be_translated_is_still_counted(start, a):
    a.script(chat_answer(False, {"tool_calls": [NAMELESS]}, "tool_calls", usage=USAGE))
    proxy = await start(provider_a=ONLY_CHAT)
    await proxy.ask(MESSAGES, stream=False)
    await proxy.turn()
    assert (await proxy.get("usage"))["data"][0]["input"] == 7


async def test_a_break_inside_a_call_that_is_held_for_approval(start, a, api):
    call = Call("deploy", {"to": "production"})
    a.script(Reply(Answer("", calls=[call]), fault="close", after=1, pace=0.02))
    proxy = await start(approvals={"rules": [{"name": "deploys", "tool": "deploy"}]})
    said = await proxy.ask(api)
    assert (said.text, said.calls) == (FROM_B, [])


async def test_an_empty_answer_is_malformed(start, a, api, stream):
    a.script(empty(api, stream))
    proxy = await start()
    assert (await proxy.ask(api, stream=stream)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "ok")]


@pytest.mark.parametrize("speaks", [CHAT, RESPONSES, MESSAGES], ids=lambda each: each.name)
async def test_the_last_targets_empty_answer_is_passed_on(start, a, b, api, stream, speaks):
    a.script(Status(503))
    b.script(empty(speaks, stream))
    proxy = await start(provider_b={"api": speaks.name})
    said = await proxy.ask(api, stream=stream)
    assert (said.text, said["target"], said["attempts"]) == ("", "b", "2")


@pytest.mark.parametrize(
    "unusable",
    [{"target_b": {"only_for": ["context"]}}, {"provider_b": {"api": "messages"}}],
    ids=["kept for another kind", "cannot take it"],
)
async def test_a_target_that_would_not_be_tried_is_not_left(start, a, b, stream, unusable):
    a.script(empty(CHAT, stream))
    proxy = await start(**unusable)
    async with proxy.post(CHAT, stream=stream, n=1 + ("provider_b" in unusable)) as response:
        assert (response.status, b.requests) == (200, [])


async def test_an_empty_hedge_does_not_beat_a_slow_answer(start, a, b, stream):
    a.script(Reply(gate=(gate := asyncio.Event())))
    b.script(empty(CHAT, stream))
    proxy = await start(route={"hedge_after": 0.01}, breaker={"failures": 1})
    answer = asyncio.create_task(proxy.ask(CHAT, stream=stream))
    await proxy.logged("target.down")
    gate.set()
    assert (await answer).text == FROM_A


async def test_an_empty_continuation_does_not_make_a_cut_text_whole(start, a, b):
    a.script(Reply(fault="close", after=2, pace=0.02))
    b.script(empty(CHAT, stream=True))
    proxy = await start(target_b={"continuation": "prefill"})
    with pytest.raises(SDK_ERRORS):
        await proxy.ask(CHAT)


@pytest.mark.parametrize(("text", "delivery"), [("", "live"), ("Well,", "whole")])
@pytest.mark.parametrize("kinds", [[], ["filtered"]])
async def test_a_filtered_answer_goes_on_only_if_asked(start, a, stream, text, delivery, kinds):
    a.script(chat_answer(stream, {"content": text}, "content_filter", usage=USAGE))
    proxy = await start(route={"fallback_on": kinds, "delivery": delivery})
    assert ("content_filter" in await proxy.text(CHAT, stream=stream)) == (not kinds)
    assert results(await proxy.turn()) == (
        [("a", "filtered"), ("b", "ok")] if kinds else [("a", "ok")]
    )


@pytest.mark.parametrize("said", [[], [chunk({"content": "Well,"})]], ids=["before", "after"])
async def test_the_requests_fault_in_a_stream_is_not_held_against_the_target(start, a, b, said):
    refusal = event({"error": {"message": "Too large.", "code": "image_too_large"}})
    a.script(Raw([*said, refusal]))
    proxy = await start(retry={"attempts": 3}, breaker={"failures": 1})
    assert "image_too_large" in await proxy.text(CHAT)
    assert results(await proxy.turn()) == [("a", "request")]
    assert ((await proxy.ask(CHAT))["routing"], b.requests) == ("primary", [])


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        (event({"error": {"message": "Overloaded.", "code": 503}}), "server"),
        (chunk(finish="abort") + DONE, "server"),
        (b"data: {oops\n\n", "malformed"),
        (DONE, "malformed"),
    ],
    ids=["an error", "a failed finish", "garbage", "no finish"],
)
async def test_first_words_that_are_read_with_their_failure(start, a, api, ending, kind):
    a.script(Raw([chunk({"role": "assistant", "content": "Well,"}) + ending]))
    proxy = await start(provider_a=ONLY_CHAT)
    assert (await proxy.ask(api)).text == FROM_B
    assert results(await proxy.turn()) == [("a", kind), ("b", "ok")]
