"""Requests that are refused, each under a new id, cost nobody a session."""

import asyncio

import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT

RED, BLUE = {"x-api-key": "red-key"}, {"x-api-key": "blue-key"}
CLIENTS = {
    "red": {"key": "red-key", "limits": {"requests_per_minute": 1}},
    "blue": {"key": "blue-key"},
}
RECKLESS = Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"})]))


@pytest.mark.parametrize("why", ["limit", "client's stop", "parent's stop", "bad body"])
async def test_refusals_evict_no_session_pin_or_grant(start, a, b, any_state, why):
    proxy = await start(
        state=str(any_state),
        clients=CLIENTS,
        sessions={"max": 2},
        sticky={"threshold": 1},
        approvals={"presets": ["shell"]},
    )
    a.script(Status(503))
    b.script(RECKLESS)
    asking = asyncio.create_task(proxy.text(CHAT, headers=BLUE))
    assert await proxy.decide(await proxy.held(), "session") == 200
    await asking
    await proxy.text(CHAT, session="root", headers=RED)

    headers = RED | ({"x-parent-session-id": "root"} if why == "parent's stop" else {})
    if why == "client's stop":
        await proxy.admin("POST", "clients/red/stop")
    elif why == "parent's stop":
        await proxy.act("stop", "red:root")
    fields = {"model": None} if why == "bad body" else {}
    flood = (proxy.post(CHAT, session=f"n{it}", headers=headers, **fields) for it in range(20))
    assert all(each.status >= 400 for each in await asyncio.gather(*flood))

    assert (await proxy.session("blue:s"))["routes"]["main"]["pinned"]["target"] == "b"
    assert len((await proxy.get("grants"))["data"]) == 1
    if why != "parent's stop":  # Its children are kept, so that they stay stopped.
        await proxy.text(CHAT, session="last", headers=headers, **fields)
        assert len((await proxy.get("sessions"))["data"]) < 22


async def test_a_refused_session_is_shown_while_there_is_room_and_goes_first(start, any_state):
    proxy = await start(state=str(any_state), clients=CLIENTS, sessions={"max": 3})
    for session, headers in [("1", RED), ("2", RED), ("3", BLUE)]:
        await proxy.text(CHAT, session=session, headers=headers)
    assert (await proxy.session("red:2"))["turns"][0]["status"] == 429
    await proxy.text(CHAT, session="4", headers=BLUE)
    listed = [each["id"] for each in (await proxy.get("sessions"))["data"]]
    assert listed == ["blue:4", "blue:3", "red:1"]


async def test_a_first_request_in_flight_keeps_its_session_in_a_full_table(start, a, any_state):
    proxy = await start(state=str(any_state), sessions={"max": 1})
    a.script(Reply(fault="hang", after=1))
    async with proxy.post(CHAT, session="slow"):
        for session in "xy":
            await proxy.text(CHAT, session=session)
        assert (await proxy.session("slow"))["state"] == "running"
