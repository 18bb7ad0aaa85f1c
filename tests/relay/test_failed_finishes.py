"""An answer that says it failed, or says nothing at all, does not pass for a whole one."""

import asyncio

import pytest

from proxy.simulator import Raw, Status
from tests.support.formats import CHAT, DONE, MESSAGES, RESPONSES, SDK_ERRORS, chunk, event
from tests.support.rig import FROM_B, results

CHAT_USAGE = {"prompt_tokens": 70, "completion_tokens": 7}
USAGE = {"input_tokens": 70, "output_tokens": 7}
CREATED = event({"type": "response.created", "response": {"id": "r", "output": []}})
STARTED = event({"type": "message_start", "message": {"id": "m", "content": [], "usage": {}}})
FAILURES = {
    "Z.ai": (CHAT, {"finish_reason": "network_error"}),
    "hyphen": (CHAT, {"finish_reason": "network-error"}),
    "vLLM": (CHAT, {"finish_reason": "abort"}),
    "Gemini": (CHAT, {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}),
    "OpenRouter": (CHAT, {"finish_reason": "stop", "native_finish_reason": "UNEXPECTED_TOOL_CALL"}),
    "LiteLLM": (
        CHAT,
        {"finish_reason": "stop", "provider_specific_fields": {"native_finish_reason": "ERROR"}},
    ),
    "stop_reason": (CHAT, {"finish_reason": "stop", "stop_reason": "network_error"}),
    "messages": (MESSAGES, {"stop_reason": "malformed_tool_use"}),
    "cancelled": (RESPONSES, {"status": "cancelled"}),
    "incomplete": (
        RESPONSES,
        {"status": "incomplete", "incomplete_details": {"reason": "upstream_error"}},
    ),
}


def streamed(api, ending, text=""):
    if api is CHAT:
        last = event({"choices": [{"index": 0, "delta": {}, **ending}]})
        return Raw([chunk({"role": "assistant", "content": text}), last, DONE])
    if api is MESSAGES:
        block = {"type": "text", "text": text}
        words = event({"type": "content_block_start", "index": 0, "content_block": block})
        last = event({"type": "message_delta", "delta": ending, "usage": {}})
        return Raw([STARTED, words, last, event({"type": "message_stop"})])
    item = {"id": "i", "type": "message", "role": "assistant", "content": []}
    place = {"output_index": 0, "content_index": 0, "item_id": "i"}
    part = {"type": "output_text", "text": "", "annotations": []}
    words = [
        event({"type": "response.output_item.added", "output_index": 0, "item": item}),
        event({"type": "response.content_part.added", **place, "part": part}),
        event({"type": "response.output_text.delta", **place, "delta": text}),
    ]
    name = "incomplete" if ending["status"] == "incomplete" else "completed"
    last = event({"type": f"response.{name}", "response": {"id": "r", "output": [], **ending}})
    return Raw([CREATED, *(words if text else []), last])


def whole(api, ending, text=""):
    if api is CHAT:
        return Status(200, {"choices": [{"message": {"content": text}, **ending}]})
    if api is MESSAGES:
        return Status(200, {"content": [{"type": "text", "text": text}], **ending})
    said = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    return Status(200, {"output": [said], **ending})


@pytest.mark.parametrize("vendor", FAILURES)
async def test_a_failed_finish_that_nobody_has_seen_is_rescued(start, a, vendor, stream):
    api, ending = FAILURES[vendor]
    a.script(streamed(api, ending) if stream else whole(api, ending, "Half an"))
    proxy = await start()
    assert (await proxy.ask(api, stream=stream)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "server"), ("b", "ok")]


@pytest.mark.parametrize("vendor", FAILURES)
async def test_a_failed_finish_after_content_is_an_error(start, a, vendor):
    api, ending = FAILURES[vendor]
    a.script(streamed(api, ending, "Half an"))
    proxy = await start()
    with pytest.raises(SDK_ERRORS, match="try again later"):
        await proxy.ask(api)
    assert (await proxy.turn())["outcome"] == "interrupted"


@pytest.mark.parametrize(
    ("api", "ending"),
    [
        (CHAT, {"finish_reason": "stop", "stop_reason": "error"}),
        (CHAT, {"finish_reason": "eos", "native_finish_reason": "STOP"}),
        (MESSAGES, {"stop_reason": "pause_turn"}),
        (MESSAGES, {"stop_reason": "server_timeout"}),
        (RESPONSES, {"status": "incomplete", "incomplete_details": {"reason": "max_messages"}}),
    ],
)
async def test_an_unusual_finish_is_no_failure(start, a, api, ending):
    a.script(step := streamed(api, ending, "Hi"))
    assert await (await start()).text(api) == b"".join(step.chunks).decode()


