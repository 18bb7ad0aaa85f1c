"""The console in Chromium, against the real process."""

import asyncio
import re

from playwright.async_api import expect
from yarl import URL

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT
from tests.support.process import running
from tests.support.rig import TOKEN, config_for
from tests.support.servers import RedisServer

SHELL = {"presets": ["shell"]}
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
CLICK_WHATEVER_MOVES = """() => {
  const seen = new Map(), main = document.querySelector("main");
  new MutationObserver(() => {
    for (const button of main.querySelectorAll("button")) {
      const { y } = button.getBoundingClientRect();
      if (Math.abs(y - (seen.get(button) ?? 0)) > 20) button.click();
      seen.set(button, y);
    }
  }).observe(main, { childList: true, subtree: true });
}"""


async def hold(proxy, provider, command, session):
    """Returns the task that has the agent's answer once the call is decided."""
    held = len(proxy.lines("approval.requested"))
    provider.script(Reply(Answer("", calls=[Call("bash", {"command": command})])))
    answer = asyncio.create_task(proxy.text(CHAT, session=session))
    await proxy.logged("approval.requested", held + 1)
    return answer


async def test_an_operator_signs_in_and_watches_an_outage_unfold(launch, a, tab):
    proxy = await launch(breaker={"failures": 4, "cooldown": "1h"})
    await tab.page.goto(f"{proxy.url}/console/")
    await tab.type_token("a-wrong-token")
    await tab.shows("does not accept this token")
    tab.excuse("401")
    await tab.type_token(TOKEN)
    await tab.shows("All targets are up", "Quiet so far")

    await proxy.text(CHAT)
    await expect(tab.group("Target a")).to_contain_text("Healthy")
    a.script(Status(503), repeat=True)
    for _ in range(4):
        await proxy.text(CHAT, session="unlucky")
    await tab.shows("a is down", "unlucky was pinned to b", "5 requests · 4 rescues")
    await expect(tab.group("Target a")).to_contain_text(re.compile("Down.*Failed80%.*overloaded"))
    await expect(tab.group("Target b")).to_contain_text(re.compile(r"Rescues4First token\d"))

    await tab.go("Pinned")
    await expect(tab.main.locator("tbody tr")).to_have_text([re.compile("unlucky.*pinned to b")])
    await tab.go("unlucky")
    await tab.button("Unpin").click()
    await expect(tab.group("Toward a pin")).to_contain_text("0 of 4 rescues")
    assert (await proxy.session("unlucky"))["routes"].get("main", {}).get("pinned") is None

    assert all(url.startswith(proxy.url) and TOKEN not in url for url in tab.urls)
    await tab.button("Sign out").click()
    await tab.shows("Admin token")
    assert await tab.page.evaluate("sessionStorage.length") == 0


async def test_an_approver_allows_one_call_and_denies_another(launch, a, tab):
    proxy = await launch(approvals=SHELL)
    await tab.sign_in(proxy)
    allowed = await hold(proxy, a, "rm -rf build", "tidy")
    denied = await hold(proxy, a, "git push --force", "hasty")
    await expect(tab.page).to_have_title("(2) Overview · backstay")

    await tab.go("Approvals")
    approval = await proxy.held()
    first, second = tab.approval("rm -rf build"), tab.approval("git push --force")
    for words in (
        "tidy",
        approval["rules"][0],
        approval["reasons"][0],
        re.compile(r"\d:\d\d left"),
    ):
        await expect(first).to_contain_text(words)
    await second.get_by_label("Reason").fill("Open a pull request.")
    await first.get_by_role("button", name="Always allow").click()
    assert "tool_calls" in await allowed
    await expect(first).to_have_count(0)

    # The reason was typed before the list changed, and the keyboard alone does the rest.
    await expect(tab.button("Deny")).to_be_enabled()
    await second.get_by_label("Reason").press("Tab")
    await tab.page.keyboard.press("Enter")
    answer = await denied
    assert ("Open a pull request." in answer, "tool_calls" in answer) == (True, False)
    await expect(tab.page).to_have_title("Approvals · backstay")

    await tab.button("Revoke").click()
    await tab.shows("Nothing is waiting", "No grants")
    assert (await proxy.get("grants"))["data"] == []


