"""The wait, and all the ways in which it ends."""

import asyncio
import sqlite3

import pytest

from proxy.simulator import Answer, Call, Reply
from tests.support.formats import CHAT, MESSAGES, RESPONSES
from tests.support.rig import read_until

SHELL = {"presets": ["shell"]}
LIFE = {CHAT: ": keep-alive", RESPONSES: "response.in_progress", MESSAGES: "message_delta"}


@pytest.fixture(autouse=True)
def _the_model_is_reckless(a):
    a.script(
        Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"}, "secret")])), repeat=True
    )


def reviewer(body):
    return f"class hook:\n    async def review_tool_call(self, call):\n        {body}\n"


async def test_heartbeats_go_on_while_the_provider_is_read_to_its_end(start, a, api, python_hook):
    broken = python_hook("class hook:\n    async def on_event(self, it):\n        1 / 0\n")
    proxy = await start(approvals=SHELL, heartbeat=0.05, timeouts={"idle": 0.1}, hooks=[broken])
    events = await proxy.admin("GET", "events")
    response = await proxy.post(api)
    await read_until(response, "today.")
    approval = await proxy.held()
    for _ in range(5):
        assert "secret" not in await read_until(response, LIFE[api])
        await read_until(events, "approval.heartbeat")
    await a.until(lambda: a.requests[0].done)
    assert not a.requests[0].abandoned
    assert (await proxy.session())["state"] == "waiting"
    assert await proxy.metric("approvals_pending") == 1
    await proxy.decide(approval, "once")
    assert "secret" in await response.text()
    assert await proxy.metric("approvals_total", decision="once") == 1
    assert await proxy.metric("approvals_pending") == 0
    assert "rm -rf" not in str(proxy.process.log)


async def assert_denied(proxy, text, by):
    assert "secret" not in text
    (resolved,) = await proxy.logged("approval.resolved")
    assert (resolved["decision"], resolved["decided_by"]) == ("deny", by)
    assert [call["status"] for call in (await proxy.turn())["tool_calls"]] == ["withheld"]
    assert (await proxy.get("approvals"))["data"] == []


async def test_a_time_out_denies(start, api, stream):
    proxy = await start(approvals={**SHELL, "timeout": 0.05})
    text = await proxy.text(api, stream=stream)
    assert "Nobody approved it in time" in text
    await assert_denied(proxy, text, "timeout")


async def test_a_stop_denies(start, api, stream):
    proxy = await start(approvals=SHELL)
    request = asyncio.create_task(proxy.text(api, stream=stream))
    approval = await proxy.held()
    assert (await proxy.act("stop"))["effects"] == "none"
    assert await proxy.decide(approval, "always") == 409
    assert "session_stopped" in await request
    await assert_denied(proxy, await request, "withdrawn")


async def test_a_client_that_leaves_denies(launch, a):
    calls = [Call("bash", {"command": "rm -rf build"}, "secret")]
    a.script(Reply(Answer(calls=calls)))
    proxy = await launch(approvals=SHELL)
    response = await proxy.post(MESSAGES)
    approval = await proxy.held()
    text = await read_until(response, "today.")
    response.close()
    await proxy.logged("approval.resolved")
    await assert_denied(proxy, text, "withdrawn")
    assert await proxy.decide(approval, "once") == 409


@pytest.mark.parametrize("decision", ["once", "always"])
async def test_a_failing_store_denies(start, api, tmp_path, monkeypatch, decision):
    def full(_):
        raise sqlite3.OperationalError("database or disk is full")

    proxy = await start(approvals=SHELL, state=str(tmp_path / "state.db"))
    request = asyncio.create_task(proxy.text(api))
    approval = await proxy.held()
    with monkeypatch.context() as patch:
        patch.setattr("proxy.store.local.batch.Batch.prepare", lambda _: full)
        assert await proxy.decide(approval, decision) == 503
    await assert_denied(proxy, await request, "error")
    assert (await proxy.get("grants"))["data"] == []


@pytest.mark.parametrize(
    "body", ["1 / 0", "await asyncio.Future()", "return True", "return 'deny'"]
)
async def test_a_hook_that_crashes_hangs_or_objects_denies(start, api, python_hook, body):
    proxy = await start(approvals={}, hooks=[python_hook(reviewer(body), timeout=0.2)])
    await assert_denied(proxy, await proxy.text(api), "rule")


async def test_a_hook_sees_each_call_and_may_ask(start, a, python_hook):
    calls = [Call("pay", {"sum": 5}, "small"), Call("pay", {"sum": 500}, "large")]
    a.script(Reply(Answer(calls=calls)))
    body = "return {('s', 'pay', 500): 'ask'}.get((call.session, call.tool, call.arguments['sum']))"
    hook = python_hook(reviewer(body))
    proxy = await start(approvals={}, hooks=[hook])
    async with proxy.post(MESSAGES) as response:
        await read_until(response, "small")
        approval = await proxy.held()
    assert (approval["arguments"], approval["rules"]) == ({"sum": 500}, [hook["python"]])


@pytest.mark.parametrize("order", [("always", "deny"), ("deny", "always")])
async def test_two_racing_decisions_have_one_winner(start, tmp_path, order):
    proxy = await start(approvals=SHELL, state=str(tmp_path / "state.db"))
    request = asyncio.create_task(proxy.text(CHAT))
    approval = await proxy.held()
    statuses = await asyncio.gather(*(proxy.decide(approval, each) for each in order))
    assert sorted(statuses) == [200, 409]
    allowed = order[statuses.index(200)] == "always"
    assert ("secret" in await request, len((await proxy.get("grants"))["data"])) == (
        allowed,
        allowed,
    )
    assert [line["decided_by"] for line in proxy.lines("approval.resolved")] == ["admin"]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "decision"),
        ({"decision": "yes"}, "decision"),
        ({"decision": "deny", "reason": 1}, "reason"),
    ],
)
async def test_a_bad_decision_is_a_400_and_leaves_the_call_waiting(start, body, field):
    proxy = await start(approvals=SHELL)
    async with proxy.post(CHAT):
        approval = await proxy.held()
        response = await proxy.admin("POST", f"approvals/{approval['id']}", json=body)
        assert (response.status, f"`{field}`" in await response.text()) == (400, True)
        assert await proxy.held() == approval
    assert await proxy.decide({"id": "unknown"}, "once") == 404


async def test_without_the_block_nothing_is_held(start, api):
    assert "secret" in await (await start()).text(api)
