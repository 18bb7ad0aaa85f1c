"""The person who follows each replica's held calls, and decides them at any replica."""

import asyncio
import json
import re
import time
from collections.abc import Coroutine
from contextlib import suppress

from bench.soak import connection
from bench.soak.admin import TOKEN, Admin
from bench.soak.connection import BROKEN
from bench.soak.live import Live
from bench.soak.records import Ruling
from bench.soak.replica import Line

_SECRET = re.compile(r"secret(\d+)x\d+x(\d+)z")


class Approver:
    def __init__(self, admin: Admin, live: dict[int, Live]) -> None:
        self._admin, self._live = admin, live
        self.deciding: set[asyncio.Task[None]] = set()
        self.watching: set[asyncio.Task[None]] = set()

    async def follow(self, feed: Line) -> None:
        path = "/admin/events?types=approval.requested"
        feed.connection.write(connection.message("GET", path, TOKEN))
        _start(self._watch(feed, (await feed.connection.head())[1]), self.watching)

    async def _watch(self, feed: Line, headers: dict[str, str]) -> None:
        rest = b""
        with suppress(*BROKEN):
            async for chunk in feed.connection.body(headers):
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data:"):
                        self._asked(json.loads(line[5:])["data"])
        feed.connection.close()
        if feed.replica.up.is_set():
            self._admin.round.mishaps.append("the stream of events ended")

    def _asked(self, approval: dict[str, object]) -> None:
        found = _SECRET.search(str(approval["arguments"]))
        if not (found and (live := self._live.get(int(found[1])))):
            self._admin.round.mishaps.append(f"an approval belongs to no request: {approval}")
            return
        live.record.rulings.append(ruling := Ruling(found[0], approval=str(approval["id"])))
        live.reach("held")
        if (fate := live.record.request.fates[int(found[2])]) != "ignore":
            _start(self._decide(live, ruling, fate), self.deciding)

    async def _decide(self, live: Live, ruling: Ruling, decision: str) -> None:
        # A pause, in which a call that is not really held would reach its client.
        await asyncio.sleep(0.002 * (live.record.request.number % 16))
        if live.record.place.life not in self._admin.round.kills:
            ruling.decision, ruling.sent = decision, time.monotonic()
            body = {"decision": decision, "reason": "The operator said no."}
            call = await self._admin.call("POST", f"approvals/{ruling.approval}", body)
            ruling.status, ruling.at = call.status, call.place


def _start(work: Coroutine[None, None, None], tasks: set[asyncio.Task[None]]) -> None:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
