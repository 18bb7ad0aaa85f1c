"""A client: it tells one story, and writes down every byte that it gets."""

import asyncio
import time
from contextlib import suppress

from bench.soak import prompts, settings
from bench.soak.admin import Admin
from bench.soak.connection import BROKEN, Connection
from bench.soak.live import Live
from bench.soak.operator import Operator
from bench.soak.plan import Act, Request
from bench.soak.records import REACH, Record, Story
from bench.soak.replica import Line

_HUNG_SECONDS = 60
_DAWDLE_SECONDS = 0.4


class Client:
    def __init__(self, admin: Admin, operator: Operator, live: dict[int, Live]) -> None:
        self._admin, self._operator, self._live = admin, operator, live
        self._story = Story()

    async def tell(self, requests: list[Request]) -> Story:
        await self._operator.prepare(requests[0], self._story)
        if requests[0].affords:  # They race for one budget.
            await asyncio.gather(*map(self._ask, requests))
        else:
            for request in requests:
                await self._ask(request)
        await self._operator.clear_up(requests[0])
        return self._story

    async def _ask(self, request: Request) -> None:
        story = self._story
        if request.first == "resume":
            stop = next(order for order in story.orders if order.deed != "cancel")
            await self._operator.resume(request, stop)
        elif request.first == "wait":
            await asyncio.sleep(1.5 * REACH)
        if request.act and request.act.phase == "before":
            await self._operator.order(request, request.act.deed, story)
        line = await self._admin.line(request.replica, narrow=request.slow)
        live = self._live[request.number] = Live(Record(request, line.place, time.monotonic()))
        story.records.append(live.record)
        if request.act and request.act.phase != "before":
            await self._disturbed(live, line, request.act)
        else:
            await self._exchange(live, line)

    async def _disturbed(self, live: Live, line: Line, act: Act) -> None:
        record = live.record
        exchange = asyncio.create_task(self._exchange(live, line))
        exchange.add_done_callback(lambda _: live.reached.set())
        await live.reached.wait()
        await asyncio.wait([exchange], timeout=act.delay)
        record.acted = not exchange.done()
        if act.deed == "leave":
            if exchange.cancel():
                await asyncio.wait([exchange])
                record.end = "left"
            if record.acted and not record.request.racy:
                # So that the story's next act cannot be taken for the cause.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HUNG_SECONDS):
                        await live.hung_up.wait()
            return
        if act.deed.endswith("reload"):
            await self._operator.reload(act.deed, record.request.replica)
        else:
            await self._operator.order(record.request, act.deed, self._story)
            if self._admin.round.fleet and not record.request.racy:
                # Word must reach its process, and end it, while its provider still waits.
                await asyncio.wait([exchange], timeout=_HUNG_SECONDS / 2)
        live.released.set()
        await exchange

    async def _exchange(self, live: Live, line: Line) -> None:
        record, request = live.record, live.record.request
        try:
            async with asyncio.timeout(_HUNG_SECONDS):
                await self._converse(live, line.connection)
            record.end = "complete"
        except TimeoutError:
            record.end = "hung"
        except BROKEN:
            record.end = "broken"
        finally:
            record.ended = time.monotonic()
            is_open = record.end == "complete" and record.headers.get("connection") != "close"
            # A server that answers an unfinished upload waits only so long for the rest.
            is_plain = not (request.slow or (request.act and request.act.phase == "upload"))
            if is_open and is_plain:
                line.replica.give_back(line)
            else:
                line.connection.close(reset=request.number % 2 == 0)

    async def _converse(self, live: Live, connection: Connection) -> None:
        record, request = live.record, live.record.request
        data = prompts.written(request, settings.KEYS.get(request.client) or self._story.key["key"])
        if request.act and request.act.phase == "upload":
            connection.write(data[:-20])
            live.reach("upload")
            await live.released.wait()
            data = data[-20:]
        connection.write(data)
        live.reach("anytime")
        record.status, record.headers = await connection.head()
        if request.slow:
            await connection.dawdle(_DAWDLE_SECONDS)
        content = b"%dx" % request.number  # In every word and thought.
        async for chunk in connection.body(record.headers):
            record.chunks.append((time.monotonic(), chunk))
            if content in chunk:
                live.reach("content")
