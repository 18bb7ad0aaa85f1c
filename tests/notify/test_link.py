"""The link in a message, and its page."""

import pytest
from playwright.async_api import expect
from redis.asyncio import Redis

from proxy.simulator import Answer, Call, Reply
from tests.fleet.conftest import replicas  # noqa: F401
from tests.notify.inbox import PUBLIC, SHELL, runs
from tests.server.console.conftest import tab  # noqa: F401
from tests.support.formats import CHAT
from tests.support.rig import KEY_A, read_until

ONCE = {"decision": "once"}
PHONE = {"width": 360, "height": 740}


@pytest.fixture
def settings(inbox):
    return {"approvals": SHELL, "notify": [inbox.entry()], "public_url": PUBLIC}


def altered(link, at=-1):
    return link[:at] + ("1" if link[at] == "0" else "0") + link[at:][1:]


async def test_a_phone_decides_through_another_replica(replicas, a, inbox, redis, settings, tab):  # noqa: F811
    command = f"rm -rf <b>build</b>\u202e {'long/' * 40}\necho sk-A1b2C3d4E5f6 {KEY_A}"
    a.script(runs(command), runs(), runs())
    (holder,) = await replicas(1, **settings)
    settings |= {"admin": {"token": "another-token"}, "approvals": {**SHELL, "timeout": 1}}
    (other,) = await replicas(1, **settings)
    reply, page = await holder.post(CHAT), tab.page
    link = await inbox.link()
    await page.set_viewport_size(PHONE)

    await page.goto(other.url + altered(link))
    await tab.shows("This link does nothing")
    await page.goto(other.url + link)
    await tab.shows("Deletes a folder", "Time left", "echo [redacted] [redacted]")
    await tab.button("Show them").click()
    whole = command.replace("\u202e", r"\u202e").replace(KEY_A, "[redacted]")
    await expect(page.locator("pre")).to_have_text(whole)
    await expect(page.locator("mark")).to_have_text(r"\u202e")
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert (await holder.held())["decision"] is None
    async with Redis.from_url(redis.url) as shared:
        (held,) = await shared.hvals(*await shared.keys("*:held"))
    assert link[-32:].encode() not in held

    await tab.button("Allow once").click()
    await tab.shows("Allowed once")
    assert "call_held" in await reply.text()

    reply = await holder.post(CHAT)
    second = await inbox.link(2)
    await page.reload()
    await tab.shows("This link does nothing")
    await page.goto(other.url + second)
    await tab.button("Deny").click()
    await tab.shows("Denied")
    assert "was denied" in await reply.text()
    resolved = await holder.logged("approval.resolved", 2)
    assert [(it["decision"], it["decided_by"]) for it in resolved] == [
        ("once", "link"),
        ("deny", "link"),
    ]

    assert "Nobody approved it in time" in await other.text(CHAT)
    await page.goto(holder.url + await inbox.link(3))
    await tab.shows("This link does nothing")
    assert len(inbox.got["phone"]) == 3
    assert link[-32:] not in holder.process.stderr + other.process.stderr
    tab.excuse("404")


