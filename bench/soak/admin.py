"""Reaching the replicas as a load balancer would, and calling their admin API."""

import asyncio
import json
import time
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from bench.errors import BenchError
from bench.soak import connection, settings
from bench.soak.connection import BROKEN
from bench.soak.records import AdminCall, Round
from bench.soak.replica import Line, Replica

TOKEN = {"authorization": f"Bearer {settings.ADMIN_TOKEN}"}


class Admin:
    def __init__(self, replicas: Sequence[Replica]) -> None:
        self.replicas = replicas
        self.round = Round()
        self._turns = count()

    async def line(self, nth: int, *, narrow: bool = False) -> Line:
        """To that replica, or to another while it is down."""
        while True:
            for at in range(nth, nth + len(self.replicas)):
                replica = self.replicas[at % len(self.replicas)]
                while replica.up.is_set():
                    if line := await replica.take(narrow=narrow):
                        return line
            await self.replicas[0].up.wait()

    async def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, object] | None = None,
        nth: int | None = None,
    ) -> AdminCall:
        """At each replica in turn, unless `nth` names one."""
        line = await self.line(next(self._turns) if nth is None else nth)
        call = AdminCall(f"{method} {path}", line.place, time.monotonic())
        data = json.dumps(body).encode() if body else b""
        try:
            request = connection.message(method, f"/admin/{path}", TOKEN, data)
            call.status, call.body = await line.connection.ask(request)
            line.replica.give_back(line)
        except BROKEN:
            line.connection.close()
        call.ended = time.monotonic()
        if call.status in (None, 503):
            self.round.failed_calls.append(call)
        return call

    async def insist(
        self, method: str, path: str, body: Mapping[str, object] | None = None, done: int = 200
    ) -> AdminCall:
        """Asks until it is answered. `done` is the status if a try that failed had had effect."""
        wanted = {200, 201}
        while (call := await self.call(method, path, body)).status in (None, 503):
            wanted.add(done)
            await asyncio.sleep(0.2)
        if call.status not in wanted:
            raise BenchError(f"{call.what} answered {call.status}: {call.body.decode()}")
        return call

    async def flush(self) -> None:
        """Returns once every process has written all that it has to both databases."""
        for replica in self.replicas:
            await flush(replica)


async def flush(replica: Replica) -> None:
    for line in await replica.connect_to_each():
        await read(line, "grants?limit=1")
        await read(line, "requests?limit=1")
        while not (await read(line, "history"))["up"]:
            await asyncio.sleep(0.2)
            await read(line, "requests?limit=1")
        line.connection.close()


async def read(line: Line, path: str) -> Any:
    """Waits for a database that is still coming back."""
    request = connection.message("GET", f"/admin/{path}", TOKEN)
    for _ in range(300):
        status, body = await line.connection.ask(request)
        if status == 200:
            return json.loads(body)
        if status != 503:
            break
        await asyncio.sleep(0.2)
    raise BenchError(f"GET /admin/{path} answered {status}: {body.decode()}")
