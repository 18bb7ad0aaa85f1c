"""A steady load of streamed requests, and what became of them."""

import asyncio
import math
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import aiohttp

from bench import payloads
from bench.rig import connector
from bench.transcript import Transcript
from proxy.simulator import Answer, Reply

_TEXT = "Every healthy provider gives this same answer of ten words."
HEALTHY = Reply(Answer(_TEXT), delay=0.05, pace=0.01)


class Fate(StrEnum):
    WHOLE = "whole"
    ERROR = "explicit error"
    SILENT = "cut short in silence"
    LATE = "timed out"


@dataclass(frozen=True, slots=True)
class Attempt:
    fate: Fate
    first_token: float
    end: float
    """Both in seconds from sending."""


@dataclass(frozen=True, slots=True)
class Outcome:
    attempts: Sequence[Attempt]

    def share(self, fate: Fate) -> float:
        return sum(each.fate is fate for each in self.attempts) / len(self.attempts)

    def percentile(self, rank: int, *, to_end: bool = False) -> float:
        """Seconds to the first token, which never comes to a request that fails before it.

        Leaving those out would reward a gateway for failing its slow requests.
        """
        waits = sorted(each.end if to_end else each.first_token for each in self.attempts)
        return waits[math.ceil(len(waits) * rank / 100) - 1]


@dataclass(frozen=True, slots=True)
class Load:
    requests: int
    a_second: float
    patience: float = 3
    """Seconds after which a client gives up."""
    delay: float = 0
    """Seconds before the first."""

    async def offer(self, url: str, headers: Mapping[str, str]) -> Outcome:
        """Requests start on schedule whatever became of the last, so slowness cannot thin them."""
        async with aiohttp.ClientSession(
            url,
            connector=connector(),
            timeout=aiohttp.ClientTimeout(total=self.patience),
        ) as client:
            delays = (self.delay + number / self.a_second for number in range(self.requests))
            return Outcome(await asyncio.gather(*(_ask(client, headers, it) for it in delays)))


async def _ask(client: aiohttp.ClientSession, headers: Mapping[str, str], delay: float) -> Attempt:
    request = payloads.request(payloads.CHAT, secrets.token_hex(8))
    headers = {**request.headers, **headers}
    await asyncio.sleep(delay)
    began, first_token, heard = time.perf_counter(), math.inf, Transcript()
    try:
        async with client.post(request.path, data=request.body, headers=headers) as reply:
            reply.raise_for_status()
            async for line in reply.content:
                heard.add(line)
                if heard.text:
                    first_token = min(first_token, time.perf_counter() - began)
    except aiohttp.ClientConnectorError:
        raise  # Nobody is listening, so the figures would mean nothing.
    except TimeoutError:
        fate = Fate.LATE
    except aiohttp.ClientError:
        fate = Fate.ERROR
    else:
        fate = Fate.WHOLE if heard == Transcript(_TEXT, "stop") else Fate.SILENT
    return Attempt(Fate.ERROR if heard.failed else fate, first_token, time.perf_counter() - began)
