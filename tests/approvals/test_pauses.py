"""A pause of the proxy is not held against the person who decides."""

import asyncio
import threading
import time

from proxy.simulator import Answer, Call, Reply
from proxy.store.local.batch import Batch
from tests.approvals.test_gate import DANGER, SHELL
from tests.support.formats import CHAT
from tests.support.servers import eventually

RECKLESS = Reply(Answer(calls=[Call("bash", DANGER, "secret")]))


async def test_a_decision_holds_through_a_stall_while_it_is_written(
    start, a, tmp_path, monkeypatch
):
    loop, prepare = asyncio.get_running_loop(), Batch.prepare
    stalled = threading.Event()

    def stall():
        time.sleep(1.3)
        loop.call_later(0.05, stalled.set)  # After the timers that are now overdue.

    def stalling(batch):
        write = prepare(batch)

        def late(db):
            loop.call_soon_threadsafe(stall)
            assert stalled.wait(30)
            return write(db)

        return late if batch.grants else write

    a.script(RECKLESS)
    proxy = await start(approvals=SHELL, state=str(tmp_path / "state.db"))
    request = asyncio.create_task(proxy.text(CHAT))
    monkeypatch.setattr(Batch, "prepare", stalling)
    decision = await proxy.decide(await proxy.held(), "session")
    assert (decision, "secret" in await request) == (200, True)


async def test_a_decision_holds_after_a_pause_in_which_redis_answered(launch, a, redis):
    async def is_asking():
        return (await redis.ask("INFO", "clients"))["blocked_clients"]

    a.script(RECKLESS)
    proxy = await launch(approvals=SHELL, state=redis.url)
    request = asyncio.create_task(proxy.text(CHAT))
    approval = await proxy.held()
    await redis.ask("CLIENT", "PAUSE", 10_000, "WRITE")
    await eventually(is_asking)
    with proxy.process.frozen():
        await redis.ask("CLIENT", "UNPAUSE")
        await asyncio.sleep(1.3)
    await proxy.get("grants")  # By now it has read that answer, with the time in it.
    assert (await proxy.decide(approval, "session"), "secret" in await request) == (200, True)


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
    assert await decision == 200
    assert "secret" in await request
