"""The operator of a proxy with several workers, one of which it kills again and again."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import psutil  # type: ignore[import-untyped]

from bench.soak import connection
from bench.soak.connection import BROKEN, Connection
from bench.soak.operator import Operator
from bench.soak.records import LAST_MOMENT, Kept

_SPARED = 0
"""The life that is never ended, so that a leak can show in it."""
_BETWEEN_KILLS = 2 * LAST_MOMENT


class WorkersOperator(Operator):
    """Each worker is a life of its own."""

    async def start(self) -> None:
        self._lives: dict[int, int] = {}
        self._killing = asyncio.Lock()
        self._child.config.write_text(self._config(self._edition))
        await self._child.start()
        self.life = self.round.life = _SPARED
        self.up.set()
        feed, _ = await self.connect()
        (self._child.counted,) = self._lives
        for _ in psutil.Process(self._child.pid).children():
            await self._get("requests?limit=1")
        await self._follow(feed)
        # The supervisor's calls come and go.
        censuses = [await self._child.census() for _ in range(5)]
        self.idle = min(censuses, key=lambda it: len(it.tasks) + len(it.descriptors))

    async def connect(self) -> tuple[Connection, int]:
        """That none is refused is part of the test. One may break while it is asked who has it."""
        while True:
            line = await Connection.open(self._child.port)
            with suppress(*BROKEN):
                _, pid = await line.ask(connection.message("GET", "/soak/pid", {}))
                return line, self._life_of(int(pid))
            line.close()

    async def crash(self) -> None:
        async with self._killing:
            replaced = self._child.replacements()
            workers = psutil.Process(self._child.pid).children()
            victim = max(
                (it for it in workers if it.pid != self._child.counted),
                key=psutil.Process.create_time,
            )
            self.dead.add(life := self._life_of(victim.pid))
            self.round.kills[life] = time.monotonic()
            victim.kill()
            while self._child.replacements() == replaced:  # noqa: ASYNC110
                await asyncio.sleep(0.1)

    @asynccontextmanager
    async def harassing(self) -> AsyncIterator[None]:
        over = asyncio.Event()

        async def harass() -> None:
            while not over.is_set():
                try:
                    await asyncio.wait_for(over.wait(), _BETWEEN_KILLS)
                except TimeoutError:
                    await self.crash()

        killer = asyncio.create_task(harass())
        try:
            yield
        finally:
            over.set()
            await killer

    async def history(self) -> Kept:
        for _ in psutil.Process(self._child.pid).children():
            await self.scrape()  # Each then holds the totals, as it would beside a Prometheus.
        await asyncio.sleep(LAST_MOMENT)  # By then, any worker must show what the others served.
        return await super().history()

    def _life_of(self, pid: int) -> int:
        return self._lives.setdefault(pid, len(self._lives))
