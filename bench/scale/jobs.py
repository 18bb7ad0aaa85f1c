"""The jobs, each at any size. Every answer is checked."""

import asyncio
import json
import math
import resource
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import payloads
from bench.errors import BenchError
from bench.gateways import BACKSTAY, Gateway, serve
from bench.payloads import CHAT, MESSAGES, Api, Request
from bench.rig import CONCURRENCY, Rig
from proxy.simulator import Raw, Seen, Step

_MEGABYTE = 1_000_000
_EVENTS_PER_WRITE = 100
_SPARE_FILES = 100


@dataclass(frozen=True, slots=True)
class Job:
    title: str
    size: int
    """The larger of its two sizes."""
    run: Callable[[Rig, int], Awaitable[None]]
    longest_stall: float = 0.5
    """In seconds. A job of many requests has no such limit, as it keeps the process saturated."""


def _backstay(port: int, provider: str, folder: Path) -> list[str]:
    """The defaults, but for the limits that these sizes pass."""
    providers = {
        api: {"api": api, "base_url": provider, "api_key": "none"} for api in ("chat", "messages")
    }
    routes = [
        {"model": "bench", "targets": [{"provider": "chat", "model": "renamed"}]},
        {"model": "whole", "targets": [{"provider": "chat"}], "delivery": "whole"},
        {"model": "messages", "targets": [{"provider": "messages"}]},
    ]
    limits = {"concurrent": 20_000, "body": "256MiB", "buffered": "2GiB"}
    return serve({"providers": providers, "routes": routes, "limits": limits}, port, folder)


ROOMY = Gateway("backstay", _backstay, BACKSTAY.lag)


async def _streams(rig: Rig, count: int) -> None:
    """All are opened, and then all are finished, a few at a time."""
    first, *rest = payloads.streamed_answer(CHAT, 5)
    gates: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
    all_open = asyncio.Barrier(CONCURRENCY)

    def cue(seen: Seen) -> Step:
        number = int(seen.json["messages"][0]["content"].partition(":")[0])
        return Raw([first, gates[number], b"".join(rest)])

    async def some(worker: int) -> None:
        numbers = range(worker, count, CONCURRENCY)
        streams = [await rig.send(payloads.request(CHAT, str(number))) for number in numbers]
        await all_open.wait()
        for number, response in zip(numbers, streams, strict=True):
            gates[number].set()
            async with response:
                rig.verify(await response.read(), b"".join([first, *rest]))

    rig.provider.script(cue, repeat=True)
    await asyncio.gather(*map(some, range(CONCURRENCY)))


async def _sessions(rig: Rig, count: int) -> None:
    answer = b"".join(payloads.streamed_answer(CHAT, 5))
    rig.provider.script(Raw([answer]), repeat=True)

    async def ask(worker: int) -> None:
        for number in range(worker, count, CONCURRENCY):
            async with await rig.send(payloads.request(CHAT, f"agent-{number}")) as response:
                rig.verify(await response.read(), answer)

    await asyncio.gather(*map(ask, range(CONCURRENCY)))


async def _request(provider: Api, model: str, rig: Rig, megabytes: int) -> None:
    """A history of 2 KB messages, not all of it ASCII."""
    request = payloads.request(CHAT, "agent", size=megabytes * _MEGABYTE, model=model)
    body = request.body.replace(b"agent:", "café:".encode(), 1)
    arrived: list[Seen] = []

    def cue(seen: Seen) -> Step:
        arrived.append(seen)
        return Raw([b"".join(payloads.streamed_answer(provider, 5))])

    rig.provider.script(cue)
    async with await rig.send(Request(request.path, request.headers, body)) as response:
        _expect_words(await response.read(), 5)
    if len(arrived[0].json["messages"]) != len(json.loads(body)["messages"]):
        raise BenchError("the provider did not get the whole history")


async def _answer(provider: Api, model: str, rig: Rig, tokens: int) -> None:
    """One event for each token, as fast as the proxy takes them."""
    events = payloads.streamed_answer(provider, tokens)
    writes = range(0, len(events), _EVENTS_PER_WRITE)
    rig.provider.script(Raw([b"".join(events[at : at + _EVENTS_PER_WRITE]) for at in writes]))
    async with await rig.send(payloads.request(CHAT, "agent", model=model)) as response:
        _expect_words(await response.read(), tokens)


def _expect_words(stream: bytes, count: int) -> None:
    if (got := stream.count(b'" w')) != count or not stream.endswith(b"[DONE]\n\n"):
        raise BenchError(f"an answer has {got} of {count} words, and ends in {stream[-200:]!r}")


def _most_streams() -> int:
    """Each takes two descriptors."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return 10_000 if files == resource.RLIM_INFINITY else min(10_000, (files - _SPARE_FILES) // 2)


JOBS = (
    Job("{:,} streams open at once", _most_streams(), _streams, math.inf),
    Job("{:,} sessions", 100_000, _sessions, math.inf),
    Job("a request of {:,} MB, model renamed", 40, partial(_request, CHAT, "bench")),
    Job("a request of {:,} MB, translated", 40, partial(_request, MESSAGES, "messages")),
    Job("an answer of {:,} tokens", 1_000_000, partial(_answer, CHAT, "bench")),
    Job("an answer of {:,} tokens, translated", 1_000_000, partial(_answer, MESSAGES, "messages")),
    Job("an answer of {:,} tokens, held whole", 1_000_000, partial(_answer, CHAT, "whole")),
)
