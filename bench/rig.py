"""What a scenario works with: a gateway, the provider behind it and a client in front."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from bench.errors import BenchError
from bench.gateways import Gateway
from bench.payloads import Request
from bench.process import Process, running
from bench.transcript import Transcript
from proxy.simulator import Simulator

CONCURRENCY = 32

_HEARTBEAT = re.compile(rb"^:.*\n", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Rig:
    kind: Gateway
    gateway: Process
    provider: Simulator
    client: aiohttp.ClientSession

    @property
    def name(self) -> str:
        return self.kind.name

    async def send(self, request: Request) -> aiohttp.ClientResponse:
        """Returns once the response's headers are in."""
        url, headers = self.gateway.url + request.path, {**request.headers, **self.gateway.headers}
        try:
            response = await self.client.post(url, data=request.body, headers=headers)
        except aiohttp.ClientError as error:
            raise BenchError(f"{self.name} did not answer: {error}") from None
        if response.status != 200:
            raise BenchError(f"{self.name} answered {response.status}: {await response.text()}")
        return response

    def verify(self, got: bytes, sent: bytes) -> None:
        if self.kind.rewrites:
            same = Transcript.of(got) == Transcript.of(sent)
        else:
            same = got == sent or _HEARTBEAT.sub(b"", got) == sent
        if not same:
            raise BenchError(
                f"{self.name} changed an answer of {len(sent)} bytes to one of {len(got)}, "
                f"which ends in {got[-200:]!r}"
            )

    async def cpu_of(
        self, worker: Callable[[int], Awaitable[None]], *, settle: bool = True
    ) -> float:
        """The gateway's microseconds of CPU while `CONCURRENCY` workers run, each with a number."""
        before = self.gateway.cpu()
        await asyncio.gather(*map(worker, range(CONCURRENCY)))
        after = await (self.gateway.settled_cpu() if settle else self.gateway.quiet_cpu())
        return (after - before) * 1e6


def connector() -> aiohttp.TCPConnector:
    """Node.js and uvicorn close a connection after 5 idle seconds, which a reuse can race."""
    return aiohttp.TCPConnector(limit=0, keepalive_timeout=4)


@asynccontextmanager
async def set_up(gateway: Gateway) -> AsyncIterator[Rig]:
    async with (
        Simulator("bench", record=False).serving() as provider,
        running(gateway, provider.url) as process,
        aiohttp.ClientSession(connector=connector()) as client,
    ):
        yield Rig(gateway, process, provider, client)