async def test_an_error_told_as_text_is_judged_by_its_words(start, a):
    told = {"content": "This model's maximum context length is 8192 tokens."}
    a.script(Raw([chunk(told, "error_finish"), DONE]))
    proxy = await start()
    assert (await proxy.ask(CHAT)).text == FROM_B
    assert results(await proxy.turn())[0] == ("a", "context")


CLEAN = {
    CHAT: {"finish_reason": "stop"},
    MESSAGES: {"stop_reason": "end_turn"},
    RESPONSES: {"status": "completed"},
}


async def test_an_answer_with_no_content_and_no_usage_is_rescued(start, a, api, stream):
    a.script((streamed if stream else whole)(api, CLEAN[api]))
    proxy = await start()
    assert (await proxy.ask(api, stream=stream)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "ok")]


async def test_an_empty_answer_whose_usage_follows_its_finish_is_passed_on(start, a):
    a.script(step := Raw([chunk(finish="stop"), event({"choices": [], "usage": CHAT_USAGE}), DONE]))
    assert await (await start()).text(CHAT) == b"".join(step.chunks).decode()


@pytest.mark.parametrize("error", [chunk(finish="abort"), event({"error": {"message": "no"}})])
async def test_an_empty_answer_that_an_error_follows_is_rescued(start, a, api, error):
    a.script(Raw([chunk(finish="stop", usage=CHAT_USAGE), error, DONE]))
    assert (await (await start(provider_a={"api": "chat"})).ask(api)).text == FROM_B


async def test_an_empty_answer_that_was_filtered_is_passed_on(start, a, b):
    a.script(streamed(CHAT, {"finish_reason": "content_filter"}))
    assert "content_filter" in await (await start()).text(CHAT)
    assert b.requests == []


@pytest.mark.parametrize("error", [None, {}, {"code": "server_error", "message": ""}])
async def test_the_error_that_follows_an_empty_failure_is_its_cause(start, a, error):
    failed = event({"type": "response.failed", "response": {"status": "failed", "error": error}})
    cause = {"code": "rate_limit_exceeded", "message": "Too many tokens."}
    a.script(Raw([CREATED, failed, event({"type": "error", "error": cause})]))
    proxy = await start()
    assert (await proxy.ask(RESPONSES)).text == FROM_B
    assert results(await proxy.turn())[0] == ("a", "rate_limited")


async def test_a_provider_that_lingers_after_its_failure_is_left(start, a):
    a.script(Raw([chunk(finish="abort")], then="hang"))
    proxy = await start(timeouts={"idle": 0.1})
    assert (await proxy.ask(CHAT)).text == FROM_B
    assert results(await proxy.turn())[0] == ("a", "server")


BROKE = {"message": "Broke.", "code": 500}
USED = event({"choices": [], "usage": CHAT_USAGE})


@pytest.mark.parametrize(
    ("api", "ending", "outcome"),
    [
        (CHAT, [event({"error": BROKE, "usage": CHAT_USAGE})], "interrupted"),
        (CHAT, [event({"error": BROKE}), USED, DONE], "interrupted"),
        (CHAT, [chunk(finish="error"), USED, DONE], "interrupted"),
        (CHAT, [chunk(finish="stop"), event({"error": BROKE, "usage": CHAT_USAGE})], "ok"),
        (CHAT, [chunk(finish="stop"), event({"error": BROKE}), USED], "ok"),
        (
            MESSAGES,
            [event({"type": "message_delta", "delta": {"stop_reason": "error"}, "usage": USAGE})],
            "interrupted",
        ),
        (
            RESPONSES,
            [
                event({"type": "error", **BROKE}),
                event({"type": "response.failed", "response": {"error": BROKE, "usage": USAGE}}),
            ],
            "interrupted",
        ),
    ],
)
async def test_usage_beside_an_error_is_counted(start, a, api, ending, outcome):
    begun = streamed(api, CLEAN[api], "Hi").chunks[: {CHAT: 1, MESSAGES: 2, RESPONSES: 4}[api]]
    a.script(Raw([*begun, *ending]))
    proxy = await start()
    await proxy.text(api)
    turn = await proxy.turn()
    assert (turn["outcome"], turn["usage"]["input"], turn["usage"]["output"]) == (outcome, 70, 7)


PLACEHOLDERS = {
    "audio": {"id": "", "data": "", "expires_at": 0},
    "function_call": {"name": "", "arguments": ""},
    "tool_calls": [{"index": 0, "type": "function", "function": {"name": "", "arguments": ""}}],
    "images": [{"type": "image_url", "image_url": {"url": ""}}],
}


