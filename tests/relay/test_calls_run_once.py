"""Neither a provider's odd chunks nor a broken stream makes an agent run a call twice."""

import asyncio
import json
from contextlib import suppress

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Status
from tests.support.formats import (
    CHAT,
    DONE,
    FORMATS,
    MESSAGES,
    RESPONSES,
    chunk,
    event,
    payloads,
)
from tests.support.rig import FROM_B, events_of, read_until

ARGUMENTS = {"command": "make deploy"}
TEXT = json.dumps(ARGUMENTS)
DEPLOY = Call("run", ARGUMENTS, "c1")
CALLED = [chunk(finish="tool_calls"), DONE]


@pytest.fixture(params=FORMATS, ids=lambda each: f"from {each.name}")
def provider(request):
    return request.param


def entry(index=0, call_id=None, **function):
    head = {"id": call_id, "type": "function"} if call_id else {}
    return chunk({"tool_calls": [{"index": index, **head, "function": function}]})


def runs(stream):
    """How many calls an agent would have run: opencode, Claude Code or Codex, by the format."""
    closed, arguments, blocks = 0, {}, set()
    for each in payloads(stream):
        if each.get("content_block", {}).get("type") == "tool_use":
            blocks.add(each["index"])
        closed += each.get("type") == "content_block_stop" and each["index"] in blocks
        closed += each.get("type") == "response.output_item.done" and "call_id" in each["item"]
        for choice in each.get("choices", ()):
            for call in choice["delta"].get("tool_calls", ()):
                piece = call["function"].get("arguments", "")
                arguments[call["index"]] = arguments.get(call["index"], "") + piece
    for text in arguments.values():
        with suppress(ValueError):
            closed += isinstance(json.loads(text), dict)
    return closed


@pytest.mark.parametrize("where", ["before its finish", "inside a second call"])
async def test_no_call_of_a_broken_stream_can_be_run(start, a, api, provider, where):
    proxy = await start(provider_a={"api": provider.name})
    if where == "before its finish":
        events = await events_of(proxy, a, provider, Answer("", calls=[DEPLOY]))
        a.script(Raw(events[: -1 if provider is RESPONSES else -2]))
    else:
        a.script(Reply(Answer("", calls=[DEPLOY, Call("run", ARGUMENTS)]), fault="close", after=3))
    text = await proxy.text(api)
    assert (runs(text), "try again later" in text) == (0, True)


async def test_a_call_streams_and_becomes_runnable_with_the_finish(start, a, api, provider):
    proxy, finish = await start(provider_a={"api": provider.name}), asyncio.Event()
    a.script(Reply(Answer("", calls=[DEPLOY, Call("run", {"n": 2})]), after=4, gate=finish))
    response = await proxy.post(api)
    early = await read_until(response, "command")
    assert runs(early) == 0
    finish.set()
    assert runs(early + await response.text()) == 2


async def test_a_call_that_came_in_one_chunk_is_replaced_unseen_after_a_break(start, a):
    a.script(Raw([entry(0, "c1", name="run", arguments=TEXT)]))
    said = await (await start()).ask(CHAT)
    assert (said.text, said.calls) == (FROM_B, [])


async def test_a_call_that_a_later_finish_disowns_cannot_be_run(start, a):
    proxy = await start()
    events = await events_of(proxy, a, MESSAGES, Answer("", calls=[DEPLOY]))
    failed = events[-2].replace(b"tool_use", b"schema_enforcement_failed")
    a.script(Raw([*events[:-2], failed, events[-1]]))
    assert runs(await proxy.text(MESSAGES)) == 0


async def test_claude_code_is_kept_alive_while_a_call_waits_for_the_finish(start, a, b):
    proxy, finish = await start(heartbeat=0.01), asyncio.Event()
    a.script(Reply(Answer("", calls=[DEPLOY, Call("run", {"n": 2})]), after=3, gate=finish))
    response = await proxy.post(MESSAGES)
    text = await read_until(response, '"partial_json":""')
    finish.set()
    b.script(Raw([(text + await response.text()).encode()]))
    assert [call[2] for call in (await MESSAGES.ask(b.url)).calls] == [ARGUMENTS, {"n": 2}]


