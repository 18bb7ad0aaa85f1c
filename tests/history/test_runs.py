"""A run's report, the audit trail, and sessions with their sub-agents."""

import asyncio
import json
import random
from urllib.parse import quote

import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT, called, result
from tests.support.rig import KEY_B

SHELL = {"presets": ["shell"]}
CLIENTS = {"red": {"key": "red-key"}, "blue": {"key": "blue-key"}}
RED, BLUE = ({"x-backstay-key": it["key"]} for it in CLIENTS.values())


def running(command, call_id="call_1"):
    return Reply(Answer(calls=[Call("bash", {"command": command}, call_id)]))


def under(parent):
    return {"x-parent-session-id": parent}


async def decided(proxy, a, command, decision, count=1, **options):
    a.script(running(command))
    asking = asyncio.create_task(proxy.text(CHAT, **options))
    assert await proxy.decide(await proxy.held(count), decision) == 200
    await asking


async def test_a_report_tells_the_whole_run_even_once_the_store_has_forgotten_it(remembering, a):
    proxy = await remembering(approvals=SHELL, sticky={"threshold": 1})
    a.script(running("ls"))
    await proxy.text(CHAT, session="grandchild", headers=under("child"), stream=False)
    await decided(proxy, a, "rm -r build", "deny", session="child", headers=under("s"))
    proxy.clock.now += 3600
    a.script(Status(503))
    await proxy.text(CHAT, stream=False)
    await proxy.text(CHAT, session="unrelated")
    session = await proxy.session()
    assert (session["effects"], session["children"]) == ("unknown", ["child", "grandchild"])

    restarted = await remembering()
    for each, state in ((proxy, "idle"), (restarted, "forgotten")):
        report = await each.get("sessions/s/report")
        assert (report["state"], report["children"]) == (state, ["child", "grandchild"])
        assert (report["requests"], report["rescues"], report["effects"]) == (3, 1, "unknown")
        assert [(it["target"], it["requests"]) for it in report["targets"]] == [("a", 2), ("b", 1)]
        assert report["usd"] == pytest.approx(sum(it["usd"] for it in report["sessions"]))
        assert (report["last_request"]["target"], report["pins"][0]["target"]) == ("b", "b")
        [held] = report["decisions"]
        assert (held["command"], held["decision"]) == ("rm -r build", "deny")
        assert [(it["status"], it["approval"]) for it in report["tool_calls"]] == [
            ("delivered", None),
            ("withheld", held["id"]),
        ]
    assert (await proxy.get("sessions/child/report"))["requests"] == 2
    lately = await proxy.get("sessions/s/report?since=10m")
    assert (lately["requests"], lately["decisions"]) == (1, [])
    assert lately["usd"] == report["last_request"]["usd"]
    runs = (await proxy.get("runs?sort=usd"))["data"]
    assert [(it["id"], it["requests"]) for it in runs] == [("s", 3), ("unrelated", 1)]


async def test_a_call_whose_result_came_back_is_answered(remembering, a):
    proxy = await remembering()
    a.script(running("ls"))
    await proxy.text(CHAT)
    await proxy.text(CHAT, "Go", *called(CHAT, "call_1"), result(CHAT, "call_1"))
    report = await proxy.get("sessions/s/report")
    assert (report["effects"], report["tool_calls"][0]["status"]) == ("partial", "answered")


async def test_a_session_that_waits_in_its_first_request_has_a_report(remembering, a):
    proxy = await remembering(approvals=SHELL)
    a.script(running("rm -r build"))
    async with asyncio.TaskGroup() as group:
        group.create_task(proxy.text(CHAT))
        approval = await proxy.held()
        report = await proxy.get("sessions/s/report")
        await proxy.decide(approval, "deny")
    assert (report["state"], report["waiting"][0]["command"]) == ("waiting", "rm -r build")


@pytest.mark.parametrize(
    ("setting", "kept"), [("none", [False, False]), ("held", [False, True]), ("all", [True, True])]
)
async def test_whose_arguments_are_kept_masked_and_bounded(remembering, a, setting, kept):
    proxy = await remembering({"tool_calls": setting}, approvals=SHELL)
    rest = f"{KEY_B} callers-own-secret password=hunter22 {'é' * 9000}"
    headers = {"x-api-token": "callers-own-secret"}
    a.script(running(f"echo {rest}"))
    await proxy.text(CHAT, headers=headers)
    await decided(proxy, a, f"rm -r {rest}", "always", headers=headers)
    report = await proxy.get("sessions/s/report")
    arguments = [call["arguments"] for call in report["tool_calls"]]
    assert [each is not None for each in arguments] == kept
    assert (report["decisions"][0]["command"] is not None) == kept[1]
    assert all(4000 < len(each.encode()) <= 4096 for each in arguments if each)
    for secret in (KEY_B, "hunter22", "callers-own-secret", *["rm -r"] * (setting == "none")):
        assert secret not in json.dumps([report, await proxy.get("audit")])


