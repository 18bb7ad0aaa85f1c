"""The operator: cancels, stops, decides, reloads and kills, and writes down when."""

import asyncio
import json
import re
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any

from bench.errors import BenchError
from bench.soak import connection, settings
from bench.soak.child import Child
from bench.soak.connection import BROKEN, Connection
from bench.soak.live import Live
from bench.soak.plan import Request
from bench.soak.providers import Providers
from bench.soak.records import Census, Kept, Order, Round, Ruling

_TOKEN = {"authorization": f"Bearer {settings.ADMIN_TOKEN}"}
_SECRET = re.compile(r"secret(\d+)x\d+x(\d+)z")
_BAD_FILES = ("routes: [", "providers: {}\nroutes: []\nno_such_key: 1")


class Operator:
    def __init__(
        self,
        child: Child,
        providers: Providers,
        live: dict[int, Live],
        config: Callable[[int], str],
    ) -> None:
        self.round = Round()
        self.life = -1
        self.dead: set[int] = set()
        self.idle: Census
        self.up = asyncio.Event()
        self.deciding: set[asyncio.Task[None]] = set()
        self._child, self._providers, self._live, self._config = child, providers, live, config
        self._edition = 0
        self._read_at = time.time()
        self._spent = dict.fromkeys(("usage?by=client", "usage?by=model"), 0.0)
        self._lines: list[tuple[Connection, int]] = []
        self._file = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._child.config.write_text(self._config(self._edition))
        await self._child.start()
        await self._get("requests?limit=1")  # Reading history takes descriptors of its own.
        await self._follow(await Connection.open(self._child.port))
        self.idle = await self._child.census()
        self.life += 1
        self.up.set()

    async def kill(self) -> None:
        self.up.clear()
        self.dead.add(self.life)
        self.round.kills[self.life] = time.monotonic()
        await self._child.kill()
        self.hang_up()
        if self._watching:
            await self._watching

    def hang_up(self) -> None:
        while self._lines:
            self._lines.pop()[0].close()

    async def crash(self) -> None:
        await self.kill()
        await self.start()

    def harassing(self) -> AbstractAsyncContextManager[None]:
        """What it does throughout a round, besides what the plan says."""
        return nullcontext()

    async def connect(self) -> tuple[Connection, int]:
        """A connection to a process that is up, and that process's life."""
        while True:
            life = await self._ready()
            try:
                return await Connection.open(self._child.port), life
            except OSError:
                if life not in self.dead:
                    raise

    async def _ready(self) -> int:
        while not self.up.is_set():
            await self.up.wait()
        return self.life

    async def order(self, request: Request, deed: str, orders: list[Order]) -> None:
        orders.append(order := Order(deed, time.monotonic()))
        cancel = f"/admin/sessions/{request.client}:{request.session}/cancel"
        # A process that is killed must not come back to a bad file.
        async with self._file if deed == "crash" else nullcontext():
            await self._post(cancel if deed == "cancel" else f"{_stoppable(request)}/stop")
            order.acknowledged = time.monotonic()
            if deed == "crash":
                await self.crash()
        await self._providers.fence()
        order.fenced = time.monotonic()

    async def resume(self, request: Request, stop: Order) -> None:
        stop.lifting = time.monotonic()
        await self._post(f"{_stoppable(request)}/resume")
        stop.lifted = time.monotonic()

    async def reload(self, deed: str) -> None:
        async with self._file:
            self._edition += deed == "reload"
            bad = _BAD_FILES[self._edition % len(_BAD_FILES)]
            self._child.config.write_text(self._config(self._edition) if deed == "reload" else bad)
            while (status := await self._call("/admin/reload")) is None:
                pass
            self.round.reloads.append((deed, status))

    async def in_flight(self) -> int:
        return int((await self._get("status"))["in_flight"])

    async def history(self) -> Kept:
        """Since the last call. The first total is the ledger's, as in `backstay usage`."""
        since, before, self._read_at = self._read_at, self._spent, time.time()
        self._spent = {it: (await self._get(it))["total"]["usd"] for it in before}
        lists = [await self._whole(f"{it}?since={since}") for it in ("requests", "audit")]
        return Kept(lists[0], lists[1], {it: self._spent[it] - before[it] for it in before})

    async def scrape(self) -> str:
        request = connection.message("GET", "/metrics", _TOKEN)
        return (await connection.ask(self._child.port, request))[1].decode()

    async def _get(self, path: str) -> Any:
        request = connection.message("GET", f"/admin/{path}", _TOKEN)
        status, body = await connection.ask(self._child.port, request)
        if status != 200:
            raise BenchError(f"GET /admin/{path} answered {status}: {body.decode()}")
        return json.loads(body)

    async def _whole(self, path: str) -> list[Any]:
        items, cursor = [], ""
        while cursor is not None:
            page = await self._get(f"{path}&limit=200&cursor={cursor}")
            items += page["data"]
            cursor = page["next"]
        return items

    async def _post(self, path: str) -> None:
        """Asks again after a kill, until it is answered."""
        while (status := await self._call(path)) is None:
            pass
        if status != 200:
            self.round.mishaps.append(f"POST {path} answered {status}")

    async def _call(self, path: str, body: bytes = b"") -> int | None:
        if any(life in self.dead for _, life in self._lines):
            self.hang_up()
        line, life = self._lines.pop() if self._lines else await self.connect()
        try:
            status, _ = await line.ask(connection.message("POST", path, _TOKEN, body))
        except BROKEN as error:
            line.close()
            if life not in self.dead:
                raise BenchError(f"POST {path} got no answer: {error!r}") from None
            return None
        self._lines.append((line, life))
        return status

    async def _follow(self, feed: Connection) -> None:
        feed.write(connection.message("GET", "/admin/events?types=approval.requested", _TOKEN))
        self._watching = asyncio.create_task(self._watch(feed, (await feed.head())[1]))

    async def _watch(self, feed: Connection, headers: dict[str, str]) -> None:
        rest = b""
        with suppress(*BROKEN):
            async for chunk in feed.body(headers):
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data:"):
                        self._asked(json.loads(line[5:])["data"])
        feed.close()
        if self.up.is_set():
            self.round.mishaps.append("the stream of events ended")

    def _asked(self, approval: dict[str, object]) -> None:
        found = _SECRET.search(str(approval["arguments"]))
        if not (found and (live := self._live.get(int(found[1])))):
            self.round.mishaps.append(f"an approval belongs to no request: {approval}")
            return
        live.record.rulings.append(ruling := Ruling(found[0], approval=str(approval["id"])))
        live.reach("held")
        if (fate := live.record.request.fates[int(found[2])]) != "ignore":
            task = asyncio.create_task(self._decide(live, approval["id"], ruling, fate))
            self.deciding.add(task)
            task.add_done_callback(self.deciding.discard)

    async def _decide(self, live: Live, approval: object, ruling: Ruling, decision: str) -> None:
        # A pause, in which a call that is not really held would reach its client.
        await asyncio.sleep(0.002 * (live.record.request.number % 16))
        if live.record.life not in self.dead:
            ruling.decision, ruling.sent = decision, time.monotonic()
            body = json.dumps({"decision": decision, "reason": "The operator said no."}).encode()
            ruling.status = await self._call(f"/admin/approvals/{approval}", body)
            if ruling.status != 200 and live.record.life in self.dead:
                ruling.status = None  # Its worker may have applied it, and died before saying so.


def _stoppable(request: Request) -> str:
    if request.client == "solo":
        return "/admin/clients/solo"
    return f"/admin/sessions/{request.client}:{request.parent or request.session}"
