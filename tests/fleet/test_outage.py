"""Redis fails under load, and comes back."""

import asyncio

import pytest

from proxy.simulator import Answer, Call, Reply
from tests.support.formats import CHAT
from tests.support.rig import read_until

RECKLESS = Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"}, "held-call")]))


@pytest.mark.parametrize(("fail", "mend"), [("kill", "start"), ("freeze", "thaw")])
async def test_no_request_fails_no_held_call_goes_out_and_stops_hold(
    replicas, redis, a, b, fail, mend
):
    routes = [{"model": name, "targets": [{"provider": name}]} for name in "ab"]
    fleet = one, two = await replicas(2, approvals={"presets": ["shell"]}, routes=routes)
    b.script(RECKLESS, repeat=True)
    a.script(Reply(fault="hang", after=1))
    async with two.post(CHAT, session="halted", model="a") as response:
        await read_until(response, "This")
        await one.act("stop", "halted")
        assert "session_stopped" in await response.text()
    asking = asyncio.create_task(one.text(CHAT, model="b"))
    approval = await one.held()
    answers, over = [], asyncio.Event()

    async def load(proxy, session):
        while not over.is_set():
            answers.append("today" in await proxy.text(CHAT, session=session, model="a"))
            answers.append("session_stopped" in await proxy.text(CHAT, session="halted", model="a"))

    async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        for number in range(8):
            tasks.create_task(load(fleet[number % 2], f"busy-{number}"))
        await a.until(lambda: len(a.requests) > 20)
        await getattr(redis, fail)()
        assert await two.decide(approval, "once") == 503
        for proxy in fleet:
            await proxy.logged("state.failed")
            assert await proxy.metric("store_up") == 0
            assert (await proxy.http.get(f"{proxy.url}/readyz")).status == 200
            assert (await proxy.admin("POST", "sessions/halted/resume")).status == 503
        for text in (await asking, await two.text(CHAT, model="b")):
            assert ("denied" in text, "held-call" in text) == (True, False)

        await getattr(redis, mend)()
        for proxy in fleet:
            await proxy.logged("state.recovered")
            assert await proxy.metric("store_up") == 1
        over.set()
    assert set(answers) == {True}
    assert (await two.session("halted"))["state"] == "stopped"
    assert (await two.get("approvals"))["data"] == []


async def test_a_replica_that_was_cut_off_catches_up_on_cancels_and_stops(
    replicas, start, redis, a
):
    (away,), here = await replicas(1), await start(state=redis.url)
    a.script(Reply(fault="hang", after=1), repeat=True)
    async with away.post(CHAT, session="x") as first, away.post(CHAT, session="y") as second:
        with away.process.frozen():
            await redis.ask("CLIENT", "KILL", "TYPE", "pubsub")
            await here.logged("state.recovered")
            await here.act("cancel", "x")
            await here.act("stop", "y")
        assert "session_cancelled" in await first.text()
        assert "session_stopped" in await second.text()
