"""A pause of the proxy is not held against the person who decides."""

import asyncio

from proxy.simulator import Answer, Call, Reply
from tests.approvals.test_gate import DANGER, SHELL
from tests.support.formats import CHAT

RECKLESS = Reply(Answer(calls=[Call("bash", DANGER, "secret")]))


async def pause(proxy, seconds):
    with proxy.process.frozen():
        await asyncio.sleep(seconds)


async def test_decisions_that_are_being_stored_hold_through_a_pause(launch, a, state):
    a.script(RECKLESS, repeat=True)
    proxy = await launch(approvals=SHELL, state=state)
    requests = [asyncio.create_task(proxy.text(CHAT, session=f"s{n}")) for n in range(60)]
    await proxy.logged("approval.requested", len(requests))
    pending = (await proxy.get("approvals?limit=100"))["data"]

    async def decide(approvals):
        return [await proxy.decide(each, "session") for each in approvals]

    decisions = asyncio.gather(*(decide(pending[at::10]) for at in range(10)))
    await proxy.logged("approval.resolved", 15)
    await pause(proxy, 1.3)
    assert {status for each in await decisions for status in each} == {200}
    assert all("secret" in text for text in await asyncio.gather(*requests))


async def test_a_decision_that_came_in_time_holds_though_it_is_read_late(launch, a):
    a.script(RECKLESS)
    proxy = await launch(approvals={**SHELL, "timeout": 2})
    request = asyncio.create_task(proxy.text(CHAT))
    approval = await proxy.held()
    with proxy.process.frozen():
        decision = asyncio.create_task(proxy.decide(approval, "once"))
        await asyncio.sleep(2.2)
    assert (await decision, "secret" in await request) == (200, True)


async def test_a_decision_waits_for_the_paused_replica_that_holds_its_call(launch, start, a, redis):
    a.script(RECKLESS)
    holder, other = await launch(approvals=SHELL, state=redis.url), await start(state=redis.url)
    request = asyncio.create_task(holder.text(CHAT))
    approval = await holder.held()
    with holder.process.frozen():
        decision = asyncio.create_task(other.decide(approval, "once"))
        await asyncio.sleep(2.3)
    assert (await decision, "secret" in await request) == (200, True)
