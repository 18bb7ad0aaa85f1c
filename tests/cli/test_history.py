"""Reading a night's work back from a terminal."""

import asyncio
import csv
import json
import re
from datetime import UTC, datetime
from functools import partial

import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT, called, result

PRICE = {"price": {"input": 100_000, "output": 0}}


@pytest.fixture
async def night(launch, a, b):
    """A run with an outage, a pin, a denied call and a sub-agent, and an app beside it."""
    a.script(*[Status(503)] * 3)
    b.script(
        Reply(Answer(calls=[Call("read", {}, "c1")])),
        Reply(Answer(calls=[Call("bash", {"command": "rm -rf build\x1b[2J"}, "c2")])),
        Reply(Answer(calls=[Call("deploy", {}, "c3")])),
    )
    settings = {"approvals": {"presets": ["shell"]}, "sticky": {"threshold": 2}}
    proxy = await launch(target_a=PRICE, target_b=PRICE, **settings)
    ask = partial(proxy.text, stream=False)
    await ask(CHAT, session="night", headers={"x-request-id": "ticket-7"})
    history = "Hello", *called(CHAT, "c1"), result(CHAT, "c1")
    asking = asyncio.create_task(ask(CHAT, *history, session="night"))
    await proxy.decide(await proxy.held(), "deny")
    await asking
    await ask(CHAT, session="helper", headers={"x-parent-session-id": "night"})
    await ask(CHAT, session="app", model="=1+1;@x", headers={"x-backstay-tags": "team=a,env=b"})
    await proxy.act("stop", "night")
    return proxy


async def test_a_report_tells_the_whole_story_on_one_screen(night, run):
    shown = await run("report", "night")
    story = ["Run night: stopped by admin", "with 1 sub-agent", "$3.00 for 3 requests: 3 rescued"]
    story += ["a (m) failed and has not answered since: server 503", "pinned to b"]
    story += [
        "denied by admin (recursive-delete, bulk-delete): rm -rf build\\x1b[2J",
        "deploy (c3)  [helper]",
    ]
    assert [each for each in story if each not in shown] == [], shown
    assert len(shown.splitlines()) <= 24
    assert json.loads(await run("report", "night", "--json"))["usd"] == 3

    everything = await run("report", "--since", "12h")
    assert "$4.00 for 2 runs" in everything and "rm -rf build" in everything
    assert "no session" in (await run("report", "nobody", code=1)).lower()


async def test_a_reports_table_adds_up_to_its_count_of_requests(night, run):
    assert "(none)" not in await run("report", "night")
    assert "session_stopped" in await night.text(CHAT, session="night")
    shown = await run("report", "night")
    assert "for 4 requests" in shown and re.search(r"\(none\) +1 ", shown), shown


async def test_requests_and_the_audit_trail_can_be_searched(night, run):
    assert len((await run("requests", "--routing", "rescued")).splitlines()) == 4
    assert "There are more" in await run("requests", "list", "--limit", "1")
    assert await run("requests", "--until", "2020-01-01") == "No requests.\n"
    shown = await run("requests", "show", "ticket-7")
    assert "a: server (503)" in shown and "Cost: $1.00" in shown
    assert "denied by admin: rm -rf" in await run(
        "audit", "--type", "approval.*", "--session", "night"
    )
    actions = await run("audit", "--type", "admin.action")
    assert "decision=deny" in actions and "{" not in actions
    assert "put options after" in await run("requests", "--client", "x", "list", code=2)


async def test_a_time_with_no_zone_is_this_machines(night, run):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:59")
    assert await run("requests", "--until", now, TZ="EAST-5") == "No requests.\n"
    assert "helper" in await run("requests", "--until", now, TZ="WEST+5")


async def test_usage_goes_to_a_spreadsheet_as_text(night, run):
    rows = [*csv.DictReader((await run("usage", "--by", "model", "--csv")).splitlines())]
    assert [(it["model"], it["usd"]) for it in rows] == [
        ("'=1+1;'@x", "1.000000"),
        ("m", "3.000000"),
    ]
    assert "Total: $4.00" in await run("usage", "--by", "tag")
    assert await run("usage", "--month", "2020-02") == "No usage.\n"


async def test_a_small_cost_is_never_shown_as_nothing(launch, run):
    proxy = await launch(target_a={"price": {"request": 0.00004}})
    await proxy.text(CHAT)
    assert "<$0.0001" in await run("requests")
    assert (await run("usage")).split()[-3:] == ["<0.0001", "Total:", "<$0.0001"]
    for _ in range(4):
        await proxy.text(CHAT)
    assert (await run("usage")).split()[-3:] == ["0.0002", "Total:", "$0.0002"]


async def test_a_session_that_only_the_history_remembers_is_erased(launch, run):
    await (await launch()).text(CHAT)
    await run("sessions", "delete", "s")
    assert await run("sessions", "delete", "s", "--history") == "Deleted session s.\n"
    assert await run("requests") == "No requests.\n"
    assert "There is no session s" in await run("sessions", "delete", "s", "--history", code=1)


async def test_status_tells_of_a_history_that_cannot_be_written(launch, run, postgres):
    proxy = await launch(history={"store": f"{postgres.url}-mistyped"})
    await proxy.text(CHAT)
    await proxy.logged("history.failed")
    assert re.search("The history at .* cannot be used: .* does not exist", await run("status"))
