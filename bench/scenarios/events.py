"""CPU for one event of a stream."""

import asyncio
from itertools import chain

from bench import payloads
from bench.payloads import Api
from bench.rig import CONCURRENCY, Rig
from bench.scenarios.base import Scenario
from proxy.simulator import Raw

_SHORT, _LONG = 5, 205


def per_event(api: Api, *, target: float) -> Scenario:
    """Long streams less short ones, which takes out the cost of the request."""

    async def measure(rig: Rig) -> float:
        extra = await _cpu_of_streams(rig, api, _LONG) - await _cpu_of_streams(rig, api, _SHORT)
        return extra / (CONCURRENCY * (_LONG - _SHORT))

    return Scenario(f"CPU per streamed event, {api.name}", "µs", measure, target)


async def _cpu_of_streams(rig: Rig, api: Api, words: int) -> float:
    """The provider sends an event only when the client has the last, so no two share a read."""
    chunks = payloads.streamed_answer(api, words)
    opening = asyncio.Lock()

    async def worker(number: int) -> None:
        gates = [asyncio.Event() for _ in chunks]
        async with opening:  # One at a time, so that each request gets its own gates.
            rig.provider.script(Raw(list(chain(*zip(chunks, gates, strict=True)))))
            response = await rig.send(payloads.request(api, f"agent-{number}"))
        async with response:
            for chunk, gate in zip(chunks, gates, strict=True):
                rig.verify(await response.content.readexactly(len(chunk)), chunk)
                gate.set()
            rig.verify(await response.content.read(), b"")

    return await rig.cpu_of(worker)
