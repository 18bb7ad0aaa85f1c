"""Resident memory."""

import asyncio

from bench import payloads
from bench.payloads import CHAT
from bench.rig import CONCURRENCY, Rig
from bench.scenarios.base import Scenario
from proxy.simulator import Raw


def idle() -> Scenario:
    async def measure(rig: Rig) -> float:
        await _megabytes_with_open(rig, 1)  # Whatever loads at the first request is counted.
        return rig.gateway.rss() / 1e6

    return Scenario("RSS, idle", "MB", measure)


def at_streams(count: int, *, target: float | None = None) -> Scenario:
    title = f"RSS, {count:,} open streams"
    return Scenario(title, "MB", lambda rig: _megabytes_with_open(rig, count), target)


async def _megabytes_with_open(rig: Rig, count: int) -> float:
    first, *rest = payloads.streamed_answer(CHAT, 5)
    gate = asyncio.Event()
    rig.provider.script(Raw([first, gate, b"".join(rest)]), repeat=True)
    requests = [payloads.request(CHAT, f"agent-{number}") for number in range(count)]
    streams = []
    for start in range(0, count, CONCURRENCY):
        streams += await asyncio.gather(*map(rig.send, requests[start : start + CONCURRENCY]))
    rss = rig.gateway.rss()
    gate.set()
    for response in streams:
        async with response:
            rig.verify(await response.read(), b"".join([first, *rest]))
    return rss / 1e6
