"""The questions that the console answers from history, with no id known beforehand."""

import asyncio
import csv
import re

from playwright.async_api import expect
from yarl import URL

from proxy.simulator import Answer, Call, Reply, Silence, Status
from tests.support.formats import CHAT
from tests.support.process import running
from tests.support.rig import config_for

PRICE = {"price": {"input": 100_000, "output": 0}}  # A dollar a request.
PRICED = {"target_a": PRICE, "target_b": PRICE}
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
PHONE = {"width": 360, "height": 700}


async def fits_as_text(tab, *texts):
    await tab.shows(*texts)
    assert await tab.main.locator("img, b").count() == 0
    assert await tab.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


async def tab_to(tab, target):
    """Reaches a control with the Tab key alone."""
    await expect(target).to_be_visible()
    for _ in range(40):
        await tab.page.keyboard.press("Tab")
        if await target.evaluate("it => it === document.activeElement"):
            return
    raise AssertionError(f"Tab never reaches {target}")


async def press(tab, name):
    await tab_to(tab, tab.page.get_by_role("link", name=name).first)
    await tab.page.keyboard.press("Enter")


async def test_a_runaway_is_found_with_what_it_ran_and_who_allowed_it(launch, a, tab):
    proxy = await launch(approvals={"presets": ["shell"]}, **PRICED)
    command = f"rm -rf '{MARKUP}'"
    a.script(Reply(Answer("", calls=[Call("bash", {"command": command})])))
    async with proxy.post(CHAT, session="lead") as response:
        await proxy.decide(await proxy.held(), "once")
        await response.read()
    for session in ("scout", "scout", "digger"):
        await proxy.ask(CHAT, session=session, headers={"x-parent-session-id": "lead"})
    for _ in range(3):
        await proxy.ask(CHAT, session="steady")

    await tab.page.set_viewport_size(PHONE)
    await tab.sign_in(proxy)
    await press(tab, "Sessions")
    await tab_to(tab, tab.page.get_by_label("Order"))
    await tab.page.keyboard.press("ArrowDown")
    ranking = ["lead with 2 sub-agents4", r"scout.*\$2.00", r"digger.*\$1.00", r"steady.*\$3.00"]
    await expect(tab.main.locator("tbody tr")).to_have_text([*map(re.compile, ranking)])
    await press(tab, "lead")
    await fits_as_text(tab, "May have run", command, "was allowed bash once by admin", "By model")

    await press(tab, "Audit")
    await tab_to(tab, tab.page.get_by_label("Search"))
    await tab.page.keyboard.type("RM -RF")
    await expect(tab.main.get_by_role("listitem")).to_have_text([re.compile("once by admin")])
    await fits_as_text(tab, command)


async def test_each_count_leads_to_its_requests_and_any_id_to_its_attempts(launch, a, b, tab):
    proxy = await launch()
    a.script(Status(503, {"error": {"message": MARKUP}}), Reply(fault="close", after=2), Silence())
    await proxy.text(CHAT, session="lucky", headers={"x-request-id": "ticket/42"})
    await proxy.text(CHAT, session="cut")
    async with proxy.http.post(proxy.url + CHAT.path, json={}):
        pass
    leaving = asyncio.create_task(proxy.text(CHAT, session="impatient"))
    await a.until(lambda: len(a.requests) == 3)
    leaving.cancel()
    await proxy.turn(4)

    await tab.page.set_viewport_size(PHONE)
    await tab.sign_in(proxy)
    for tile, row in (
        ("Failed 1", "cut.*interrupted"),
        ("Unanswered 1", "impatient.*by client"),
        ("Refused 1", "refused invalid_request"),
    ):
        await tab.go("Overview", tile)
        await expect(tab.main.locator("tbody tr")).to_have_text([re.compile(row)])

    for wanted, found in (
        ("ticket/42", [MARKUP, "HTTP 503", "b (rescued)"]),
        ("impatient", ["No request that has ended", "Sessions"]),
        (MARKUP, ["Nothing has this id"]),
    ):
        await tab_to(tab, tab.page.get_by_label("Find by id"))
        await tab.page.keyboard.type(wanted)
        await tab.page.keyboard.press("Enter")
        await fits_as_text(tab, *found)
    tab.excuse("404")


