"""Runs a plan in rounds, each of which ends at a quiet point."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from bench.soak import connection, settings
from bench.soak.admin import TOKEN, Admin, read
from bench.soak.approver import Approver
from bench.soak.check import hooks
from bench.soak.client import Client
from bench.soak.hooks import Receiver
from bench.soak.live import Live
from bench.soak.operator import Operator
from bench.soak.plan import Request, Scene
from bench.soak.providers import Providers
from bench.soak.records import Kept, Round, Span
from bench.soak.replica import Line, descriptors
from bench.soak.upheavals import Upheavals

_USAGE = ("usage?by=client", "usage?by=model")
"""The first total is the ledger's, as in `backstay usage`, and the second is history's."""


@dataclass
class Stage:
    admin: Admin
    operator: Operator
    approver: Approver
    upheavals: Upheavals
    providers: Providers
    receiver: Receiver
    live: dict[int, Live]
    patience: float
    _lanes: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(settings.LANES))
    _solo: asyncio.Lock = field(default_factory=asyncio.Lock)
    _read_at: float = field(default_factory=time.time)
    _spent: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_USAGE, 0.0))

    async def play(self, scenes: Iterable[Scene]) -> Round:
        played = self.admin.round = Round(fleet=len(self.admin.replicas) > 1)
        async with asyncio.TaskGroup() as tasks:
            for before, upheaval, during in scenes:
                if upheaval is None:
                    await self._begin(chain(before, during), tasks)
                    continue
                async with self.upheavals.turn:
                    await self._begin(before, tasks)
                    await asyncio.gather(self.upheavals.bring(upheaval), self._begin(during, tasks))
        await asyncio.gather(*self.approver.deciding)
        await self._quiet_point(played)
        self.live.clear()
        return played

    async def _begin(self, stories: Iterable[list[Request]], tasks: asyncio.TaskGroup) -> None:
        for story in stories:
            await self._lanes.acquire()
            tasks.create_task(self._tell(story)).add_done_callback(lambda _: self._lanes.release())

    async def _tell(self, story: list[Request]) -> None:
        # A stop of a whole client must meet no other story's requests.
        async with self._solo if story[0].client == "solo" else nullcontext():
            client = Client(self.admin, self.operator, self.live)
            self.admin.round.stories.append(await client.tell(story))

    async def _quiet_point(self, played: Round) -> None:
        """Waits for what should come by itself. The checker judges whatever is found in the end."""
        providers, replicas = self.providers, self.admin.replicas
        lines = [await replica.connect() for replica in replicas]

        async def landed() -> bool:
            in_flight = [(await read(line, "status"))["in_flight"] for line in lines]
            await providers.fence()
            return not (any(in_flight) or providers.open)

        async def heard() -> bool:
            for replica in replicas:
                played.hooked.update(replica.hooked.take().decode().split())
            played.webhooks = Counter(self.receiver.deliveries.values())
            return not any(hooks.check(played))

        if not await self._until(landed):
            numbers = [live.record.request.number for live, _ in providers.open.values()]
            played.mishaps.append(f"requests outlived their clients; at providers: {numbers}")
        await self.admin.flush()
        played.history = await self._history(lines[0])
        await self._until(heard)
        for line in lines:
            line.connection.close()
        for replica in replicas:
            replica.hang_up()
            played.metrics[replica.boot] = await self._scrape(await replica.connect_to_each())
        await self._count(played)
        for replica in replicas:
            played.log += replica.log.take()
            played.diary += _spans(replica.diary.take())
        played.mishaps += providers.strays
        providers.strays.clear()
        self.receiver.deliveries.clear()

    async def _count(self, played: Round) -> None:
        life, idle = played.life, played.idle = self.upheavals.spared, self.upheavals.idle

        async def closed() -> bool:
            self.providers.simulator.hang_up()  # What is left are pools, which servers do close.
            self.receiver.hang_up()
            return descriptors(life) == idle.descriptors

        async def at_rest() -> bool:
            now = played.census = await self.admin.replicas[-1].census(life)
            return now.tasks == idle.tasks and (
                not played.fleet or now.descriptors == idle.descriptors
            )

        await self._until(closed)
        await self._until(at_rest)

    async def _history(self, line: Line) -> Kept:
        """Since the last call."""
        since, before, self._read_at = self._read_at, self._spent, time.time()
        self._spent = {it: (await read(line, it))["total"]["usd"] for it in before}
        lists = [await _whole(line, f"{it}?since={since}") for it in ("requests", "audit")]
        return Kept(lists[0], lists[1], {it: self._spent[it] - before[it] for it in before})

    async def _scrape(self, lines: list[Line]) -> str:
        """Each worker then holds the totals, as it would beside a Prometheus."""
        for line in lines:
            _, text = await line.connection.ask(connection.message("GET", "/metrics", TOKEN))
            line.connection.close()
        return text.decode()

    async def _until(self, condition: Callable[[], Awaitable[bool]]) -> bool:
        deadline = time.monotonic() + self.patience
        while not (met := await condition()) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        return met


def _spans(diary: bytes) -> Iterable[Span]:
    """Entries that follow one another are joined."""
    beginnings: dict[tuple[str, ...], str] = {}
    for entry in diary.decode().splitlines():
        name, life, began, ended = entry.split(",")
        beginnings[name, life, ended] = beginnings.pop((name, life, began), began)
    for (name, life, ended), began in beginnings.items():
        yield Span(name, int(life), float(began), float(ended))


async def _whole(line: Line, path: str) -> list[Any]:
    items, cursor = [], ""
    while cursor is not None:
        page = await read(line, f"{path}&limit=200&cursor={cursor}")
        items += page["data"]
        cursor = page["next"]
    return items
