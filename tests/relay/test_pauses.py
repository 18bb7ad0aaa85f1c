"""Time in which the proxy did not run is never held against a provider."""

import asyncio
import ssl

import pytest
import trustme
from yarl import URL

from proxy.simulator import Reply, Simulator
from tests.support.formats import CHAT, FORMATS
from tests.support.hops import _splice, listening
from tests.support.rig import FROM_A, read_until, results

LIMIT, PAUSE = 1, 1.3
TIMEOUTS = dict.fromkeys(("connect", "first_token", "idle", "unstreamed", "response"), LIMIT)


async def pause(proxy, gate, seconds=PAUSE):
    """The provider answers at once, while the proxy is stopped."""
    with proxy.process.frozen():
        await asyncio.sleep(0.05)
        gate.set()
        await asyncio.sleep(seconds)


@pytest.mark.parametrize("route", [{}, {"hedge_after": LIMIT * 0.9, "delivery": "whole"}])
async def test_answers_that_arrived_in_a_pause_are_used(launch, a, b, route):
    gate = asyncio.Event()
    proxy = await launch(timeouts=TIMEOUTS, route=route, breaker={"failures": 1})
    await asyncio.gather(*(proxy.ask(api) for api in FORMATS))  # The SDKs are slow at first.
    a.script(*(Reply(gate=gate, after=after) for after in (0, 0, 2, 2) for _ in FORMATS))
    asked = [
        proxy.ask(api, stream=stream) for api in FORMATS for stream in (True, True, False, True)
    ]
    answers = asyncio.gather(*asked)
    await a.until(lambda: len(a.requests) == len(FORMATS) + len(asked))
    await pause(proxy, gate)
    assert {(said.text, said["attempts"]) for said in await answers} == {(FROM_A, "1")}
    assert (b.requests, proxy.lines("target.down")) == ([], [])


async def test_a_silence_after_a_pause_still_times_out(launch, a):
    a.script(Reply(fault="hang", after=1))
    proxy = await launch(timeouts={"idle": 0.3})
    async with proxy.post(CHAT) as response:
        await read_until(response, "This")
        await pause(proxy, asyncio.Event(), 0.4)
        assert "timeouts.idle" in await response.text()


async def test_a_handshake_that_a_pause_held_up_goes_on(launch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    reached, gate = asyncio.Event(), asyncio.Event()

    async def hold(reader, writer):
        reached.set()
        await gate.wait()
        await _splice(reader, writer, URL(provider.url).port)

    async with Simulator("A").serving(ssl=context) as provider, listening(hold) as url:
        private = {"base_url": url.replace("http:", "https:"), "ca_file": "ca.pem"}
        proxy = await launch(provider_a=private, timeouts=TIMEOUTS)
        answer = asyncio.create_task(proxy.ask(CHAT))
        await reached.wait()
        await pause(proxy, gate)
        await answer
    assert results(await proxy.turn()) == [("a", "ok")]
