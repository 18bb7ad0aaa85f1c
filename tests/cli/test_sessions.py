import json

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT, called, result


async def test_show_tells_what_happened_and_escapes_it(launch, run, a, b):
    calls = [Call("read", {}, "c1"), Call("write", {"x": 1}, "c2"), Call("erase", {"x": 1}, "c3")]
    a.script(Status(503))
    broken = Reply(Answer("Red\x1b[2J", calls=calls[2:]), fault="close", after=2)
    b.script(Reply(Answer(calls=calls[:2])), broken)
    proxy, session = await launch(sticky={"threshold": 1}), "a/b %\u202e"
    await proxy.text(CHAT, session=session)
    await proxy.text(CHAT, "Hello", *called(CHAT, "c1"), result(CHAT, "c1"), session=session)
    assert "Effects: unknown" in await run("sessions", "stop", session)

    shown = await run("sessions", "show", session)
    story = ["attempt at a: server", "(c1): answered", "(c2): may have run", "pinned to b on main"]
    story += ["from b (pinned)", "| Red\\x1b[2J", "(c3): never left", "  stopped\n"]
    assert [shown.index(each) for each in story] == sorted(shown.index(each) for each in story)
    assert "Session a/b %\\u202e: stopped" in shown
    assert "a/b %\\u202e  stopped" in await run("sessions", "list", "--state", "stopped")


async def test_a_generated_token_is_private_and_found_with_no_set_up(launch, run, tmp_path):
    proxy = await launch(admin={})
    await proxy.text(CHAT, session="..")
    (token,) = tmp_path.rglob("admin.token")
    assert token.stat().st_mode & 0o777 == 0o600
    status = await run("status")
    assert ("All targets are up" in status, "main   a       up" in status) == (True, True)
    for action in ("cancel", "unpin", "resume", "delete"):
        assert json.loads(await run("sessions", action, "..", "--json"))["known"]
    assert "There is no session .." in await run("sessions", "cancel", "..", code=1)
    assert "refused the admin token" in await run("status", code=1, BACKSTAY_ADMIN_TOKEN="wrong")
    assert token.read_text().strip() not in proxy.process.stderr


async def test_a_cap_is_set_and_shown(launch, run):
    price = {"price": {"request": 1.5}}
    proxy = await launch(target_a=price, target_b=price)
    assert "no request yet" in await run("sessions", "budget", "s", "20")
    await proxy.text(CHAT)
    assert "Budget: $1.50 of $20.00 spent" in await run("sessions", "show", "s")
    for bad in ("-1", "nan"):
        assert "number of dollars" in await run("sessions", "budget", "s", bad, code=2)


async def test_a_client_is_stopped_from_the_terminal(launch, run):
    await launch(clients={"red": {"key": "red-key"}})
    await run("sessions", "stop", "--client", "red")
    assert "Stopped clients: red" in await run("status")


async def test_the_command_says_plainly_when_no_proxy_is_running(run, unused_tcp_port):
    url = f"http://127.0.0.1:{unused_tcp_port}"
    assert (await run("status", "--url", url, code=1)).startswith(f"No proxy is running at {url}.")
