"""Events that come one at a time are passed on as they are read, but never past a held call."""

import asyncio

import pytest

from proxy.relay.writer import Writer
from proxy.simulator import Answer, Raw
from tests.approvals.test_gate import ARGUMENTS, END_TURN, SHELL, TOOL_USE
from tests.support.formats import MESSAGES, RESPONSES, event
from tests.support.rig import events_of, read_until
from tests.support.servers import eventually

OPENING = event({"type": "message_start", "message": {"content": []}})
ENDING = END_TURN + event({"type": "message_stop"})


@pytest.fixture(params=["end", "continue"])
def approvals(request):
    return {**SHELL, "after_deny": request.param}


@pytest.fixture
def offers(monkeypatch):
    """The bytes that the writer was offered, whether in a task, and whether they had to wait."""
    seen, offer = [], Writer.offer

    def watched(writer, frames):
        rest = offer(writer, frames)
        data = b"".join(frame.raw for frame in frames)
        seen.append((data, asyncio.current_task() is not None, rest is not None))
        return rest

    monkeypatch.setattr(Writer, "offer", watched)
    return seen


def block(index, content, *deltas):
    return [
        event({"type": "content_block_start", "index": index, "content_block": content}),
        *(event({"type": "content_block_delta", "index": index, "delta": it}) for it in deltas),
        event({"type": "content_block_stop", "index": index}),
    ]


def text(index, *pieces):
    deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
    return block(index, {"type": "text", "text": ""}, *deltas)


def call(index):
    delta = {"type": "input_json_delta", "partial_json": ARGUMENTS}
    return block(index, {**TOOL_USE, "input": {}}, delta)


def in_steps(provider, *steps):
    """Each step but the first is one write, which waits for its event."""
    first, *later = (b"".join(step) for step in steps)
    gates = [asyncio.Event() for _ in later]
    provider.script(Raw([first, *(it for pair in zip(gates, later, strict=True) for it in pair)]))
    return gates


async def test_text_wakes_no_task(start, a, b, api, approvals, offers):
    proxy = await start(
        approvals=approvals, route={"keep_responses": "1h"}, sessions={"loop": {"repeats": 3}}
    )
    events = await events_of(proxy, b, api, Answer(["first", "second"]))
    at = next(at for at, each in enumerate(events) if b"second" in each)
    second, end = in_steps(a, events[:at], [events[at]], events[at + 1 :])
    tools = [{"type": "function", "name": "bash", "parameters": {}}]
    async with proxy.post(api, **({"tools": tools} if api is RESPONSES else {})) as response:
        await read_until(response, "first")
        second.set()
        await read_until(response, "second")
        end.set()
        await response.read()
    assert (events[at], False, False) in offers


@pytest.mark.parametrize("decision", ["once", "deny"])
async def test_text_after_a_held_call_waits_for_it(start, a, approvals, decision):
    *opened, closing = call(2)  # From its closing on, all would wait even without a gate.
    steps = (
        [OPENING, *text(0, "first")],
        [*text(1, "before"), *opened, *text(3, "behind")],
        text(4, "later"),
        [closing, ENDING],
    )
    gates = in_steps(a, *steps)
    proxy = await start(approvals=approvals, heartbeat=0.02)
    async with proxy.post(MESSAGES) as response:
        got = await read_until(response, "first")
        gates[0].set()
        got += await read_until(response, "before")
        for gate in gates[1:]:
            gate.set()
            got += await read_until(response, "message_delta")  # A heartbeat.
        approval = await proxy.held()
        assert not any(word in got for word in ("secret", "behind", "later"))
        await proxy.decide(approval, decision)
        got += await response.text()
    words = ["first", "before", "secret" if decision == "once" else "was denied", "behind", "later"]
    assert sorted(words, key=got.index) == words
    assert [got.count(word) for word in words] == [1] * 5
    assert ("secret" in got) == (decision == "once")


async def test_a_slow_reader_gets_all_in_order(start, a, approvals, offers):
    pieces = (f"{number:04}" * 4096 for number in range(1500))
    events = [OPENING, *text(0, *pieces), *call(1), *text(2, "behind"), ENDING]
    a.script(Raw(events))
    proxy = await start(approvals=approvals, heartbeat="1h")

    async def has_waited():
        return any(data and waited for data, _, waited in offers[1:])

    async with proxy.post(MESSAGES) as response:
        await eventually(has_waited)
        reading = asyncio.create_task(response.read())
        approval = await proxy.held()
        assert not any(b"secret" in data or b"behind" in data for data, _, _ in offers)
        await proxy.decide(approval, "once")
        assert await reading == b"".join(events)


async def test_a_cancel_lets_out_neither_the_call_nor_what_came_after_it(start, a, approvals):
    steps = [OPENING, *text(0, "first")], call(1)[:-1], text(2, "behind"), text(3, "later")
    gates = in_steps(a, *steps, [ENDING])
    proxy = await start(approvals=approvals, heartbeat=0.02)
    async with proxy.post(MESSAGES) as response:
        got = await read_until(response, "first")
        for gate in gates[:2]:
            gate.set()
            got += await read_until(response, "message_delta")
        gates[2].set()
        await proxy.act("cancel")
        got += await response.text()
    assert "cancelled this request" in got
    assert not any(word in got for word in ("secret", "behind", "later"))
