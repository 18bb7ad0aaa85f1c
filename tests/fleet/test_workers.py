"""Two workers on one port. Each call has a connection of its own, so they take turns."""

import asyncio
import json
import os
import shutil
import signal
import sys

import aiohttp
import psutil
import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.formats import CHAT, MESSAGES
from tests.support.process import backstay
from tests.support.rig import FROM_B, Rig, config_for, read_until
from tests.support.servers import eventually, free_port


@pytest.fixture
async def workers(launch, redis):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as http:

        async def start(**settings):
            proxy = await launch(**{"workers": 2, "state": redis.url, **settings})
            return Rig(proxy.url, proxy.process, http)

        yield start


def children(proxy):
    return psutil.Process(proxy.process.child.pid).children()


def connections_at(worker, url):
    port = int(url.rpartition(":")[2])
    return sum(it.laddr.port == port for it in worker.net_connections("tcp"))


async def replace(proxy, worker):
    count = len(proxy.lines("worker.replaced"))
    worker.kill()
    await proxy.logged("worker.replaced", count + 1)


async def twice(ask):
    """Of each worker, since both must say the same."""
    first, second = await ask(), await ask()
    assert first == second
    return first


async def test_counts_pins_and_history_are_one_proxys_and_outlive_the_workers(workers, a):
    a.script(Status(503), repeat=True)
    proxy = await workers(sticky={"threshold": 2})
    for _ in range(4):
        assert FROM_B in await proxy.text(CHAT, stream=False)

    async def figures():
        (route,) = (await proxy.get("routes"))["data"]
        return (
            await proxy.metric("requests_total"),
            await proxy.metric("request_duration_seconds_bucket", le="+Inf"),
            await proxy.metric("rescues_total"),
            await proxy.metric("pinned_sessions"),
            route["traffic"]["requests"],
            [(it["target"]["attempts"], it["target"]["failures"]) for (it,) in route["steps"]],
        )

    async def all_kept():
        return len((await proxy.get("requests"))["data"]) == 4

    assert await twice(figures) == (4, 4, 2, 1, 4, [(2, 2), (4, 0)])
    await eventually(all_kept)
    for worker in children(proxy):
        await replace(proxy, worker)
    assert await twice(figures) == (4, 4, 2, 1, 4, [(2, 2), (4, 0)])
    assert await twice(all_kept)
    assert [it["workers"] for it in proxy.lines("listening")] == [2]
    assert all(json.loads(line) for line in proxy.process.stderr.splitlines())


async def test_the_console_sees_decides_and_stops_what_either_worker_has(workers, a):
    proxy = await workers(
        approvals={"presets": ["shell"]},
        admin={"token": "the-admin-token", "listen": "127.0.0.1:0"},
    )
    admin = Rig(proxy.lines("listening")[0]["admin_url"], proxy.process, proxy.http)
    async with proxy.admin("GET", "status") as response:
        assert response.status == 404
    a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf build"}, "held")])), repeat=True)

    async with admin.admin("GET", "events?types=approval.requested") as events:
        (other,) = (it for it in children(proxy) if not connections_at(it, admin.url))
        await replace(proxy, other)
        asked = [asyncio.create_task(proxy.text(CHAT, session=it)) for it in "wxyz"]
        seen = ""
        while seen.count("data: ") < 4:
            seen += await read_until(events, "\n\n")

    async def in_flight():
        return (await admin.get("status"))["in_flight"]

    assert await twice(in_flight) == 4
    assert await twice(lambda: admin.metric("approvals_pending")) == 4
    held = {it["session"]: it for it in (await admin.get("approvals"))["data"]}
    for session in "wx":
        assert await admin.decide(held[session], "once") == 200
    for session in "yz":
        assert (await admin.act("stop", session))["cancelled"] == 1
    texts = await asyncio.gather(*asked)
    assert ['"held"' in it for it in texts] == [True, True, False, False]
    assert await twice(in_flight) == 0


async def test_a_call_in_one_workers_stream_may_have_run_whichever_is_asked(workers, a):
    calls = [Call("run", {"n": 1}, "c1"), Call("run", {"n": 2}, "c2")]
    a.script(Reply(Answer("Checking.", calls=calls), fault="hang", after=3))
    proxy = await workers()

    async def shown():
        return (await proxy.session())["effects"]

    async def listed():
        return (await proxy.get("sessions"))["data"][0]["effects"]

    async with proxy.post(MESSAGES) as response:
        await read_until(response, '}"}')
        assert await twice(shown) == await twice(listed) == "unknown"
        acted = await proxy.act("stop")  # It is the other worker's turn.
        assert (acted["cancelled"], acted["effects"]) == (1, "unknown")


async def test_connections_are_shared_out_and_none_is_refused_while_workers_die(workers):
    proxy = await workers()
    port = int(proxy.url.rpartition(":")[2])

    async def ready():
        async with proxy.http.get(f"{proxy.url}/readyz") as response:
            return response.status

    async def even():
        return [connections_at(it, proxy.url) for it in children(proxy)] == [10, 10]

    opened = await asyncio.gather(*(asyncio.open_connection("127.0.0.1", port) for _ in range(20)))
    await eventually(even)
    for _, writer in opened:
        writer.close()

    for worker in (both := children(proxy)):
        worker.suspend()
    waiting = asyncio.gather(*(ready() for _ in range(6)))

    async def dealt():
        return len(psutil.Process(proxy.process.child.pid).net_connections("tcp")) > 6

    await eventually(dealt)
    for worker in both:
        worker.kill()
    assert await waiting == [200] * 6


