"""The console's files, and the parts of the admin API that it stands on."""

import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT
from tests.support.rig import read_until


async def test_the_page_runs_only_its_own_files_and_cannot_be_framed(start):
    proxy = await start()
    async with proxy.http.get(f"{proxy.url}/console") as response:
        policy = response.headers["content-security-policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= {*policy}
    assert not [each for each in policy if "unsafe" in each or "*" in each]
    assert response.headers["x-frame-options"] == "DENY"


async def test_only_the_consoles_files_are_served_and_an_unchanged_one_only_once(start):
    proxy = await start()
    script = await proxy.http.get(f"{proxy.url}/console/main.js")
    again = await proxy.http.get(script.url, headers={"if-none-match": script.headers["etag"]})
    other = await proxy.http.get(f"{proxy.url}/console/..%2F__init__.py")
    assert (script.content_type, again.status, other.status) == ("text/javascript", 304, 404)


async def test_the_console_moves_with_the_admin_port(launch):
    proxy = await launch(admin={"listen": "127.0.0.1:0"})
    urls = (proxy.url, proxy.lines("listening")[0]["admin_url"])
    assert [(await proxy.http.get(f"{url}/console")).status for url in urls] == [404, 200]


async def test_a_route_reports_its_chain_and_its_traffic(start, a, b):
    proxy = await start()
    a.script(Reply(), Status(503), Status(503))
    b.script(Reply(), Status(503))
    for _ in range(3):
        await proxy.text(CHAT)
    await proxy.turn(3)
    (route,) = (await proxy.get("routes"))["data"]
    assert route["traffic"] == {
        "requests": 3,
        "failed": 1,
        "rescues": 1,
        "refused": 0,
        "unanswered": 0,
    }
    seen = [
        (link["target"]["name"], link["traffic"]["rescues"], link["traffic"]["history"][-1])
        for (link,) in route["steps"]
    ]
    assert seen == [("a", 0, {"ok": 1, "failed": 2}), ("b", 1, {"ok": 1, "failed": 1})]


async def test_a_pools_members_share_a_step(start):
    proxy = await start(route={"targets": [{"pool": [{"provider": "a"}, {"provider": "b"}]}]})
    ((step,),) = [route["steps"] for route in (await proxy.get("routes"))["data"]]
    assert [link["target"]["name"] for link in step] == ["a", "b"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("search=ONCE", ["Once"]),
        ("routing=rescued", ["twice", "Once"]),
        ("routing=pinned", ["twice"]),
        ("routing=pinned&search=once", []),
    ],
)
async def test_sessions_are_found_by_id_and_by_routing(start, a, query, found):
    proxy = await start(sticky={"threshold": 2})
    a.script(*[Status(503)] * 3)
    for session in ("Once", "twice", "twice", "never"):
        await proxy.text(CHAT, session=session)
    assert [each["id"] for each in (await proxy.get(f"sessions?{query}"))["data"]] == found


async def test_a_reader_gets_only_the_types_of_event_that_it_names(start):
    proxy = await start()
    async with proxy.admin("GET", "events?types=target.*,session.stopped") as events:
        await proxy.text(CHAT)
        await proxy.act("stop")
        assert "request." not in await read_until(events, "session.stopped")
    assert (await proxy.admin("GET", "events?types=sesion.*")).status == 400


async def test_a_reader_that_stalls_is_queued_only_so_much_and_is_then_cut_off(start, a):
    proxy = await start(approvals={"rules": [{"name": "no", "tool": "*", "action": "deny"}]})
    a.script(Reply(Answer(calls=[Call("write", {"text": "x" * 900_000})])), repeat=True)
    async with proxy.admin("GET", "events") as stalled:
        for _ in range(40):
            await proxy.text(CHAT, stream=False)
            if dropped := await proxy.metric("hook_events_dropped_total", hook="admin"):
                break
        assert dropped
        assert (await stalled.read()).endswith(b"\n\n")
