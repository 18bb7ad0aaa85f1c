import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import psutil
import pytest

from proxy.app import create_app
from proxy.config import Address, parse_config
from proxy.server.process import listening
from proxy.simulator import Answer, Reply
from tests.support.formats import CHAT
from tests.support.rig import FROM_A, config_for
from tests.support.runs import until

MIB = 1024 * 1024
WORDS = ["x" * MIB] * 12
LONG = Reply(Answer(WORDS))


@pytest.fixture
def asked(a, connect):
    """A connection on which a long answer has begun, and its status and length."""

    async def ask(proxy, api=CHAT, *, stream=False):
        a.script(LONG)
        headers = {"x-backstay-session": "s"}
        wire = await connect(proxy).post(api.path, api.body(stream=stream), headers)
        status, headers = await wire.head()
        return wire, status, int(headers.get("content-length", 0))

    return ask


def is_whole(body):
    return json.loads(body)["choices"][0]["message"]["content"] == "".join(WORDS)


async def test_unread_answers_count_toward_the_buffer_limit(launch, asked):
    proxy = await launch(limits={"buffered": "32MiB"})
    replies = [await asked(proxy) for _ in range(4)]
    assert [status for _, status, _ in replies] == [200, 200, 503, 503]
    assert "ok" not in [it["outcome"] for it in await proxy.logged("request.finished", 2)]
    wire, _, length = replies[0]
    assert is_whole(await wire.read(length))
    assert (await proxy.turn(3))["outcome"] == "ok"
    assert (await asked(proxy))[1] == 200


async def test_a_client_that_does_not_read_is_dropped_and_not_logged_ok(launch, asked, api):
    proxy = await launch(timeouts={"response": 0.5})
    wire, _, length = await asked(proxy, api)
    turn = await proxy.turn()
    assert (turn["outcome"], turn.get("cancelled_by")) == ("cancelled", "client")
    assert len(await wire.read(length)) < length


async def test_a_stream_whose_end_is_never_read_is_not_logged_ok(launch, a, connect):
    proxy = await launch(timeouts={"response": 0.5}, heartbeat=0.1, route={"delivery": "whole"})
    a.script(LONG)
    await connect(proxy).post(CHAT.path, CHAT.body(stream=True))
    assert (await proxy.turn())["outcome"] == "cancelled"


async def test_a_client_that_leaves_half_way_is_not_logged_ok(launch, asked):
    proxy = await launch()
    (await asked(proxy))[0].close()
    assert (await proxy.turn())["outcome"] == "cancelled"


async def test_a_stop_cuts_an_answer_that_is_being_sent(launch, asked):
    proxy = await launch()
    wire, _, length = await asked(proxy)
    assert (await proxy.act("stop"))["cancelled"] == 1
    assert len(await wire.read(length)) < length


async def behind(proxy, a, connect):
    """Its first event is more than the kernel takes, so whatever follows waits in the proxy."""
    a.script(Reply(Answer(["".join(WORDS)]), fault="hang", after=1))
    wire = await connect(proxy).post(CHAT.path, CHAT.body(stream=True), {"x-backstay-session": "s"})
    await wire.head()
    return wire


async def dropped(wire):
    await until(lambda: all(it.raddr != wire.address for it in psutil.Process().net_connections()))
    return len(await wire.read(len(WORDS) * MIB)) < len(WORDS) * MIB


@asynccontextmanager
async def served(a, b, **settings):
    """In this process, but with the connections of `backstay serve`."""
    app = create_app(parse_config(config_for(a, b, state="memory", **settings)))
    async with listening(app, Address("127.0.0.1", 0)) as url:
        yield SimpleNamespace(url=url)


async def test_a_connection_serves_on_after_an_error_that_had_to_wait(launch, a, connect):
    wire = await behind(proxy := await launch(), a, connect)
    await proxy.act("cancel")
    while size := int(await wire.read_to(b"\r\n"), 16):
        last = await wire.read(size + 2)
    assert (b"session_cancelled" in last, await wire.read(2)) == (True, b"\r\n")
    await wire.post(CHAT.path, CHAT.body(stream=False))
    assert (await wire.head())[0] == 200


@pytest.mark.parametrize("half_closed", [False, True])
async def test_a_client_that_does_not_read_its_error_is_dropped(
    start, a, connect, monkeypatch, half_closed
):
    monkeypatch.setattr("proxy.relay.writer._LAST_WORD_SECONDS", 0.05)
    wire = await behind(proxy := await start(), a, connect)
    if half_closed:
        wire.half_close()
    await proxy.act("cancel")
    assert await dropped(wire)


async def test_a_client_that_half_closes_and_does_not_read_is_dropped(a, b, connect, monkeypatch):
    async with served(a, b) as proxy:
        wire = await behind(proxy, a, connect)
        monkeypatch.setattr("proxy.transport.server._STEP_SECONDS", 0.05)
        wire.half_close()
        assert await dropped(wire)


async def test_a_client_that_does_not_read_holds_up_no_exit(a, b, connect, monkeypatch):
    monkeypatch.setattr("proxy.relay.writer._LAST_WORD_SECONDS", 3600)
    monkeypatch.setattr("proxy.server.process._AFTER_THE_DRAIN", 3600)
    async with asyncio.timeout(30), served(a, b, timeouts={"drain": 0}) as proxy:
        wire = await behind(proxy, a, connect)
    assert await dropped(wire)


async def test_memory_comes_back_while_connections_stay_open(launch, asked):
    proxy = await launch()
    process, held = psutil.Process(proxy.process.child.pid), []
    for count in range(1, 17):
        wire, _, length = await asked(proxy)
        await wire.read(length)
        await proxy.turn(count)
        held.append(process.memory_info().rss)
    assert held[-1] - held[1] < 6 * length
    await wire.post(CHAT.path, CHAT.body(stream=False))
    assert FROM_A.encode() in await wire.read(int((await wire.head())[1]["content-length"]))


async def test_the_drain_waits_for_an_answer_that_is_being_read(launch, asked):
    proxy = await launch()
    wire, _, length = await asked(proxy)
    proxy.process.child.terminate()
    assert (await proxy.logged("draining"))[0]["requests"] == 1
    assert is_whole(await wire.read(length))
    assert await proxy.process.child.wait() == 0
    assert (await proxy.turn())["outcome"] == "ok"


async def test_a_pause_of_the_proxy_is_not_a_stall_of_its_client(launch, asked):
    proxy = await launch(timeouts={"response": 1})
    wire, _, length = await asked(proxy)
    with proxy.process.frozen():
        await asyncio.sleep(1.5)
    assert is_whole(await wire.read(length))
    assert (await proxy.turn())["outcome"] == "ok"