@pytest.mark.parametrize("field", PLACEHOLDERS)
@pytest.mark.parametrize("api", [MESSAGES, RESPONSES], ids=lambda each: each.name)
async def test_an_empty_placeholder_is_ignored(start, a, api, field, stream):
    said = {"content": "Hi", field: PLACEHOLDERS[field]}
    answer = Status(200, {"choices": [{"message": said, "finish_reason": "stop"}]})
    a.script(Raw([chunk(said), chunk(finish="stop"), DONE]) if stream else answer)
    heard = await (await start(provider_a={"api": "chat"})).ask(api, stream=stream)
    assert (heard.text, heard.calls) == ("Hi", [])


async def test_placeholders_do_not_commit(start, a):
    a.script(Raw([chunk(PLACEHOLDERS)]))
    assert (await (await start()).ask(CHAT)).text == FROM_B


def slowly(sign, times=16):
    """It comes every 50 ms, which takes longer than the time-outs below."""
    gates = [asyncio.Event() for _ in range(times)]
    for number, gate in enumerate(gates):
        asyncio.get_running_loop().call_later(0.05 * (number + 1), gate.set)
    return [each for gate in gates for each in (gate, sign)]


def at_work(api, kind):
    """The events up to an open part that is silent, and those that end the answer."""
    if api is MESSAGES:
        opened = {"type": "content_block_start", "index": 0, "content_block": {"type": kind}}
        return [STARTED, event(opened)], streamed(api, CLEAN[api], "From A.").chunks[1:]
    opened = {"type": "response.output_item.added", "output_index": 9, "item": {"type": kind}}
    return [CREATED, event(opened)], streamed(api, CLEAN[api], "From A.").chunks[1:]


PING = event({"type": "ping"})
SHORT = {"first_token": 0.4, "idle": 0.4}


@pytest.mark.parametrize(
    ("api", "kind", "sign"),
    [
        (MESSAGES, "thinking", PING),
        (MESSAGES, "compaction", PING),
        (RESPONSES, "reasoning", event({"type": "keepalive", "sequence_number": 3})),
        (RESPONSES, "reasoning", b": still here\n\n"),
        (RESPONSES, "message", event({"type": "response.compaction.compacting"})),
    ],
    ids=["thinking", "compaction", "keepalive", "comment", "compacting"],
)
async def test_a_provider_that_shows_it_is_at_work_is_waited_for(start, a, api, kind, sign):
    proxy = await start(timeouts=SHORT)
    opening, ending = at_work(api, kind)
    a.script(Raw([*opening, *slowly(sign), *ending]))
    assert "From A." in await proxy.text(api)
    assert results(await proxy.turn()) == [("a", "ok")]


@pytest.mark.parametrize(("kind", "bound"), [("thinking", {"thinking": 0.1}), ("text", {})])
async def test_pings_are_not_life_for_ever_nor_outside_reasoning(start, a, kind, bound):
    proxy = await start(timeouts=SHORT | bound)
    opening, ending = at_work(MESSAGES, kind)
    a.script(Raw([*opening, *slowly(PING, 200), *ending]))
    assert (await proxy.ask(MESSAGES)).text == FROM_B
    assert results(await proxy.turn())[0] == ("a", "timeout")


async def test_reports_of_progress_are_not_life_for_ever(start, a):
    proxy = await start(timeouts=SHORT | {"thinking": 0.1})
    opening, ending = at_work(RESPONSES, "message")
    report = event({"type": "response.compaction.compacting"})
    a.script(Raw([*opening, *slowly(report, 200), *ending]))
    assert (await proxy.ask(RESPONSES)).text == FROM_B
    assert results(await proxy.turn())[0] == ("a", "timeout")


async def test_arguments_may_begin_with_a_piece_of_spaces(start, a, api):
    call = {"index": 0, "id": "c", "type": "function", "function": {"name": "run"}}
    pieces = [{"index": 0, "function": {"arguments": it}} for it in ("\n", '{"x":"', " ", '"}')]
    chunks = [chunk({"tool_calls": [each]}) for each in (call, *pieces)]
    a.script(Raw([chunk({"role": "assistant"}), *chunks, chunk(finish="tool_calls"), DONE]))
    said = await (await start(provider_a={"api": "chat"})).ask(api)
    assert [each[1:] for each in said.calls] == [("run", {"x": " "})]


async def test_a_chunk_that_holds_the_whole_message_is_content(start, a, api):
    choice = {"index": 0, "delta": {}, "message": {"content": "Hi"}, "finish_reason": "stop"}
    a.script(Raw([event({"choices": [choice]}), DONE]))
    assert '"Hi"' in await (await start(provider_a={"api": "chat"})).text(api)