async def test_what_waits_for_the_finish_is_bounded(start, a):
    more = [entry(1, "c2", name="run", arguments='"'), *[entry(1, arguments="x")] * 600]
    a.script(Raw([chunk({"content": "Hi"}), entry(0, "c1", name="run", arguments=TEXT), *more]))
    text = await (await start(limits={"body": 50_000})).text(CHAT)
    assert (runs(text), "limits.body" in text) == (0, True)


ONE_CALL = {
    "its name after its id": [entry(0, "c1"), entry(name="run"), entry(arguments=TEXT)],
    "its name last": [entry(0, "c1", arguments=TEXT), entry(name="run")],
    "at two indexes": [entry(at, "c1", name="run", arguments=TEXT) for at in (0, 1)],
    "again in another layout": [
        entry(0, "c1", name="run", arguments=TEXT),
        entry(1, "c1", name="run", arguments=TEXT.replace(": ", ":")),
    ],
    "in part, and then whole": [
        entry(0, "c1", name="run", arguments=TEXT[:5]),
        entry(1, "c1", name="run", arguments=TEXT),
    ],
    "again after a finish": [
        *(entry(0, "c1", name="run", arguments=TEXT), chunk(finish="tool_calls")),
        entry(0, "c1", name="run", arguments=TEXT),
    ],
    "with its arguments at the next index": [entry(0, "c1", name="run"), entry(1, arguments=TEXT)],
    "and then {}": [entry(0, "c1", name="run", arguments=TEXT), entry(arguments="{}")],
}


@pytest.mark.parametrize("shape", ONE_CALL)
async def test_one_call_reaches_the_client_as_one(start, a, api, shape):
    a.script(Raw([chunk({"role": "assistant"}), *ONE_CALL[shape], *CALLED]))
    said = await (await start(provider_a={"api": "chat"})).ask(api)
    assert said.calls == [("c1", "run", ARGUMENTS)]


async def test_a_doubled_call_is_one_in_every_format(start, a, api, provider, stream):
    a.script(Reply(Answer("", calls=[DEPLOY, DEPLOY, Call("run", ARGUMENTS, "c2")])))
    said = await (await start(provider_a={"api": provider.name})).ask(api, stream=stream)
    assert said.calls == [("c1", "run", ARGUMENTS), ("c2", "run", ARGUMENTS)]


async def test_a_doubled_call_is_asked_about_once(start, a):
    danger = json.dumps({"command": "rm -r build"})
    a.script(Raw([*(entry(at, "c1", name="bash", arguments=danger) for at in (0, 1)), *CALLED]))
    proxy = await start(approvals={"presets": ["shell"], "timeout": 2})
    request = asyncio.create_task(proxy.text(CHAT))
    await proxy.decide(await proxy.held(), "once")
    assert (runs(await request), len(proxy.lines("approval.requested"))) == (1, 1)


@pytest.mark.parametrize("api", [MESSAGES, RESPONSES], ids=lambda each: each.name)
async def test_a_call_that_is_closed_twice_runs_once(start, a, api):
    proxy = await start()
    events = await events_of(proxy, a, api, Answer("", calls=[DEPLOY]))
    at = -2 if api is RESPONSES else -3
    a.script(Raw([*events[:at], events[at], *events[at:]]))
    assert runs(await proxy.text(api)) == 1


async def test_blocks_that_share_an_index_are_told_apart(start, a):
    proxy = await start()
    events = await events_of(proxy, a, MESSAGES, Answer("Hi", calls=[DEPLOY]))
    a.script(Raw([each.replace(b'"index":1', b'"index":0') for each in events]))
    said = await proxy.ask(MESSAGES)
    assert (said.text, said.calls) == ("Hi", [("c1", "run", ARGUMENTS)])