async def test_reloads_reach_all_and_a_replacement_ignores_a_broken_file(workers, tmp_path):
    proxy, file = await workers(), tmp_path / "backstay.yaml"
    config = json.loads(file.read_text())

    async def threshold():
        return (await proxy.get("routes"))["data"][0]["threshold"]

    file.write_text(json.dumps({**config, "sticky": {"threshold": 7}}))
    proxy.process.child.send_signal(signal.SIGHUP)
    await proxy.logged("config.reloaded", 2)
    assert await twice(threshold) == 7

    elsewhere = f"redis://127.0.0.1:{free_port()}"
    file.write_text(json.dumps({**config, "sticky": {"threshold": 8}, "state": elsewhere}))
    async with proxy.admin("POST", "reload") as response:
        assert (await response.json())["need_restart"] == ["state"]
    assert await twice(threshold) == 8

    file.write_text("routes: [")
    for worker in children(proxy):
        await replace(proxy, worker)
    assert await twice(threshold) == 8
    assert await proxy.metric("replicas_differ") == 0


async def test_sigterm_drains_even_if_every_process_is_sent_it(workers, a):
    a.script(Reply(gate=(gate := asyncio.Event()), after=1), repeat=True)
    proxy = await workers()
    streams = [await proxy.post(CHAT) for _ in range(2)]
    for pid in (proxy.process.child.pid, *(it.pid for it in children(proxy))):
        os.kill(pid, signal.SIGTERM)
    assert [it["requests"] for it in await proxy.logged("draining", 2)] == [1, 1]
    async with proxy.http.get(f"{proxy.url}/readyz") as response:
        assert response.status == 503
    gate.set()
    for stream in streams:
        assert '"stop"' in await stream.text()
    assert await proxy.process.child.wait() == 0
    assert [it["outcome"] for it in await proxy.logged("request.finished", 2)] == ["ok", "ok"]


async def test_a_worker_that_hangs_is_replaced_but_none_that_was_paused_with_the_rest(workers):
    paused, proxy = await workers(), await workers()
    spared = children(paused)

    async def ready(which=proxy):
        async with which.http.get(f"{which.url}/readyz") as response:
            return response.status

    try:
        for worker in spared:
            worker.suspend()
        await asyncio.sleep(1)  # Their supervisor pings twice a second, and shows no sign of it.
        hung, well = children(proxy)
        with paused.process.frozen():
            hung.suspend()
            waiting = asyncio.gather(ready(), ready())  # One is dealt to each.
            await proxy.logged("worker.failed")
            await proxy.logged("worker.replaced")
    finally:
        for worker in (*spared, *children(proxy)):
            worker.resume()
    assert await waiting == [200, 200]
    assert (hung.is_running(), well.is_running()) == (False, True)
    assert await twice(lambda: ready(paused)) == 200
    assert (children(paused), paused.lines("worker.failed")) == (spared, [])


async def test_metrics_and_sigterm_outlast_the_temporary_folder(workers, tmp_path_factory):
    proxy = await workers(env={"TMPDIR": str(folder := tmp_path_factory.mktemp("t"))})
    shutil.rmtree(folder)
    await replace(proxy, children(proxy)[0])
    await proxy.text(CHAT)
    assert await twice(lambda: proxy.metric("requests_total")) == 1
    proxy.process.child.terminate()
    await proxy.logged("draining", 2)
    assert await proxy.process.child.wait() == 0


async def test_no_worker_outlives_a_killed_supervisor(workers, a):
    a.script(Reply(gate=asyncio.Event(), after=1))
    proxy = await workers()
    orphans = children(proxy)

    async def gone():
        try:
            return all(not it.is_running() or it.status() == "zombie" for it in orphans)
        except psutil.NoSuchProcess:
            return False

    async with proxy.post(CHAT):
        await proxy.process.kill()
        await eventually(gone)
    assert len(orphans) == 2


async def test_a_worker_that_cannot_start_ends_serve_with_its_error(a, b, tmp_path):
    state = f"redis://127.0.0.1:{free_port()}"
    config = config_for(a, b, state=state, listen="127.0.0.1:0")
    (tmp_path / "backstay.yaml").write_text(json.dumps(config))
    done = await backstay("serve", "--workers", 2, folder=tmp_path)
    assert (done.code, done.err.count(state), "Traceback" in done.err) == (1, 1, False)


@pytest.mark.parametrize(
    ("workers", "command", "words"),
    [
        (2, ["check"], "through Redis"),
        ("auto", ["serve"], "through Redis"),
        (1, ["serve", "--workers", "2"], "through Redis"),
        (1, ["serve", "--workers", "2", "--primary", "ollama"], "through Redis"),
        (1, ["serve", "--workers", "0"], "--workers: must be a whole number"),
    ],
)
async def test_workers_that_cannot_be_are_refused(a, b, tmp_path, workers, command, words):
    config = config_for(a, b, workers=workers, listen="127.0.0.1:0")
    (tmp_path / "backstay.yaml").write_text(json.dumps(config))
    done = await backstay(*command, folder=tmp_path)
    assert (done.code, words in done.err) == (2, True), done.err


async def test_a_run_ignores_workers(a, b, tmp_path):
    (tmp_path / "backstay.yaml").write_text(json.dumps(config_for(a, b, workers=2)))
    done = await backstay("run", "--", sys.executable, "-c", "exit(7)", folder=tmp_path)
    assert done.code == 7, done.err