async def test_a_link_has_no_other_power(start, a, inbox, settings, tmp_path):
    a.script(runs(), repeat=True)
    proxy = await start(**settings, state=str(tmp_path / "state.db"))
    events = await proxy.admin("GET", "events")
    reply = await proxy.post(CHAT)
    link = await inbox.link()
    _other = await proxy.post(CHAT, session="other")
    others = await inbox.link(2)

    async def status(method, path, **options):
        async with proxy.http.request(method, proxy.url + path, **options) as response:
            return response.status

    for method in ("GET", "HEAD"):
        assert await status(method, link, params=ONCE, data=ONCE) == 200
    for data in (
        {"decision": "always"},
        {"decision": "session"},
        b"\xff",
        {**ONCE, "x": "x" * 999},
    ):
        assert await status("POST", link, data=data) == 400
    for path in (altered(link), altered(link, -40), link[:-32], others[:-32] + link[-32:]):
        assert await status("POST", path, data=ONCE) == 404
    assert len(waiting := (await proxy.get("approvals"))["data"]) == 2

    assert await status("POST", link, data=ONCE) == 200
    assert "call_held" in await reply.text()
    assert await status("POST", link, data={"decision": "deny"}) == 404
    proxy.clock.now += 301
    assert await status("POST", others, data=ONCE) == 404

    (entry,) = audit = (await proxy.get("audit?type=approval.resolved"))["data"]
    assert (entry["data"]["decision"], entry["data"]["decided_by"]) == ("once", "link")
    assert (await proxy.get("grants"))["data"] == []
    told = await read_until(events, "approval.resolved")
    assert link[-32:] not in f"{waiting} {audit} {told} {proxy.process.log}"


async def test_nothing_in_a_command_is_masked_for_good_by_a_stand_in_key(start, a, inbox, settings):
    a.script(runs(command := "rm -rf test ba****up"))
    proxy = await start(**settings, provider_b={"api_key": "test"})
    _reply = await proxy.post(CHAT)
    page = await proxy.http.post(proxy.url + await inbox.link(), data={"decision": "unmask"})
    assert command in await page.text()


async def test_what_goes_into_a_secret_file_is_shown_only_on_request(start, a, inbox, settings):
    patch = "*** Begin Patch\n*** Add File: .netrc\n+login me hunter2\n*** End Patch"
    calls = [
        ("Write", {"file_path": ".env", "content": "PW: hunter2"}, "write .env [redacted]"),
        ("apply_patch", {"input": patch}, "write .netrc [redacted]"),
        ("bash", {"command": "cat > .pgpass <<E\ndb:me:hunter2\nE"}, "E [redacted]"),
        ("bash", {"command": "echo A=hunter2 B='b hunter2' >.env"}, "A=[redacted] B=[redacted] "),
        ("bash", {"command": 'echo "A=\\"hunter2\\"" >.env\nrm -r build'}, "rm -r build"),
    ]
    proxy = await start(**settings | {"approvals": {"presets": ["shell", "files"]}})
    for count, (tool, arguments, shown) in enumerate(calls, 1):
        a.script(Reply(Answer(calls=[Call(tool, arguments)])))
        async with proxy.post(CHAT):
            url = proxy.url + await inbox.link(count)
            for text in (await inbox.text(count), await (await proxy.http.get(url)).text()):
                assert "hunter2" not in text
                assert shown in text.replace("\N{ZERO WIDTH SPACE}", "")
            whole = await proxy.http.post(url, data={"decision": "unmask"})
            assert "hunter2" in await whole.text()


async def test_a_link_works_behind_a_gateway_on_either_port(launch, a, inbox, settings):
    a.script(runs())
    settings |= {"public_url": f"{PUBLIC}/team/x/", "admin": {"listen": "127.0.0.1:0"}}
    proxy = await launch(**settings)
    reply = await proxy.post(CHAT)
    link = await inbox.link()
    assert (await inbox.text()).endswith(f"{PUBLIC}/team/x{link}")
    phone = {"host": "phone.example", "origin": "null"}
    for root in (proxy.url, proxy.lines("listening")[0]["admin_url"]):
        for path in (link, f"/team/x{link}", "/approve/test"):
            headers = (page := await proxy.http.get(root + path, headers=phone)).headers
            assert page.status == 200
            assert (headers["referrer-policy"], headers["cache-control"]) == (
                "no-referrer",
                "no-store",
            )
            assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert (await proxy.http.get(f"{proxy.url}/other{link}")).status == 404
    assert (await proxy.http.get(f"{proxy.url}/v1/models", headers=phone)).status == 403
    await proxy.http.post(f"{proxy.url}/team/x{link}", data=ONCE, headers=phone)
    assert "call_held" in await reply.text()
