"""The console says no more than it knows."""

from playwright.async_api import expect

from proxy.simulator import Status
from tests.support.formats import CHAT
from tests.support.rig import TOKEN

PRICED = {"target_a": {"price": {"input": 100_000, "output": 0}}}
CLIPPED = """() => [...document.querySelectorAll("main *")]
  .filter((it) => getComputedStyle(it).overflowY != "visible" && it.matches(":not(svg, svg *)"))
  .filter((it) => it.scrollHeight > it.clientHeight).length"""


async def test_a_stop_that_gets_no_answer_is_pending_and_then_unknown(launch, tab):
    proxy, stalled = await launch(), []
    await proxy.text(CHAT, session="runaway")
    await tab.sign_in(proxy)
    await tab.page.route("**/stop", lambda it: stalled.append(it))
    await tab.go("Sessions", "runaway")
    await tab.button("Stop").click()
    async with tab.page.expect_request("**/stop"):
        await tab.button("Stop session").click()
    await expect(tab.page.get_by_role("status")).to_contain_text("Pending")
    await stalled[0].abort("timedout")
    await expect(tab.page.get_by_role("status")).to_contain_text("Result unknown")
    tab.excuse("net::ERR_")


async def test_spend_is_shown_with_no_budget_and_never_under_another_period(launch, tab):
    proxy = await launch(clients={"red": {"key": "red-key"}}, **PRICED)
    await proxy.ask(CHAT, key="red-key")
    await tab.sign_in(proxy)
    await tab.go("Usage")
    await tab.page.get_by_label("Period").select_option("Today")
    await expect(tab.page.get_by_role("article", name="Client red")).to_contain_text("$1.00")
    await tab.shows("$1.00 today")

    await tab.page.route("**/admin/usage?*", lambda it: it.abort())
    await tab.page.get_by_label("Period").select_option("Last 7 days")
    await tab.shows("cannot be loaded")
    await expect(tab.main.get_by_text("$1.00").filter(visible=True)).to_have_count(0)
    await tab.page.close()
    tab.excuse("net::ERR_")


async def test_the_form_says_why_a_revoked_token_was_signed_out(launch, tab, tmp_path):
    proxy = await launch()
    await tab.sign_in(proxy)
    config = tmp_path / "backstay.yaml"
    config.write_text(config.read_text().replace(TOKEN, "another-admin-token"))
    assert (await proxy.admin("POST", "reload")).status == 200
    await tab.shows("no longer accepts your token")
    tab.excuse("401")
    tab.excuse("net::ERR_")


async def test_a_phone_shows_a_long_error_whole_and_has_buttons_for_a_finger(launch, a, b, tab):
    proxy = await launch(clients={"red": {"key": "red-key"}})
    for each in (a, b):
        each.script(Status(503, {"error": {"message": "very " * 150 + "long"}}))
    await proxy.text(CHAT, headers={"authorization": "Bearer red-key"})
    await tab.page.set_viewport_size({"width": 360, "height": 700})
    await tab.sign_in(proxy)
    await tab.shows("Route main is failing", "very long")
    assert await tab.page.evaluate(CLIPPED) == 0
    await tab.go("Sessions")
    await expect(tab.main.locator("tbody tr")).to_contain_text("failed")
    await tab.go("Usage")
    box = await tab.button("Stop").bounding_box()
    assert min(box["width"], box["height"]) >= 44
