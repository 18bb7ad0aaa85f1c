"""However a large request comes to a target, it is not made ready on the event loop."""

import asyncio
import threading

import pytest

from proxy.simulator import Answer, Reply, Silence, Status
from proxy.translation import continuation
from proxy.translation.upstream_request import UpstreamRequest
from proxy.translation.variants import RequestVariants
from tests.support.formats import CHAT
from tests.support.rig import FROM_A, FROM_B

LARGE = "word " * (4 * 2**20 // 5 - 1000)


def all_aside(seen):
    return seen and threading.current_thread() not in seen


@pytest.mark.parametrize(("step", "route"), [(Status(503), {}), (Silence(), {"hedge_after": 0.01})])
async def test_a_fallback_and_a_hedge(start, a, threads, step, route):
    built = threads(RequestVariants, "_build")
    a.script(step)
    proxy = await start(provider_b={"api": "messages"}, route=route)
    assert (await proxy.ask(CHAT, LARGE)).text == FROM_B
    assert all_aside(built)


async def test_a_last_resort(start, a, b, threads):
    a.script(Status(503), Status(503))
    b.script(Status(503))
    proxy = await start(provider_b={"api": "messages"}, breaker={"failures": 1})
    await proxy.text(CHAT)
    built = threads(RequestVariants, "_build")
    assert (await proxy.ask(CHAT, LARGE)).text == FROM_B
    assert all_aside(built)


async def test_a_continuation(start, a, b, threads):
    steps = [threads(continuation, "continuing"), threads(continuation, "is_plain_text")]
    a.script(Reply(Answer("One two three"), fault="close", after=2, pace=0.02))
    b.script(Reply(Answer(" three")))
    proxy = await start(target_b={"continuation": "prefill"})
    assert (await proxy.ask(CHAT, LARGE)).text == "One two three"
    assert all(map(all_aside, steps))


async def test_a_request_that_is_mended(start, a, threads):
    built = threads(RequestVariants, "_build")
    a.script(Status(400, {"error": {"message": "Unknown field reasoning_content."}}))
    thought = {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."}
    assert (await (await start()).ask(CHAT, LARGE, thought, "Go on.")).text == FROM_A
    assert all_aside(built)


async def test_a_large_unstreamed_answer(start, a, threads):
    read = threads(UpstreamRequest, "whole")
    a.script(Reply(Answer([LARGE])))
    assert (await (await start()).ask(CHAT, stream=False)).text == LARGE
    assert all_aside(read)


async def test_an_answer_does_not_wait_for_its_hedge_to_be_translated(start, a, b, monkeypatch):
    begun, go_on, gate = threading.Event(), threading.Event(), asyncio.Event()
    translate = RequestVariants._translated

    def slowly(*arguments, **options):
        begun.set()
        assert go_on.wait(10), "the answer waited"
        return translate(*arguments, **options)

    monkeypatch.setattr(RequestVariants, "_translated", slowly)
    a.script(Reply(gate=gate))
    proxy = await start(provider_b={"api": "messages"}, route={"hedge_after": 0.01})
    answer = asyncio.create_task(proxy.ask(CHAT, LARGE, stream=False))
    try:
        assert await asyncio.to_thread(begun.wait, 30)
        gate.set()
        assert ((await answer).text, b.requests) == (FROM_A, [])
    finally:
        go_on.set()