@pytest.mark.parametrize("flaw", ["named late", "pieces missing"])
async def test_a_responses_call_is_what_its_item_says_when_done(start, a, flaw):
    proxy = await start(provider_a={"api": "responses"})
    created, _, added, first, second, *rest = await events_of(
        proxy, a, RESPONSES, Answer("", calls=[DEPLOY])
    )
    late = [added.replace(b'"run"', b'""'), first, second]
    a.script(Raw([created, *(late if flaw == "named late" else [added, first]), *rest]))
    assert (await proxy.ask(MESSAGES)).calls == [("c1", "run", ARGUMENTS)]


async def test_a_signature_stays_with_a_call_that_is_mended(start, a):
    signed = {"google": {"thought_signature": "sealed"}}
    call = {"id": "c1", "function": {"name": "run", "arguments": TEXT}}
    deltas = [{"tool_calls": [each]} for each in (call, {"extra_content": signed})]
    a.script(Raw([*map(chunk, deltas), *CALLED]))
    (heard,) = (await (await start()).ask(CHAT)).final.choices[0].message.tool_calls
    assert (heard.id, heard.extra_content) == ("c1", signed)


async def test_a_call_that_never_gets_a_name_is_rescued(start, a):
    a.script(Raw([entry(0, "c1", arguments=TEXT), *CALLED]))
    assert (await (await start()).ask(CHAT)).text == FROM_B


@pytest.mark.parametrize("ending", [[], [event({"error": {"message": "Broke."}})]])
async def test_a_call_that_begins_after_a_finish_is_not_lost_in_silence(start, a, ending):
    first = [chunk({"content": "Hi"}), entry(0, "c1", name="run", arguments=TEXT), CALLED[0]]
    a.script(Raw([*first, entry(1, "c2", name="run"), *ending]))
    text = await (await start()).text(CHAT)
    assert (runs(text), "error" in payloads(text)[-1]) == (0, True)


async def test_unstreamed_calls_with_no_ids_are_all_kept(start, a):
    call = {"id": "", "type": "function", "function": {"name": "run", "arguments": TEXT}}
    a.script(Status(200, {"choices": [{"message": {"tool_calls": [call, call]}}]}))
    assert len((await (await start()).ask(CHAT, stream=False)).calls) == 2


async def test_a_trusted_end_marker_lets_mended_calls_out(start, a, api):
    a.script(Raw([*(entry(0, it, name="run", arguments=TEXT) for it in ("c1", "c2")), DONE]))
    said = await (await start(provider_a={"api": "chat", "trust_end_marker": True})).ask(api)
    assert said.calls == [("c1", "run", ARGUMENTS), ("c2", "run", ARGUMENTS)]


async def test_each_choice_has_calls_of_its_own(start, a):
    call = {"id": "c1", "type": "function", "function": {"name": "run", "arguments": TEXT}}
    said = {"role": "assistant", "tool_calls": [call, call]}
    a.script(Raw([chunk(said), chunk(said, "tool_calls", 1), *CALLED]))
    final = (await (await start()).ask(CHAT, n=2)).final
    assert [[it.id for it in each.message.tool_calls] for each in final.choices] == [["c1"]] * 2


async def test_free_text_is_never_taken_for_a_repeat(start, a):
    first = {"id": "c1", "type": "custom", "custom": {"name": "patch", "input": "{}"}}
    entries = [first, *[{"custom": {"input": "{}"}}] * 2]
    a.script(Raw([*(chunk({"tool_calls": [each]}) for each in entries), *CALLED]))
    deltas = [each["choices"][0]["delta"] for each in payloads(await (await start()).text(CHAT))]
    pieces = [call["custom"]["input"] for it in deltas for call in it.get("tool_calls", ())]
    assert "".join(pieces) == "{}{}{}"
