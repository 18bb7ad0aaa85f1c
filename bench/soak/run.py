"""Runs a plan in rounds, each of which ends at a quiet point."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.gateways import REDIS
from bench.process import running
from bench.soak import settings
from bench.soak.child import Child
from bench.soak.client import Client
from bench.soak.live import Live
from bench.soak.operator import Operator
from bench.soak.plan import Request
from bench.soak.providers import Providers
from bench.soak.records import Round
from bench.soak.workers import WorkersOperator


class Stage:
    def __init__(
        self,
        child: Child,
        operator: Operator,
        providers: Providers,
        live: dict[int, Live],
        patience: float,
    ) -> None:
        self._child, self._operator, self._providers, self._live = child, operator, providers, live
        self._patience = patience
        self._solo = asyncio.Lock()

    async def play(self, stories: Iterable[list[Request]], *, calm: bool = False) -> Round:
        waiting = iter(stories)
        async with nullcontext() if calm else self._operator.harassing():
            await asyncio.gather(*(self._lane(waiting) for _ in range(settings.LANES)))
        await asyncio.gather(*self._operator.deciding)
        self._operator.hang_up()
        played = self._operator.round
        await self._quiet_point(played)
        self._operator.round = Round(workers=played.workers)
        self._live.clear()
        return played

    async def _lane(self, stories: Iterator[list[Request]]) -> None:
        client = Client(self._operator, self._live)
        try:
            for story in stories:
                # A stop of a whole client must meet no other story's requests.
                async with self._solo if story[0].client == "solo" else nullcontext():
                    self._operator.round.stories.append(await client.tell(story))
        finally:
            client.close()

    async def _quiet_point(self, played: Round) -> None:
        """Waits for what should come by itself. The checker judges whatever is found in the end."""
        operator, providers = self._operator, self._providers

        async def landed() -> bool:
            in_flight = await operator.in_flight()
            await providers.fence()
            return not (in_flight or providers.open)

        async def closed() -> bool:
            return self._child.descriptors() == operator.idle.descriptors

        async def idle() -> bool:
            played.census = await self._child.census()
            now, then = played.census, operator.idle
            return now.tasks == then.tasks and (
                played.workers == 1 or now.descriptors == then.descriptors
            )

        if not await self._until(landed):
            numbers = [live.record.request.number for live, _ in providers.open.values()]
            played.mishaps.append(f"requests outlived their clients; at providers: {numbers}")
        played.history = await operator.history()
        providers.simulator.hang_up()  # What is left is the pool, which providers do close.
        await self._until(closed)
        await self._until(idle)
        played.life, played.idle = operator.life, operator.idle
        played.metrics, played.log = await operator.scrape(), self._child.new_log()
        played.mishaps += providers.strays
        providers.strays.clear()

    async def _until(self, condition: Callable[[], Awaitable[bool]]) -> bool:
        deadline = time.monotonic() + self._patience
        while not (met := await condition()) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        return met


@asynccontextmanager
async def staged(
    plants: Sequence[str] = (), patience: float = 20, workers: int = 1
) -> AsyncIterator[Stage]:
    """`patience` is how many seconds the process gets to go idle."""
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="backstay-soak-")))
        refuser = stack.enter_context(socket.socket())
        refuser.bind(("127.0.0.1", 0))  # It never listens, and nothing else can take the port.
        live: dict[int, Live] = {}
        providers, child = Providers(live), Child(home, plants)
        await stack.enter_async_context(providers.simulator.serving())
        urls = providers.simulator.url, f"http://127.0.0.1:{refuser.getsockname()[1]}"
        state = str(home / "state.db")
        if workers > 1:
            state = (
                f"redis://127.0.0.1:{(await stack.enter_async_context(running(REDIS, ''))).port}"
            )
        config = partial(settings.config, *urls, state, workers)
        operator = (WorkersOperator if workers > 1 else Operator)(child, providers, live, config)
        operator.round.workers = workers
        stack.push_async_callback(operator.kill)
        await operator.start()
        yield Stage(child, operator, providers, live, patience)
