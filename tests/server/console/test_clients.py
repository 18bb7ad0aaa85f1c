"""Clients and keys in the console."""

from playwright.async_api import expect

from tests.support.formats import CHAT
from tests.support.rig import TOKEN

NAME = "<b>R&D #1?"
PRICE = {"price": {"request": 1}}


async def test_an_admin_makes_a_client_and_a_key_and_takes_them_away(launch, tab):
    viewer = {"vera": {"token": "the-viewers-token", "role": "viewer"}}
    admin = {"token": TOKEN, "tokens": viewer}
    proxy = await launch(require_keys=True, admin=admin, target_a=PRICE, target_b=PRICE)
    page, dialog = tab.page, tab.page.get_by_role("dialog")

    async def status():
        return (await proxy.post(CHAT, stream=False, headers={"x-api-key": key})).status

    await tab.sign_in(proxy)
    await tab.go("Clients")
    await tab.button("New client").click()
    for label, text in {"Name": NAME, "Routes": "mian", "Budget": "20", "At once": "4"}.items():
        await dialog.get_by_label(label).fill(text)
    await tab.button("Save").click()
    await expect(dialog).to_contain_text("did you mean main?")
    tab.excuse("400")
    await dialog.get_by_label("Routes").fill("main")
    await tab.button("Save").click()
    await tab.shows(NAME, "4 at once", "No keys")

    await tab.button("New key").click()
    await dialog.get_by_label("Expires").select_option("30")
    await tab.button("Make key").click()
    key = await dialog.get_by_role("code").inner_text()
    await tab.button("Done").click()
    assert await status() == 200
    await tab.shows("$1.00 of $20.00 a month", "in 30 d")
    assert key not in await page.content()

    await tab.button("Edit").click()
    await dialog.get_by_label("At once").fill("")
    await tab.button("Save").click()
    await expect(tab.main).not_to_contain_text("at once")
    await tab.shows("main", "of $20.00")

    await tab.button("Revoke").click()
    await tab.button("Revoke key").click()
    await tab.shows("No keys")
    assert await status() == 401

    await tab.button("Sign out").click()
    await tab.type_token("the-viewers-token")
    await tab.shows(NAME, "Working keys")
    await expect(tab.main.get_by_role("button")).to_have_count(0)
    await tab.button("Sign out").click()
    await tab.type_token(TOKEN)
    await tab.button("Delete").click()
    await tab.button("Delete client").click()
    await tab.shows("No clients")


async def test_usage_shows_the_top_spenders_of_many_clients(launch, tab):
    clients = {f"team-{it}": {"key": f"key-{it}"} for it in range(60)}
    proxy = await launch(clients=clients, target_a=PRICE, target_b=PRICE)
    for key in ("key-58", "key-59", "key-59"):
        await proxy.ask(CHAT, key=key)
    await tab.sign_in(proxy)
    await tab.go("Usage")
    names = ["team-59", "team-58", *(f"team-{it}" for it in range(46))]
    await expect(tab.main.locator(".budget h3")).to_have_text(names)
    await tab.shows("See all clients")
