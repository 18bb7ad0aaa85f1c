import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from proxy.core.failure import Failure, FailureKind
from proxy.relay.hedge import race
from proxy.routing.recovery import FailedAttempt, Recovery
from proxy.simulator import Answer, Call, Reply, Silence, Status
from tests.support.formats import CHAT
from tests.support.rig import FROM_A, FROM_B, results

HEDGED = {"hedge_after": 0.05}


async def test_the_second_wins_and_the_first_is_closed(start, a, b, api, stream):
    a.script(Reply(fault="hang"))
    gate = asyncio.Event()
    b.script(Reply(after=2, gate=gate if stream else None))
    proxy = await start(route=HEDGED, breaker={"failures": 2})
    request = asyncio.create_task(proxy.ask(api, stream=stream))
    await a.until(lambda: a.requests and a.requests[0].abandoned)  # Before the winner has ended.
    gate.set()
    said = await request
    assert [said.text, said["routing"], said["rescues"], said["attempts"]] == [
        FROM_B,
        "rescued",
        "1",
        "2",
    ]
    assert sorted(results(await proxy.turn())) == [("a", "cancelled"), ("b", "ok")]
    assert await proxy.metric("target_up", target="a") == 1


async def test_the_first_can_still_win(start, a, b, api):
    gate = asyncio.Event()
    a.script(Reply(gate=gate))
    b.script(Reply(fault="hang"))
    request = asyncio.create_task((await start(route=HEDGED)).ask(api))
    await b.until(lambda: b.requests)
    gate.set()
    said = await request
    assert (said.text, said["routing"], said["rescues"]) == (FROM_A, "primary", "0")
    await b.until(lambda: b.requests[0].abandoned)


async def test_content_in_time_starts_no_hedge_however_long_the_answer(start, a, b):
    a.script(Reply(pace=0.2))
    assert (await (await start(route={"hedge_after": 0.6})).ask(CHAT)).text == FROM_A
    assert b.requests == []


@pytest.mark.parametrize(
    "status", [Status(503), Status(400, {"error": {"code": "content_filter"}})]
)
async def test_a_hedge_that_fails_leaves_the_first_running(start, a, b, status):
    gate = asyncio.Event()
    a.script(Reply(gate=gate))
    b.script(status)
    proxy = await start(route=HEDGED)
    request = asyncio.create_task(proxy.ask(CHAT))
    while not await proxy.metric("attempts_total", target="b"):
        pass
    gate.set()
    assert (await request).text == FROM_A


async def test_a_loser_that_had_failed_and_was_waiting_to_retry_is_blamed(start, a):
    a.script(Status(503, headers={"retry-after": "50"}))
    proxy = await start(
        route={"hedge_after": 0.5}, retry={"attempts": 2, "max_wait": 60}, breaker={"failures": 1}
    )
    assert [(await proxy.ask(CHAT))["routing"] for _ in range(2)] == ["rescued", "diverted"]


async def test_a_loser_that_fails_when_asked_again_is_still_the_first_tried(start, a, b):
    a.script(Silence(), Status(429, headers={"retry-after": "30"}))
    b.script(Reply(fault="close", after=3))
    response = await (await start(route={**HEDGED, "delivery": "whole"})).post(CHAT)
    assert (response.status, response.headers.get("retry-after")) == (429, "30")


async def test_when_both_fail_the_client_hears_of_the_first(start, a, b):
    a.script(Reply(delay=0.3, fault="error"))
    b.script(Status(429))
    assert (await (await start(route=HEDGED)).post(CHAT)).status >= 500


async def test_a_refusal_that_comes_with_the_winners_content_does_not_cut_it_short():
    gate = asyncio.Event()

    async def refuse():
        await gate.wait()
        return FailedAttempt(Failure(FailureKind.REQUEST, "No."), Recovery.REPORT, committed=False)

    async def answer():
        gate.set()
        await asyncio.sleep(0)  # The refusal ends its task, and the race has yet to notice.
        second.on_content()
        await asyncio.sleep(0.05)

    first, second = Mock(run=refuse), Mock(run=answer)
    assert await race(first, AsyncMock(return_value=second), 0.001) == (None, [])


async def test_when_both_answer_at_once_only_one_reaches_the_gate(start, a, b, api):
    gate = asyncio.Event()
    for each in (a, b):
        each.script(Reply(Answer(calls=[Call("bash", {"command": "sudo ls"})]), gate=gate))
    proxy = await start(route=HEDGED, approvals={"presets": "shell"})
    request = asyncio.create_task(proxy.ask(api))
    await b.until(lambda: b.requests)
    gate.set()
    await proxy.decide(await proxy.held(), "once")
    said = await request
    assert (said.text in (FROM_A, FROM_B), len(said.calls)) == (True, 1)
    assert len(proxy.lines("approval.requested")) == 1


async def test_under_whole_delivery_the_loser_is_asked_again_if_the_winner_breaks(start, a, b):
    a.script(Silence())
    b.script(Reply(fault="close", after=3))
    assert (await (await start(route={**HEDGED, "delivery": "whole"})).ask(CHAT)).text == FROM_A


@pytest.mark.parametrize("how", ["stop", "cancel", "leave"])
async def test_ending_a_hedged_request_closes_both(launch, a, b, how):
    for each in (a, b):
        each.script(Silence())
    proxy = await launch(route=HEDGED, retry={"attempts": 3})
    request = asyncio.create_task(proxy.text(CHAT))
    await b.until(lambda: b.requests)
    request.cancel() if how == "leave" else await proxy.act(how)
    for each in (a, b):
        await each.until(lambda each=each: each.requests[0].abandoned)
    assert sorted(results(await proxy.turn())) == [("a", "cancelled"), ("b", "cancelled")]
    assert [it["in_flight"] for it in (await proxy.get("targets"))["data"]] == [0, 0]
    assert (len(a.requests), len(b.requests)) == (1, 1)
    await asyncio.gather(request, return_exceptions=True)
