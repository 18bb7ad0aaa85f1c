"""Starting and stopping."""

import asyncio
import json
import sys

import psutil
import pytest
from yarl import URL

from proxy.simulator import Reply
from tests.support.formats import CHAT
from tests.support.process import backstay
from tests.support.rig import FROM_A, read_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads another process's limits")


async def test_a_port_in_use_is_one_clear_line(launch, tmp_path):
    address = f"127.0.0.1:{URL((await launch()).url).port}"
    second = await backstay("serve", "--listen", address, folder=tmp_path)
    assert (second.code, second.err.count("\n")) == (1, 1)
    assert f"Cannot listen on {address}: address already in use" in second.err


async def test_a_second_process_is_refused_the_state_file(launch, tmp_path):
    proxy = await launch()
    second = await backstay("serve", "--listen", "0", folder=tmp_path)
    assert (second.code, second.err.count("\n")) == (1, 1)
    assert "state.db is locked by another process" in second.err
    assert (await proxy.ask(CHAT)).text == FROM_A


async def test_a_damaged_state_file_is_one_clear_line(launch, tmp_path):
    await (await launch()).process.kill()
    (tmp_path / "state.db-wal").unlink()
    (tmp_path / "state.db").write_text("notes " * 500)
    result = await backstay("serve", "--listen", "0", folder=tmp_path)
    assert (result.code, result.err.count("\n"), "is damaged" in result.err) == (1, 1, True)
    assert (tmp_path / "state.db").read_text() == "notes " * 500


@linux_only
async def test_the_soft_limit_on_open_files_is_raised(launch):
    proxy = await launch(wrapper=["sh", "-c", 'ulimit -Sn 256 && exec "$@"', "sh"])
    soft, hard = psutil.Process(proxy.process.child.pid).rlimit(psutil.RLIMIT_NOFILE)
    assert soft == hard > 256


@linux_only
async def test_running_out_of_descriptors_is_a_503_and_no_targets_failure(launch, a, b):
    proxy = await launch()
    assert await proxy.metric("attempts_total") == 0  # This leaves the client a connection.
    process = psutil.Process(proxy.process.child.pid)
    limits = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
    async with proxy.post(CHAT) as response:
        assert (response.status, "open files" in await response.text()) == (503, True)
    process.rlimit(psutil.RLIMIT_NOFILE, limits)
    assert await proxy.metric("attempts_total", result="connection") == 0
    assert (await proxy.ask(CHAT)).text == FROM_A


async def test_sigterm_lets_one_stream_finish_and_tells_another_to_retry(launch, a, api):
    gate = asyncio.Event()
    a.script(Reply(after=3, gate=gate), Reply(after=3, fault="hang"))
    proxy = await launch(timeouts={"drain": 1})
    finishing, endless = await proxy.post(api), await proxy.post(api)
    await read_until(endless, "comes")
    proxy.process.child.terminate()
    await proxy.logged("draining")
    assert (await proxy.http.get(f"{proxy.url}/readyz")).status == 503
    assert (await proxy.post(api)).status == 503
    gate.set()
    assert "today." in await finishing.text()
    assert "shutting down. (try again later)" in await endless.text()
    assert await proxy.process.child.wait() == 0
    assert (await proxy.turn(3))["cancelled_by"] == "shutdown"


async def test_requests_are_still_served_during_the_drain_delay(launch):
    proxy = await launch(timeouts={"drain_delay": 600})
    assert (await proxy.http.get(f"{proxy.url}/readyz")).status == 200
    proxy.process.child.terminate()
    await proxy.logged("draining")
    assert (await proxy.http.get(f"{proxy.url}/readyz")).status == 503
    assert (await proxy.http.get(f"{proxy.url}/healthz")).status == 200
    assert (await proxy.ask(CHAT)).text == FROM_A
    proxy.process.child.terminate()  # A second signal cuts the wait short.
    assert await proxy.process.child.wait() == 0


async def test_a_session_id_stays_text_in_the_log(launch):
    proxy = await launch()
    await proxy.text(CHAT, session='"\u202e\x9b31m')
    assert (await proxy.turn())["session"] == '"\u202e\x9b31m'
    assert proxy.process.stderr.isascii()


@pytest.mark.parametrize("session", ["s", "caf\xe9"])
async def test_a_requests_line_has_the_same_fields_as_when_embedded(launch, start, session):
    lines = []
    for proxy in (await launch(), await start()):
        await proxy.text(CHAT, session=session, stream=False)
        lines.append(await proxy.turn())
    served, embedded = lines
    assert served.keys() == {*embedded, "timestamp"}
    assert served["attempts"][0].keys() == embedded["attempts"][0].keys()
    assert all(served[it] == embedded[it] for it in ("session", "usage", "usd", "outcome", "level"))
    assert served["timestamp"].endswith("Z")


async def test_the_log_is_whole_and_in_order_after_an_exit(launch):
    proxy, expected = await launch(), []
    for session in map(str, range(20)):
        await proxy.text(CHAT, session=session, stream=False)
        await proxy.act("stop", session)
        expected += [("request.finished", session), ("session.stopped", session)]
    proxy.process.child.terminate()
    await proxy.logged("draining")
    lines = map(json.loads, proxy.process.stderr.splitlines())
    told = [(it["event"], it.get("session")) for it in lines]
    assert [it for it in told if it in expected] == expected


@linux_only
async def test_a_disk_with_no_room_costs_no_request_and_is_recovered_from(launch):
    proxy = await launch()
    process = psutil.Process(proxy.process.child.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
    assert (await proxy.ask(CHAT)).text == FROM_A
    assert (await proxy.admin("POST", "sessions/x/stop")).status == 503
    await proxy.logged("state.failed")
    assert await proxy.metric("store_up") == 0
    process.rlimit(psutil.RLIMIT_FSIZE, limits)
    await proxy.act("stop", "x")
    await proxy.logged("state.recovered")
    assert await proxy.metric("store_up") == 1


async def test_a_file_that_a_hook_keeps_open_is_flushed_at_exit(launch, python_hook, tmp_path):
    source = """
class hook:
    def __init__(self):
        self.file = open("audit", "w")

    async def on_event(self, event):
        self.file.write(event.type)
"""
    proxy = await launch(hooks=[python_hook(source, events=["request.finished"])])
    await proxy.text(CHAT)
    proxy.process.child.terminate()
    assert await proxy.process.child.wait() == 0
    assert (tmp_path / "audit").read_text() == "request.finished"
