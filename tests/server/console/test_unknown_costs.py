"""The console never shows a cost that is not known as $0."""

from playwright.async_api import expect

from tests.support.formats import CHAT


async def test_a_target_with_no_price_costs_an_unknown_sum(launch, tab):
    proxy = await launch()
    await proxy.ask(CHAT)
    await tab.sign_in(proxy)
    await tab.go("Usage")
    await tab.shows("unknown in 30 days")
    await expect(tab.main.locator("tbody td").last).to_have_text("unknown")
    await expect(tab.main).not_to_contain_text("$0.00")