async def test_the_audit_trail_tells_who_did_what_and_can_be_searched(remembering, a):
    proxy = await remembering(approvals=SHELL, clients=CLIENTS)
    await decided(proxy, a, "rm -r Büild_100%", "always", headers=RED)
    [grant] = (await proxy.get("grants"))["data"]
    await proxy.admin("DELETE", f"grants/{grant['id']}")
    proxy.clock.now += 3600
    await proxy.act("stop", "s")
    await proxy.admin("POST", "clients/blue/stop")

    async def types(query):
        return [each["type"] for each in (await proxy.get(f"audit?{query}"))["data"]]

    granting = ["grant.revoked", "grant.created", "approval.resolved"]
    assert await types("type=grant.*,approval.resolved") == granting
    assert await types("search=B%C3%9CILD_100%25") == granting
    assert await types("search=r_-r") == []
    for query in ("session=s&since=10m", "client=blue"):
        assert await types(query) == ["admin.action", "session.stopped"]
    actions = [it["data"] for it in (await proxy.get("audit?type=admin.action"))["data"]]
    assert [it["action"] for it in actions] == ["stop_client", "stop", "revoke", "decide"]
    assert (actions[1]["id"], actions[1]["by"]) == ("red:s", grant["decided_by"])


async def test_a_name_that_two_clients_use_is_refused(remembering):
    proxy = await remembering(clients=CLIENTS)
    for who in (RED, BLUE):
        await proxy.text(CHAT, headers=who)
    await proxy.act("delete", "red:s")
    response = await proxy.admin("GET", "sessions/s/report")
    assert (response.status, "blue:s, red:s" in await response.text()) == (400, True)


async def test_sessions_sort_by_spend_requests_and_last_use(remembering, a):
    proxy = await remembering()
    for session in ("last", "many", "many", "many", "dear", "last"):
        proxy.clock.now += 1
        a.script(Reply(Answer("Word " * (999 if session == "dear" else 1))))
        await proxy.text(CHAT, session=session, stream=False)
    for sort, order in [("usd", "dear many"), ("requests", "many last"), ("seen", "last dear")]:
        first = await proxy.get(f"sessions?sort={sort}&limit=1")
        second = await proxy.get(f"sessions?sort={sort}&limit=1&cursor={first['next']}")
        assert [page["data"][0]["id"] for page in (first, second)] == order.split()


async def test_deleting_a_session_erases_its_requests_only_if_asked(remembering):
    proxy = await remembering()
    for session, parent in [("s", "s"), ("child", "s"), ("s", "child"), ("other", "s")]:
        await proxy.text(CHAT, session=session, headers=under(parent))
    await proxy.act("delete")
    assert len((await proxy.get("requests?session=s"))["data"]) == 2
    assert (await proxy.admin("DELETE", "sessions/s?history=true")).status == 200
    assert [it["session"] for it in (await proxy.get("requests"))["data"]] == ["other", "child"]
    assert (await proxy.admin("GET", "sessions/s/report")).status == 404
    assert {it["id"] for it in (await proxy.get("runs"))["data"]} == {"other", "child"}


async def test_an_earlier_calls_result_does_not_stand_for_a_later_calls(remembering, a):
    proxy = await remembering()
    a.script(running("ls"), running("deploy", "call_2"))
    await proxy.text(CHAT)
    proxy.clock.now += 3600
    await proxy.text(CHAT, "Go", *called(CHAT, "call_1"), result(CHAT, "call_1"))
    await proxy.act("delete")
    assert (await proxy.get("sessions/s/report?since=10m"))["effects"] == "unknown"


async def test_an_action_on_a_very_long_id_does_not_block_the_history(remembering):
    proxy = await remembering()
    session = "".join(map(chr, random.Random(1).sample(range(0x4E00, 0x9FFF), 902)))
    await proxy.act("stop", session)
    assert len((await proxy.get(f"audit?session={quote(session[:600])}"))["data"]) == 2
