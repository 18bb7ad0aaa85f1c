import asyncio

import pytest
import trustme
from playwright.async_api import expect

from proxy.simulator import Answer, Call, Reply
from tests.support.browser import Tab
from tests.support.formats import CHAT
from tests.support.servers import free_port, nginx


@pytest.fixture
async def proxy(start, idp):
    proxy = await start(admin=idp.admin(), approvals={"presets": ["shell"]})
    await idp.tell("register", address=f"{proxy.url}/console")
    return proxy


async def sign_on(tab, address, person):
    await tab.page.goto(address)
    await tab.button("Continue with 127.0.0.1").click()
    await tab.page.get_by_label("Username").fill(person)
    await tab.page.get_by_label("Password").fill("password")
    await tab.button("Log in").click()


async def test_a_person_signs_on_decides_by_name_and_signs_out(proxy, tab, a):
    a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"})])))
    asking = asyncio.create_task(proxy.text(CHAT))
    await proxy.held()
    await sign_on(tab, f"{proxy.url}/console#/approvals", "approver")
    await expect(tab.page.get_by_role("banner")).to_contain_text("approver@example.com · approver")
    assert tab.page.url == f"{proxy.url}/console#/approvals"
    await tab.approval("rm -rf build").get_by_role("button", name="Deny").click()
    await asking
    assert (await proxy.logged("approval.resolved"))[0]["decided_by"] == "oidc:approver@example.com"

    token = await tab.page.evaluate("localStorage.getItem('backstay.token')")
    async with tab.page.expect_popup() as opened:
        await tab.page.evaluate("open(location.href, '_blank', 'noopener')")
    second = Tab(await opened.value)
    await second.button("Sign out").click()
    for each in (second, tab):
        await expect(each.button("Continue with 127.0.0.1")).to_be_visible()
    after = await proxy.admin("GET", "whoami", headers={"authorization": f"Bearer {token}"})
    assert after.status == 401
    assert not [url for url in tab.urls if token in url]
    await tab.button("Continue with 127.0.0.1").click()
    await expect(tab.page.get_by_label("Password")).to_be_visible()
    tab.excuse("Failed to load resource")


async def test_the_page_says_why_one_is_refused_or_signed_out(proxy, tab):
    await sign_on(tab, f"{proxy.url}/console", "outsider")
    await tab.shows("You have no role here, as none of your groups (sales)")
    await tab.page.goto(f"{proxy.url}/console?code=planted&state=planted")
    await tab.shows("This sign-on did not begin in this tab")
    await sign_on(tab, f"{proxy.url}/console", "viewer")
    await tab.shows("Routes")
    proxy.clock.now += 8 * 3600
    await tab.shows("Your sign-on has ended.")
    await tab.sign_in(proxy)
    tab.excuse("Failed to load resource")


async def test_through_tls_a_prefix_and_replicas_in_turn(start, idp, redis, tab, tmp_path):
    ports, front = [free_port(), free_port()], free_port()
    public = f"https://127.0.0.1:{front}/team"
    for port in ports:
        admin = idp.admin() | {"listen": f"127.0.0.1:{port}"}
        await start(admin=admin, state=redis.url, public_url=public)
    pem = tmp_path / "site.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    site = f"""upstream fleet {{ server backstay-1:8787; server backstay-2:8787; }}
    server {{
        listen 8787; listen 127.0.0.1:{front} ssl; ssl_certificate {pem}; ssl_certificate_key {pem};
        location /team/ {{ proxy_pass http://fleet/; proxy_set_header Host $http_host; }}
    }}"""
    await idp.tell("register", address=f"{public}/console")
    async with nginx(tmp_path, site, ports):
        tab = Tab(await tab.page.context.browser.new_page(ignore_https_errors=True))
        await sign_on(tab, f"{public}/console", "admin")
        await tab.shows("Routes")
        await tab.button("Sign out").click()
        await expect(tab.button("Continue with 127.0.0.1")).to_be_visible()