async def test_a_click_misses_a_button_that_has_just_come_under_the_pointer(launch, a, tab):
    proxy = await launch(approvals=SHELL)
    await tab.page.set_viewport_size({"width": 1280, "height": 2000})  # Nothing scrolls.
    await tab.sign_in(proxy)
    await tab.go("Approvals")
    await tab.shows("Nothing is waiting")
    await tab.page.evaluate(CLICK_WHATEVER_MOVES)

    answers = [await hold(proxy, a, f"rm -rf {name}", name) for name in ("one", "two", "three")]
    await tab.shows("rm -rf three")
    for name, answer in zip(("one", "two", "three"), answers, strict=True):
        await tab.approval(f"rm -rf {name}").get_by_role("button", name="Always allow").click()
        assert "tool_calls" in await answer
        await expect(tab.approval(f"rm -rf {name}")).to_have_count(0)
    await expect(tab.button("Revoke")).to_have_count(3)
    await tab.button("Revoke").first.click()
    await expect(tab.button("Revoke")).to_have_count(2)

    grants = (await proxy.get("grants"))["data"]
    assert [grant["command"] for grant in grants] == ["rm -rf two", "rm -rf three"]


async def test_a_command_that_may_run_off_the_screen_has_a_warning(launch, a, tab):
    proxy = await launch(approvals=SHELL)
    answer = await hold(proxy, a, "rm -rf build" + "\n" * 200 + "ls", "padded")
    await tab.sign_in(proxy)
    await tab.go("Approvals")
    await tab.shows("Long command 201 lines, 214 characters")
    answer.cancel()


async def test_an_operator_finds_a_session_and_cancels_stops_and_resumes_it(launch, a, tab):
    proxy = await launch()
    await proxy.text(CHAT, session="bystander")
    await tab.sign_in(proxy)
    await tab.go("Sessions")
    a.script(Reply(fault="hang", after=2), repeat=True)

    async with proxy.post(CHAT, session="team/Runaway?") as response:
        await tab.shows("bystander", "Runaway")
        await tab.page.get_by_label("Search").press_sequentially("runaw")
        await expect(tab.main.locator("tbody tr")).to_have_text([re.compile("Runaway.*running")])
        await expect(tab.page.get_by_label("Search")).to_be_focused()
        await tab.go("Runaway")
        await tab.button("Cancel requests").click()
        assert "session_cancelled" in await response.text()

    async with proxy.post(CHAT, session="team/Runaway?") as response:
        await tab.button("Stop").click()
        await tab.button("Stop session").click()
        assert "session_stopped" in await response.text()
    await tab.shows("by cancel", "by stop", "This answer")

    await tab.button("Resume").click()
    await expect(tab.group("State")).to_contain_text("idle")


async def test_a_viewer_cannot_act_and_an_approver_can_only_decide(launch, a, tab):
    tokens = {role: {"token": f"{role}-token", "role": role} for role in ("viewer", "approver")}
    proxy = await launch(approvals=SHELL, admin={"token": TOKEN, "tokens": tokens})
    answer = await hold(proxy, a, "rm -rf build", "tidy")
    for role, decisions in (("viewer", 0), ("approver", 4)):
        await tab.sign_in(proxy, f"{role}-token")
        await tab.go("Approvals")
        await tab.shows("rm -rf build")
        await expect(tab.main.get_by_role("button")).to_have_count(decisions)
        await tab.go("tidy")
        await tab.shows("See what waits")
        await expect(tab.main.get_by_role("button")).to_have_count(0)
        if role == "viewer":
            await tab.button("Sign out").click()
            await tab.shows("Admin token")

    await tab.go("Approvals")
    await tab.button("Allow once").click()
    assert "tool_calls" in await answer
    assert (await proxy.logged("approval.resolved"))[0]["decided_by"] == "approver"


async def test_what_users_and_models_wrote_stays_text_and_fits_a_phone(launch, a, b, tab):
    proxy, session = await launch(approvals=SHELL), MARKUP + "x" * 150
    await tab.page.set_viewport_size({"width": 360, "height": 700})
    await tab.sign_in(proxy)
    a.script(Status(503, {"error": {"message": f"error {MARKUP}"}}))
    b.script(Reply(Answer([f"partial {MARKUP}", "more"]), fault="close", after=1))
    await proxy.text(CHAT, session=session)
    answer = await hold(proxy, a, f"rm -rf '{MARKUP}' \u202egnp.\u200b\r\u3164", session)

    for link, texts in (
        ("Overview", [f"error {MARKUP}", session]),
        ("Approvals", [f"rm -rf '{MARKUP}' \\u202egnp.\\u200b\\r\\u3164", session]),
        ("Sessions", ["the newest first", session]),
        (MARKUP, [f"partial {MARKUP}", f"error {MARKUP}", session]),
    ):
        await tab.go(link)
        await tab.shows(*texts)
        assert await tab.main.locator("img, b").count() == 0
        assert "\u202e" not in await tab.main.text_content()
        assert await tab.page.evaluate("document.documentElement.scrollWidth") == 360
    answer.cancel()

    refusal = "try { document.body.innerHTML = '<b></b>' } catch (error) { error.name }"
    assert await tab.page.evaluate(refusal) == "TypeError"
    tab.excuse("TrustedHTML")


