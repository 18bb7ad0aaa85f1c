import asyncio
from types import SimpleNamespace

import pytest

from proxy.app import create_app
from proxy.config import Address, parse_config
from proxy.server import process
from proxy.simulator import Reply
from tests.support.formats import CHAT
from tests.support.rig import config_for

HEALTH = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"


@pytest.fixture
async def impatient(a, b, monkeypatch):
    monkeypatch.setattr("proxy.transport.server._STEP_SECONDS", 0.05)
    app = create_app(parse_config(config_for(a, b, state="memory")))
    async with process.listening(app, Address("127.0.0.1", 0)) as url:
        yield SimpleNamespace(url=url)


async def answered(wire):
    status, headers = await wire.head()
    await wire.read(int(headers["content-length"]))
    return status


@pytest.mark.parametrize("said", [b"", HEALTH[:-2]], ids=["nothing", "part of a head"])
async def test_a_connection_with_no_request_is_dropped(impatient, connect, said):
    assert await (await connect(impatient).send(said)).read(1) == b""


async def test_a_later_head_must_be_finished_too(impatient, connect):
    wire = await connect(impatient).send(HEALTH)
    assert await answered(wire) == 200
    assert await (await wire.send(HEALTH[:-2])).read(1) == b""


async def test_idle_uploading_and_waiting_connections_are_kept(impatient, connect, a):
    a.script(Reply(gate=(gate := asyncio.Event())))
    body = CHAT.body(stream=False)
    waiting = await connect(impatient).post(CHAT.path, body)
    uploading = await connect(impatient).post(CHAT.path, body, only=5)
    idle = await connect(impatient).send(HEALTH)
    assert await answered(idle) == 200
    await uploading.send(uploading.rest[:1])
    assert await connect(impatient).read(1) == b""  # So the time for a head has passed.
    gate.set()
    await uploading.send(uploading.rest[1:])
    await idle.send(HEALTH)
    assert [await answered(each) for each in (waiting, uploading, idle)] == [200] * 3


async def test_the_idlest_connections_give_way_when_descriptors_run_short(
    a, b, connect, monkeypatch
):
    monkeypatch.setattr("proxy.transport.server._IDLE_SECONDS", 0.05)
    monkeypatch.setattr(process, "file_limit", lambda: 6)
    app = create_app(parse_config(config_for(a, b, state="memory")))
    a.script(Reply(gate=(gate := asyncio.Event())))
    async with process.listening(app, Address("127.0.0.1", 0)) as url:
        proxy = SimpleNamespace(url=url)
        waiting = await connect(proxy).post(CHAT.path, CHAT.body(stream=False))
        older, newer = connect(proxy), connect(proxy)
        for each in (older, newer):
            assert await answered(await each.send(HEALTH)) == 200
            await a.until(lambda: a.requests)
        assert await older.read(1) == b""
        gate.set()
        assert [await answered(each) for each in (waiting, await newer.send(HEALTH))] == [200] * 2


async def test_a_draining_replicas_503_closes_the_connection(launch, connect, a):
    proxy = await launch()
    kept = await connect(proxy).send(HEALTH)
    assert await answered(kept) == 200
    a.script(Reply(gate=asyncio.Event()))
    await connect(proxy).post(CHAT.path, CHAT.body(stream=False))
    await a.until(lambda: a.requests)
    proxy.process.child.terminate()
    await proxy.logged("draining")
    status, headers = await (await kept.post(CHAT.path, CHAT.body(stream=False))).head()
    assert (status, headers.get("connection")) == (503, "close")
    assert b"shutting_down" in await kept.read(100_000)
