"""A steady load of streamed requests, and what became of them."""

import asyncio
import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp

from bench import payloads

REQUESTS = 200
_A_SECOND = 80
_PATIENCE = aiohttp.ClientTimeout(total=3)


@dataclass(frozen=True, slots=True)
class Outcome:
    waits: Sequence[float]
    """Seconds to the first token, for each request that succeeded."""

    @property
    def success(self) -> float:
        return len(self.waits) / REQUESTS

    def percentile(self, rank: int) -> float:
        """Infinite if nothing succeeded."""
        if not self.waits:
            return math.inf
        return sorted(self.waits)[math.ceil(len(self.waits) * rank / 100) - 1]


async def offer(url: str, answer: str) -> Outcome:
    """Requests start on schedule whatever became of the last, so slowness cannot thin the load."""
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(url, connector=connector, timeout=_PATIENCE) as client:
        waits = await asyncio.gather(*(_ask(client, each, answer) for each in range(REQUESTS)))
    return Outcome([wait for wait in waits if wait is not None])


async def _ask(client: aiohttp.ClientSession, number: int, answer: str) -> float | None:
    """The wait for the first token, or None unless exactly `answer` came, and its finish."""
    request = payloads.request(payloads.CHAT, f"drill-{number}")
    await asyncio.sleep(number / _A_SECOND)
    began, wait, text, finished = time.perf_counter(), None, "", False
    try:
        async with client.post(request.path, data=request.body, headers=request.headers) as reply:
            async for line in reply.content:
                event = json.loads(line[6:]) if line.startswith(b"data: {") else {}
                for choice in event.get("choices", ()):
                    text += choice["delta"].get("content") or ""
                    finished = choice["finish_reason"] == "stop"
                if text and wait is None:
                    wait = time.perf_counter() - began
    except aiohttp.ClientConnectorError:
        raise  # Nobody is listening, so the figures would mean nothing.
    except (aiohttp.ClientError, TimeoutError):
        return None
    return wait if finished and text == answer else None