async def test_a_sessions_cap_is_on_its_page_and_in_the_audit_trail(launch, tab):
    price = {"price": {"request": 4.5}}
    proxy = await launch(target_a=price, target_b=price, sessions={"budget": {"usd": 5}})
    await proxy.ask(CHAT, session="night")
    await tab.sign_in(proxy)
    await tab.go("Audit")
    await tab.shows("is near the end of its budget: $4.50 of $5.00")
    await tab.main.get_by_role("link", name="night").click()
    panel = tab.main.get_by_role("group", name="Budget")
    await expect(panel).to_have_text("Budget$4.50 of $5.0090% spent")


async def test_a_request_that_passes_both_marks_of_a_budget_is_told_once(launch, tab):
    price = {"price": {"request": 6}}
    proxy = await launch(target_a=price, target_b=price, sessions={"budget": {"usd": 5}})
    await proxy.ask(CHAT, session="night")
    await tab.sign_in(proxy)
    await tab.shows("has spent its budget: $6.00 of $5.00")
    await expect(tab.main.locator(".activity li")).to_have_count(1)


async def test_usage_stands_against_each_budget_and_a_client_can_be_stopped(launch, tab):
    price = {"price": {"input": 100_000, "output": 0}}
    clients = {"red": {"key": "red-key", "budget": {"usd": 4, "per": "month"}}}
    proxy = await launch(clients=clients, target_a=price, target_b=price)
    for _ in range(3):
        await proxy.ask(CHAT, key="red-key")
    await tab.sign_in(proxy)
    await tab.go("Usage")
    await tab.shows("$3.00 of $4.00 a month", "75% spent")
    await expect(tab.main.locator("tbody tr")).to_have_text([re.compile(r"redmaina330.*\$3.00")])

    await tab.button("Stop").click()
    await tab.button("Stop client").click()
    await expect(tab.button("Resume")).to_be_visible()
    assert (await proxy.get("status"))["stopped_clients"] == ["red"]


async def test_it_says_when_it_has_lost_the_proxy_and_finds_it_again(launch, a, b, tab, tmp_path):
    proxy = await launch()
    await tab.sign_in(proxy)
    await proxy.process.kill()
    await expect(tab.page.get_by_role("alert")).to_contain_text("Lost the proxy")
    await expect(tab.main).to_have_css("opacity", "1")  # Fainter text would lack contrast.

    same_port = ["--listen", f"127.0.0.1:{URL(proxy.url).port}"]
    async with running(config_for(a, b), tmp_path, arguments=same_port):
        await expect(tab.page.get_by_role("alert")).to_be_empty()
        await proxy.act("stop", "afterwards")
        await tab.shows("afterwards was stopped")
        await tab.page.close()
    tab.excuse("net::ERR_")


async def test_one_slow_load_does_not_put_off_the_next(launch, tab):
    await tab.page.goto(f"{(await launch()).url}/console")
    waits_after_slow_loads = """async () => {
      const { Watch } = await import("./console/lib/watch.js");
      const waits = [];
      let time = 0;
      performance.now = () => time;
      window.setTimeout = (_, wait) => waits.push(wait);
      const load = async () => (time += 3000);
      const watch = await new Promise((onChange) => new Watch({ load, every: 2000, onChange }));
      await watch.refresh();
      return waits;
    }"""
    assert await tab.page.evaluate(waits_after_slow_loads) == [2000, 30_000]


async def test_it_says_when_it_cannot_draw_a_view_or_send_a_decision(launch, a, tab):
    proxy = await launch(approvals=SHELL)
    answer = await hold(proxy, a, "rm -rf build", "tidy")
    await tab.sign_in(proxy)
    await tab.page.route("**/admin/status?*", lambda it: it.fulfill(json={"new": "shape"}))
    await tab.shows("Try reloading the page")

    await tab.page.route("**/admin/approvals/*", lambda _: None)  # It is never answered.
    await tab.go("Approvals")
    await tab.button("Allow once").click()
    await tab.button("Deny").click()
    await expect(tab.page.get_by_role("status")).to_contain_text("Not sent")
    answer.cancel()


async def test_it_decides_for_another_replica_and_outlasts_the_store(launch, a, tab, tmp_path):
    async with RedisServer(tmp_path) as redis:
        here, there = [await launch(state=redis.url, approvals=SHELL) for _ in range(2)]
        await tab.sign_in(here)
        answer = await hold(there, a, "rm -rf build", "far-away")
        await tab.go("Sessions")
        await tab.page.get_by_label("Search").fill("FAR")
        await expect(tab.main.locator("tbody tr")).to_have_text([re.compile("far-away.*waiting")])
        await tab.go("Approvals")
        await tab.button("Allow once").click()
        assert "tool_calls" in await answer

    await tab.go("Overview")
    await tab.shows("The store is down", "Fallback 1")
    await tab.page.close()
    tab.excuse("503")
