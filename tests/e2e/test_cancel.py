"""A client that leaves closes its upstream. Only the real process can show it, since aiohttp's
test server cancels handlers whatever the app says."""

import asyncio

import psutil
import pytest

from proxy.simulator import Answer, Raw, Reply, Silence, Status
from tests.support.formats import CHAT, DONE, FORMATS, chunk
from tests.support.hops import Tarpit
from tests.support.rig import read_until, results

RETRY = {"attempts": 3, "backoff": 0, "max_wait": 60}


async def hang_up(request):
    request.cancel()
    await asyncio.gather(request, return_exceptions=True)


async def assert_only_cancelled(proxy, b, count):
    await proxy.turn(count)
    assert {turn["outcome"] for turn in proxy.lines("request.finished")} == {"cancelled"}
    assert await proxy.metric("cancellations_total", cause="client") == count
    assert await proxy.metric("attempts_total") == count
    assert await proxy.metric("rescues_total") == await proxy.metric("requests_in_flight") == 0
    assert b.requests == []


@pytest.mark.parametrize(
    ("step", "stream"),
    [
        (Silence(), True),
        (Reply(delay=10), True),
        (Reply(delay=10), False),
        (Reply(fault="hang"), False),
    ],
    ids=["awaiting headers", "awaiting the first token", "unstreamed", "unstreamed, mid-body"],
)
async def test_leaving_before_any_content(launch, a, b, step, stream):
    proxy = await launch(retry=RETRY)
    a.script(step, repeat=True)
    for count, api in enumerate(FORMATS, start=1):
        request = asyncio.create_task(proxy.text(api, stream=stream))
        await a.until(lambda count=count: len(a.requests) == count)
        await hang_up(request)
        await a.until(lambda: a.requests[-1].abandoned, within=5)
    await assert_only_cancelled(proxy, b, 3)
    assert len(a.requests) == 3


async def test_leaving_in_mid_stream(launch, a, b):
    proxy = await launch(retry=RETRY)
    a.script(Reply(fault="hang", after=3), repeat=True)
    for api in FORMATS:
        response = await proxy.post(api)
        await read_until(response, "comes")
        response.close()
        await a.until(lambda: a.requests[-1].abandoned)
    await assert_only_cancelled(proxy, b, 3)


async def test_leaving_while_connecting(launch, b):
    tarpit = Tarpit()
    async with tarpit.serving() as url:
        proxy = await launch(provider_a={"base_url": url}, timeouts={"connect": 600}, retry=RETRY)
        request = asyncio.create_task(proxy.text(CHAT))
        await tarpit.reached.wait()
        await hang_up(request)
        await asyncio.wait_for(tarpit.left.wait(), 10)
        await assert_only_cancelled(proxy, b, 1)
    assert tarpit.connections == 1


async def test_leaving_during_backoff(launch, a, b):
    proxy = await launch(retry=RETRY, heartbeat=0.02)
    a.script(Status(503, headers={"retry-after": "50"}))
    response = await proxy.post(CHAT)
    while not await proxy.metric("attempts_total", result="server"):
        await read_until(response, "keep-alive")
    response.close()
    await assert_only_cancelled(proxy, b, 1)
    assert (results(await proxy.turn()), len(a.requests)) == ([("a", "server")], 1)


async def test_leaving_after_the_finish_is_no_cancel(launch, a):
    proxy = await launch()
    a.script(Raw([chunk({"content": "Hi"}, "stop")], then="hang"))
    response = await proxy.post(CHAT)
    await read_until(response, "stop")
    response.close()
    assert (await proxy.turn())["outcome"] == "ok"


async def test_a_slow_client_slows_the_provider_and_loses_nothing(launch, a):
    piece, pieces = chunk({"content": "x" * 65536}), 2000
    proxy = await launch(timeouts={"idle": 1}, limits={"body": "1GB"})
    memory = psutil.Process(proxy.process.child.pid).memory_info
    before = memory().rss
    a.script(Raw([*[piece] * pieces, chunk(finish="stop"), DONE]))
    response = await proxy.post(CHAT)
    with pytest.raises(TimeoutError):  # For longer than `idle`, which must not blame the provider.
        await a.until(lambda: a.requests[0].sent > pieces / 2, within=1.5)
    assert memory().rss - before < len(piece) * pieces / 4
    received = sum([len(data) async for data in response.content.iter_any()])
    assert received > len(piece) * pieces
    assert (await proxy.turn())["outcome"] == "ok"


async def test_a_client_that_never_reads_is_let_go(launch, a):
    proxy = await launch(timeouts={"response": 0.3}, heartbeat=0.05)
    a.script(Reply(Answer(["x" * 65536] * 1000)))
    async with proxy.post(CHAT):
        assert (await proxy.turn())["cancelled_by"] == "client"
        await a.until(lambda: a.requests[0].abandoned)
