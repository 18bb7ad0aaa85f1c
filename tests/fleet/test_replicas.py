"""Real processes on one Redis act as one."""

import asyncio
from collections import Counter

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.clients import key, status, with_clients
from tests.support.formats import CHAT
from tests.support.rig import read_until
from tests.support.servers import eventually

SHELL = {"presets": ["shell"]}
RECKLESS = Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"}, "held-call")]))
HANGS = Reply(fault="hang", after=1)


async def test_rescues_spread_over_replicas_pin_once_on_the_fourth(replicas, a):
    fleet = await replicas(3, breaker=None)
    a.script(Status(500), repeat=True)
    said = [await fleet[number % 3].ask(CHAT) for number in range(6)]
    assert [each["rescues"] for each in said[:4]] == ["1", "2", "3", "4"]
    assert [each["routing"] for each in said] == ["rescued"] * 4 + ["pinned"] * 2

    await asyncio.gather(*(fleet[number % 3].text(CHAT, session="rush") for number in range(9)))
    assert sum([await each.metric("pins_total") for each in fleet]) == 2


async def test_a_stop_or_a_cancel_on_one_ends_a_stream_on_another(replicas, a):
    one, two, three = await replicas(3)
    a.script(HANGS, HANGS, HANGS)
    for action in ("cancel", "delete"):
        async with two.post(CHAT) as response:
            await read_until(response, "This")
            assert (await three.session())["state"] == "running"
            await one.act(action)
            assert "session_cancelled" in await response.text()
    async with two.admin("GET", "sessions/s") as response:
        assert response.status == 404

    async with two.post(CHAT, session="child", headers={"x-parent-session-id": "s"}) as response:
        await read_until(response, "This")
        await one.act("stop")
        assert "session_stopped" in await response.text()
    assert "session_stopped" in await three.text(CHAT, session="child")
    await three.act("resume")
    assert "today" in await two.text(CHAT, session="child")
    await one.logged("session.stopped")
    await two.logged("request.finished", 4)
    assert [len(each.lines("session.stopped")) for each in (one, two, three)] == [1, 0, 0]


async def test_an_approval_is_decided_on_another_once_and_expires_with_its_replica(replicas, a):
    one, two, three = await replicas(3, approvals=SHELL, heartbeat=0.05)
    a.script(RECKLESS, repeat=True)
    asking = asyncio.create_task(one.text(CHAT))
    approval = await one.held()
    assert (await two.get("approvals"))["data"] == [approval]
    assert (await two.session())["state"] == "waiting"
    decided = await asyncio.gather(*(each.decide(approval, "session") for each in (two, three)))
    assert sorted(decided) == [200, 409]
    assert "held-call" in await asking
    assert "held-call" in await three.text(CHAT)
    assert await two.decide({"id": "unheard-of"}, "once") == 404

    async with one.post(CHAT, session="other"):
        approval = await one.held(2)
        await one.process.kill()

    async def expired():
        return not (await two.get("approvals"))["data"]

    await eventually(expired)
    assert await three.decide(approval, "once") == 409


async def test_limits_and_a_budget_hold_in_total(replicas, a):
    settings = with_clients()
    settings["clients"] = {
        "red": {"key": "key-red", "limits": {"requests_per_minute": 10}},
        "blue": {"key": "key-blue", "budget": {"usd": 40, "per": "month"}},
        "green": {"key": "key-green", "limits": {"concurrent": 1}},
    }
    fleet = await replicas(3, **settings)
    statuses = await asyncio.gather(*(status(fleet[number % 3]) for number in range(30)))
    assert Counter(statuses) == {200: 10, 429: 20}

    spent = [0]
    for proxy in fleet * 10:
        if "budget_exceeded" in await proxy.text(CHAT, headers=key("blue")):
            break
        spent.append((await proxy.get("clients"))["data"][1]["budget"]["spent"])
    assert len(spent) > 3
    assert spent[-2] < 40 <= spent[-1]

    a.script(HANGS)
    async with fleet[0].post(CHAT, headers=key("green")):
        assert await status(fleet[1], "green") == 429
