"""Starting replicas, and all that befalls them and their databases, one thing at a time."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil  # type: ignore[import-untyped]

from bench.databases import Postgres, Redis, paused
from bench.soak.admin import Admin, flush
from bench.soak.approver import Approver
from bench.soak.live import Live
from bench.soak.plan import Upheaval
from bench.soak.records import NEVER, Census, Span
from bench.soak.replica import Replica


@dataclass(frozen=True, slots=True)
class Databases:
    redis: Redis
    postgres: Postgres


class Upheavals:
    """One process of the last replica is spared, but early on, so that a leak can show in it."""

    def __init__(
        self,
        admin: Admin,
        approver: Approver,
        databases: Databases | None,
        config: Callable[[int, int], str],
        live: dict[int, Live],
    ) -> None:
        self._live = live
        self._admin, self._approver, self._config = admin, approver, config
        self._databases, self._first, self._last = databases, admin.replicas[0], admin.replicas[-1]
        self.edition = self.spared = 0
        self.idle: Census
        """Of the spared process, before its first request."""
        self.no_restart = asyncio.Lock()
        """Keeps a process from starting with a bad file."""
        self.turn = asyncio.Lock()

    def config(self, replica: Replica) -> str:
        return self._config(replica.workers, self.edition)

    async def start(self, replica: Replica) -> None:
        replica.config.write_text(self.config(replica))
        await replica.start()
        await flush(replica)  # Reading history takes descriptors of its own.
        await self._approver.follow(feed := await replica.connect())
        if replica is self._last:
            self.spared = feed.place.life
            # A supervisor's calls come and go.
            tries = 1 if replica.workers == 1 else 5
            censuses = [await replica.census(self.spared) for _ in range(tries)]
            self.idle = min(censuses, key=lambda it: len(it.tasks) + len(it.descriptors))
        replica.up.set()

    async def crash(self) -> None:
        async with self.turn:
            await self.bring(Upheaval("kill -9 worker" if self._databases else "kill -9 replica"))

    async def bring(self, upheaval: Upheaval) -> None:
        """The caller holds `turn`. Returns once all is well again."""
        await self._bring(upheaval)
        if self._databases:
            await self._admin.flush()

    async def _bring(self, upheaval: Upheaval) -> None:
        name, seconds, databases = upheaval.name, upheaval.seconds, self._databases
        match name:
            case "kill -9 replica":
                await self._restart(name, self._first, signal.SIGKILL)
            case "SIGTERM replica":
                await self._restart(name, self._first, signal.SIGTERM)
            case "SIGTERM supervisor":
                await self._restart(name, self._last, signal.SIGTERM)
            case "kill -9 worker":
                await self._until_busy(life := self._worker())
                with self._noted(name, life):
                    self._admin.round.kills[life] = time.monotonic()
                    await self._last.replace_worker(life)
            case "paused replica" | "paused worker":
                life = self._worker() if name == "paused worker" else self._first.boot
                await self._until_busy(life)
                with self._noted(name, life), paused(psutil.Process(life)):
                    await asyncio.sleep(seconds)
            case "frozen Redis" | "frozen PostgreSQL" if databases:
                database = databases.redis if name == "frozen Redis" else databases.postgres
                with self._noted(name), database.frozen():
                    await asyncio.sleep(seconds)
            case "killed Redis" | "killed PostgreSQL" if databases:
                database = databases.redis if name == "killed Redis" else databases.postgres
                with self._noted(name):
                    await asyncio.to_thread(database.kill)
                    await asyncio.sleep(seconds)
                    await asyncio.to_thread(database.start)

    async def _restart(self, name: str, replica: Replica, number: signal.Signals) -> None:
        played = self._admin.round
        async with self.no_restart:
            await self._until_busy(*replica.lives())
            ends = played.kills if number == signal.SIGKILL else played.drains
            ends.update(dict.fromkeys(lives := replica.lives(), time.monotonic()))
            with self._noted(name, *lives):
                if (status := await replica.end(number)) and number == signal.SIGTERM:
                    played.mishaps.append(f"after SIGTERM, a replica exited with {status}")
            await self.start(replica)

    async def _until_busy(self, *lives: int) -> None:
        """Gives it a moment to have a request that a provider is working on."""
        for _ in range(100):
            records = (it.record for it in self._live.values())
            if any(it.ended == NEVER and it.arrivals and it.place.life in lives for it in records):
                return
            await asyncio.sleep(0.02)

    def _worker(self) -> int:
        return next(it for it in self._last.lives() if it != self.spared)

    @contextmanager
    def _noted(self, name: str, *lives: int) -> Iterator[None]:
        began = time.monotonic()
        yield
        spans = [Span(name, life, began, time.monotonic()) for life in lives or [None]]
        self._admin.round.upheavals += spans
