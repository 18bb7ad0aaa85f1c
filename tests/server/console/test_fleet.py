"""The console's Fleet page."""

from playwright.async_api import expect

from tests.support.formats import CHAT


async def test_an_operator_disables_providers_and_reloads_replicas_that_differ(
    launch, redis, tab, tmp_path
):
    (folder := tmp_path / "other").mkdir()
    proxy = await launch(state=redis.url)
    other = await launch(state=redis.url, folder=folder, heartbeat=5)
    await tab.sign_in(proxy)
    await tab.shows("Replicas differ in config")
    await tab.go("Fleet")
    await tab.shows("Differs")

    await tab.button("Disable a").click()
    await tab.button("Disable").click()
    await tab.shows("Disabled", "by admin")
    assert (await other.ask(CHAT))["routing"] == "diverted"
    await tab.button("Disable b").click()
    await expect(tab.page.get_by_role("dialog")).to_contain_text("Route main has no other")
    await tab.button("Go back").click()

    (folder / "backstay.yaml").write_text("routes: [")
    await tab.button("Reload all").click()
    await tab.button("Reload").click()
    await expect(tab.page.get_by_text("Reloaded 1 of 2 replicas.")).to_be_visible()
    (folder / "backstay.yaml").write_text((tmp_path / "backstay.yaml").read_text())
    await tab.button("Reload all").click()
    await tab.button("Reload").click()
    await expect(tab.main).not_to_contain_text("Differs")

    await tab.go("Overview")
    await expect(tab.group("Target a")).to_contain_text("Disabled")
    await tab.go("Fleet")
    await tab.button("Enable a").click()
    await expect(tab.button("Disable a")).to_be_visible()
