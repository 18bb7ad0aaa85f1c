"""Swapping the config of the real process."""

import asyncio
import json
import signal
from pathlib import Path

import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.clients import key, status, with_clients
from tests.support.formats import CHAT
from tests.support.rig import FROM_B, config_for, read_until


@pytest.fixture
def rewrite(a, b, tmp_path):
    def write(**settings):
        config = {"state": "state.db", **config_for(a, b, **settings)}
        (tmp_path / "backstay.yaml").write_text(json.dumps(config))

    return write


async def reload(proxy):
    async with proxy.admin("POST", "reload") as response:
        return response.status, await response.json()


async def test_reloads_good_and_bad_lose_none_of_hundreds_of_streams(launch, a, b, rewrite):
    proxy, gate = await launch(), asyncio.Event()
    a.script(Reply(after=1, gate=gate), repeat=True)
    streams = []
    for round_ in range(1, 6):
        rewrite()
        assert await reload(proxy) == (200, {"need_restart": []})
        streams += await asyncio.gather(*(proxy.post(CHAT) for _ in range(60)))
        rewrite(stiky={})
        code, body = await reload(proxy)
        assert (code, "backstay.yaml:1" in body["error"]["message"]) == (400, True)
        proxy.process.child.send_signal(signal.SIGHUP)
        await proxy.logged("config.refused", 2 * round_)

    only_b = {"b": {"api": "chat", "base_url": b.url}}
    rewrite(providers=only_b, routes=[{"model": "*", "targets": [{"provider": "b"}]}])
    proxy.process.child.send_signal(signal.SIGHUP)
    await proxy.logged("config.reloaded", 6)
    assert (await proxy.ask(CHAT)).text == FROM_B
    gate.set()
    assert ["today" in await each.text() for each in streams] == [True] * 300
    await proxy.turn(301)
    assert await proxy.metric("requests_total", outcome="ok") == 301


async def test_a_reload_keeps_counts_pins_health_and_pending_approvals(launch, a, b, rewrite):
    settings = {"approvals": {"presets": ["shell"]}, "breaker": {"cooldown": "1h"}}
    proxy = await launch(**settings)
    a.script(Status(500), repeat=True)
    for session in ["pinned"] * 4 + ["counted"]:
        await proxy.text(CHAT, session=session)
    b.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"}, "held-call")])))
    asking = asyncio.create_task(proxy.text(CHAT))
    approval = await proxy.held()

    rewrite(**settings, state="other.db", sessions={"max_turns": 9})
    assert await reload(proxy) == (200, {"need_restart": ["state", "sessions.max_turns"]})
    assert (await proxy.session("pinned"))["routes"]["main"]["pinned"]["target"] == "b"
    assert (await proxy.session("counted"))["routes"]["main"]["rescues"] == 1
    assert await proxy.metric("target_up", target="a") == 0
    assert await proxy.decide(approval, "once") == 200
    assert "held-call" in await asking


async def test_a_removed_client_alone_loses_its_stream_and_limits_go_on(launch, a, rewrite):
    settings, gate = with_clients(limits={"requests_per_minute": 1}), asyncio.Event()
    proxy = await launch(**settings)
    a.script(Reply(after=1, gate=gate), repeat=True)
    red, blue = [await proxy.post(CHAT, headers=key(each)) for each in ("red", "blue")]
    await read_until(red, "This")
    del settings["clients"]["red"]
    rewrite(**settings)
    await reload(proxy)
    assert "session_cancelled" in await red.text()
    gate.set()
    assert "today" in await blue.text()
    assert [await status(proxy, each) for each in ("red", "blue")] == [401, 429]


async def test_a_hook_hears_each_event_once_while_an_old_stream_runs(launch, a, python_hook):
    source = (
        "class hook:\n    async def on_event(self, it):\n"
        "        print(it.data['session'], file=open('heard', 'a'))\n"
    )
    settings, gate = {"hooks": [python_hook(source, events=["session.stopped"])]}, asyncio.Event()
    proxy = await launch(**settings)
    a.script(Reply(after=1, gate=gate))
    async with proxy.post(CHAT):
        await reload(proxy)
        await proxy.act("stop", "x")
    proxy.process.child.terminate()
    await proxy.process.child.wait()
    assert await asyncio.to_thread(Path("heard").read_text) == "x\n"
