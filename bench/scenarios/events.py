"""CPU for one event of a stream."""

import asyncio
from collections.abc import Callable
from itertools import chain

from aiohttp import StreamReader

from bench import payloads
from bench.payloads import MODEL, Api
from bench.rig import CONCURRENCY, Rig
from bench.scenarios.base import Scenario
from proxy.simulator import Raw

_SHORT, _LONG = 5, 205

Check = Callable[[bytes, bytes], None]
"""Raises unless what the client got will do for what the provider sent."""


def per_event(api: Api, *, target: float | None = None) -> Scenario:
    async def measure(rig: Rig) -> float:
        return await cpu_of_event(rig, api, api, MODEL, rig.verify)

    return Scenario(f"CPU per streamed event, {api.name}", "µs", measure, target, at_once=True)


async def cpu_of_event(rig: Rig, client: Api, provider: Api, model: str, check: Check) -> float:
    """Long streams less short ones, which takes out the cost of the request."""

    async def cpu_of_streams(words: int) -> float:
        chunks = payloads.streamed_answer(provider, words)
        opening = asyncio.Lock()

        async def worker(number: int) -> None:
            gates = [asyncio.Event() for _ in chunks]
            async with opening:  # One at a time, so that each request gets its own gates.
                rig.provider.script(Raw(list(chain(*zip(chunks, gates, strict=True)))))
                response = await rig.send(payloads.request(client, f"agent-{number}", model=model))
            gates.pop().set()  # The closing chunk has no word to wait for.
            async with response:
                got = await _word_by_word(response.content, gates)
            check(got, b"".join(chunks))

        # What is put off is a request's work. It can only raise the figure, by a percent or two.
        return await rig.cpu_of(worker, settle=False)

    extra = await cpu_of_streams(_LONG) - await cpu_of_streams(_SHORT)
    return extra / (CONCURRENCY * (_LONG - _SHORT))


async def _word_by_word(stream: StreamReader, gates: list[asyncio.Event]) -> bytes:
    """The provider sends a word only when the client has the last, so no two share a read."""
    got = bytearray()
    for word, gate in enumerate(gates):
        start = len(got)
        while got.find(b' w%d"' % word, start) < 0 and not stream.at_eof():
            got += await stream.readany()
        gate.set()
    return bytes(got + await stream.read())