async def test_an_outage_stays_in_view_through_its_pins_and_a_restart(launch, a, b, tab, tmp_path):
    settings = {"sticky": {"threshold": 1}, "breaker": {"failures": 14}}
    proxy = await launch(**settings)
    a.script(*[Status(529)] * 14)
    for number in range(14):
        await proxy.text(CHAT, session=f"s{number}")
    await tab.page.set_viewport_size(PHONE)
    await tab.sign_in(proxy)
    await fits_as_text(
        tab, "no answer since", "a went down on main: server, HTTP 529", "were pinned"
    )

    await proxy.process.kill()
    same_port = ["--listen", f"127.0.0.1:{URL(proxy.url).port}"]
    async with running(config_for(a, b, **settings), tmp_path, arguments=same_port):
        await proxy.text(CHAT, session="after")
        await tab.page.reload()
        await tab.page.get_by_label("Period").select_option("Last hour")
        outage = re.compile("a on main.*lasted.*HTTP 529.*Began.*Back.*14 sessions")
        await expect(tab.page.get_by_role("region", name="Outages")).to_contain_text(outage)
        await expect(tab.group("Rescued")).to_contain_text("14")
        await tab.shows("a went down", "a is back on main")
        await tab.page.close()
    tab.excuse("net::ERR_")


async def test_the_hours_in_which_nobody_tried_a_target_are_not_its_outage(start, a, tab, tmp_path):
    proxy = await start(history={"store": str(tmp_path / "history.db")})
    a.script(*[Status(503)] * 3)
    for session, pause in (("x", 60), ("y", 60), ("z", 9 * 3600), ("morning", 0)):
        await proxy.text(CHAT, session=session)
        proxy.clock.now += pause
    await tab.sign_in(proxy)
    await tab.shows("lasted at least 2 min", "Next answered")
    await tab.page.close()


async def test_usage_is_grouped_and_its_csv_holds_no_formula(launch, tab):
    proxy = await launch(**PRICED)
    for model in ("plain", "plain", '=1+"1";@SUM(A1)'):
        await proxy.ask(CHAT, model=model)
    await tab.sign_in(proxy)
    await tab.go("Usage")
    await tab.page.get_by_label("Period").select_option("Last month")
    await tab.shows("Nothing used")
    await tab.page.get_by_label("Period").select_option("This month")
    await tab.page.get_by_label("Group").select_option("By model")
    await expect(tab.main.locator("tbody tr").first).to_have_text(re.compile(r"plain.*\$2.00"))
    await expect(tab.main.locator("tfoot")).to_have_text(re.compile(r"Total.*\$3.00"))
    async with tab.page.expect_download() as download:
        await tab.button("Download CSV").click()
    text = (await (await download.value).path()).read_text("utf-8-sig")
    rows = [(row["model"], float(row["usd"])) for row in csv.DictReader(text.splitlines())]
    assert rows == [("plain", 2), ("'=1+\"1\";'@SUM(A1)", 1)]


async def test_a_session_can_be_stopped_while_the_history_is_damaged(launch, tab, tmp_path):
    (tmp_path / "damaged.db").write_text("This is not a database." * 100)
    proxy = await launch(history={"store": "damaged.db"})
    await proxy.text(CHAT, session="runaway")
    await tab.sign_in(proxy)
    await tab.shows("The history is down", "The history cannot be read")
    await tab.go("Sessions", "runaway")
    await tab.shows("The history cannot be read")
    await expect(tab.button("Stop")).to_be_enabled()
    await tab.page.close()
    tab.excuse("503")


async def test_with_no_history_each_page_says_so_and_shows_the_rest(launch, tab):
    proxy = await launch(history=None, **PRICED)
    await proxy.ask(CHAT, session="kept")
    await tab.sign_in(proxy)
    for place, rest in (
        ("overview", "All targets are up"),
        ("sessions?sort=usd", "kept"),
        ("session?id=kept", "Turns"),
        ("requests", "needs history"),
        ("usage?by=model", "$1.00"),
        ("audit", "needs history"),
    ):
        await tab.page.goto(f"{proxy.url}/console#/{place}")
        await tab.shows(rest, "No history is kept")
    await tab.page.close()
    tab.excuse("404")
