"""The base URL `/s/{id}`."""

import asyncio

import pytest

from proxy.history import keeper
from proxy.simulator import Answer, Call, Reply
from tests.support.formats import CHAT
from tests.support.rig import ADMIN, FROM_A


@pytest.fixture(params=["local", "redis"])
def state(request):
    return "memory" if request.param == "local" else request.getfixturevalue("redis").url


async def send(proxy, base, session=None, parent=None, key=None):
    given = {"x-backstay-session": session, "x-parent-session-id": parent, "x-backstay-key": key}
    headers = {name: value for name, value in given.items() if value}
    url = proxy.url + base + CHAT.path
    async with proxy.http.post(url, json=CHAT.body(stream=False), headers=headers) as response:
        await response.read()
        return response.status, response.headers.get("x-backstay-session")


@pytest.mark.parametrize("base", ["/s/night%20one", "/s/night%20one/run"])
async def test_an_sdk_with_no_header_is_in_the_session_of_its_base_url(start, api, stream, base):
    proxy = await start()
    assert (await api.ask(proxy.url + base, headers={}, stream=stream)).text == FROM_A
    assert (await proxy.turn())["session"] == "night one"


async def test_named_sessions_are_under_the_run_and_stop_with_it(start, state):
    proxy = await start(state=state)
    for session, parent in [("main", None), ("sub", "main"), ("stray", "never-seen")]:
        assert await send(proxy, "/s/night", session, parent) == (200, session)
    parents = [(await proxy.session(it))["parent"] for it in ("main", "sub", "stray")]
    assert parents == ["night", "main", "night"]

    await proxy.act("stop", "night")
    for session in ("sub", "new", None, "auto-" + "0" * 24):
        assert (await send(proxy, "/s/night", session))[0] == 400


async def test_a_resumed_conversation_belongs_to_its_new_run_alone(start, state):
    proxy = await start(state=state)
    await send(proxy, "/s/monday", "talk")
    await proxy.act("stop", "monday")

    assert await send(proxy, "/s/tuesday", "talk") == (200, "talk@tuesday")
    assert await send(proxy, "/s/tuesday", "sub", "talk") == (200, "sub")
    assert (await proxy.session("sub"))["parent"] == "talk@tuesday"
    await proxy.act("stop", "tuesday")
    assert (await send(proxy, "/s/tuesday", "talk"))[0] == 400


async def test_a_run_is_its_clients_own(start):
    proxy = await start(clients={"one": {"key": "key-one"}, "two": {"key": "key-two"}})
    assert await send(proxy, "/s/night", key="key-one") == (200, "one:night")
    assert await send(proxy, "/s/night", key="key-two") == (200, "two:night")
    assert (await send(proxy, "/s/night"))[0] == 401


async def test_only_the_models_paths_are_under_a_run(start):
    proxy = await start()
    statuses = {}
    for path in ("v1/models", "admin/sessions", "metrics", "s/other/v1/models", "v1/messages"):
        async with proxy.http.get(f"{proxy.url}/s/night/{path}", headers=ADMIN) as response:
            statuses[path], text = response.status, await response.text()
    assert [path for path, status in statuses.items() if status != 404] == ["v1/models"]
    assert "Use POST" in text and '"type":"error"' in text
    assert (await send(proxy, "/s/" + "x" * 257))[0] == 400


@pytest.mark.parametrize(
    ("base", "setting", "is_kept"),
    [("/s/night", "held", False), ("/s/night/run", "held", True), ("/s/night/run", "none", False)],
)
async def test_an_unattended_run_keeps_its_calls(start, a, tmp_path, base, setting, is_kept):
    proxy = await start(history={"store": str(tmp_path / "h.db"), "tool_calls": setting})
    a.script(Reply(Answer(calls=[Call("bash", {"command": "make check"})])))
    await send(proxy, base)
    record = await proxy.get(f"requests/{(await proxy.turn())['id']}")
    assert ("make check" in str(record)) == is_kept


async def test_a_frozen_history_does_not_hold_up_a_run(start, postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "_FLUSH_SECONDS", 3600)
    monkeypatch.setattr(keeper, "_READ_SECONDS", 3600)
    proxy = await start(state=str(tmp_path / "state.db"), history={"store": postgres.url})
    with postgres.frozen():
        async with asyncio.timeout(20):
            assert (await send(proxy, "/s/night/run", "new"))[0] == 200
    assert (await proxy.get("sessions/night/report"))["requests"] == 1
