"""A client: it tells one story after another, and writes down every byte that it gets."""

import asyncio
import time
from contextlib import suppress

from bench.soak import prompts
from bench.soak.connection import BROKEN, Connection
from bench.soak.live import Live
from bench.soak.operator import Operator
from bench.soak.plan import Act, Request
from bench.soak.records import Record, Story

_HUNG_SECONDS = 60


class Client:
    def __init__(self, operator: Operator, live: dict[int, Live]) -> None:
        self._operator, self._live = operator, live
        self._connection: Connection | None = None
        self._life = 0

    async def tell(self, requests: list[Request]) -> Story:
        story = Story()
        for request in requests:
            if request.resume_first:
                stop = next(order for order in story.orders if order.deed != "cancel")
                await self._operator.resume(request, stop)
            if request.act and request.act.phase == "before":
                await self._operator.order(request, request.act.deed, story.orders)
            if self._connection is None or self._life in self._operator.dead:
                self.close()
                self._connection, self._life = await self._operator.connect()
            live = self._live[request.number] = Live(Record(request, self._life, time.monotonic()))
            story.records.append(live.record)
            if request.act and request.act.phase != "before":
                await self._disturbed(live, request.act, story)
            else:
                await self._exchange(live)
        return story

    def close(self, *, reset: bool = False) -> None:
        if self._connection:
            self._connection.close(reset=reset)
            self._connection = None

    async def _disturbed(self, live: Live, act: Act, story: Story) -> None:
        record = live.record
        exchange = asyncio.create_task(self._exchange(live))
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
            await self._operator.reload(act.deed)
        else:
            await self._operator.order(record.request, act.deed, story.orders)
        live.released.set()
        await exchange

    async def _exchange(self, live: Live) -> None:
        record = live.record
        try:
            async with asyncio.timeout(_HUNG_SECONDS):
                await self._converse(live)
            record.end = "complete"
        except TimeoutError:
            record.end = "hung"
        except BROKEN:
            record.end = "broken"
        finally:
            record.ended = time.monotonic()
            if record.end != "complete" or record.headers.get("connection") == "close":
                self.close(reset=record.request.number % 2 == 0)

    async def _converse(self, live: Live) -> None:
        record, request = live.record, live.record.request
        assert self._connection
        connection, data = self._connection, prompts.written(request)
        if request.act and request.act.phase == "upload":
            connection.write(data[:-20])
            live.reach("upload")
            await live.released.wait()
            data = data[-20:]
        connection.write(data)
        live.reach("anytime")
        record.status, record.headers = await connection.head()
        content = b"%dx" % request.number  # In every word and thought.
        async for chunk in connection.body(record.headers):
            record.chunks.append((time.monotonic(), chunk))
            if content in chunk:
                live.reach("content")
