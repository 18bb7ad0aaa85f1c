"""Plays one step in reply to one request."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from proxy.simulator.endpoints import Endpoint
from proxy.simulator.formats import Format
from proxy.simulator.line import EVENTS, JSON, Line
from proxy.simulator.parts import lay_out
from proxy.simulator.seen import Seen
from proxy.simulator.steps import Drop, Raw, Reply, Silence, Status, Step
from proxy.simulator.wire import encode


@dataclass(slots=True)
class Exchange:
    line: Line
    seen: Seen
    endpoint: Endpoint
    speaker: str
    tag: str
    on_progress: Callable[[], None]

    async def play(self, step: Step) -> None:
        match step:
            case Reply():
                await self._reply(step)
            case Status():
                await self._status(step)
            case Raw():
                await self._raw(step)
            case Silence():
                await self.line.hang()
            case Drop(reset=True):
                await self.line.reset()
            case Drop():
                self.line.close()
            case _:
                raise TypeError(f"not a step: {step!r}")

    async def _reply(self, step: Reply) -> None:
        parts = [] if step.fault == "empty" else lay_out(step.answer, self.speaker)
        answer = self.endpoint.format(self.tag, self.seen.json, parts, step.answer.at_limit)
        answer.placeholders = step.placeholders
        if self.endpoint.body is None and self.seen.json.get("stream"):
            await self._streamed(step, answer)
        else:
            await self._unstreamed(step, answer)

    async def _streamed(self, step: Reply, answer: Format) -> None:
        await self.line.open(EVENTS, headers={"Cache-Control": "no-cache"})
        if step.fault == "empty":
            await self.line.end(answer.empty())
            return
        await self.line.write(answer.opening())
        if step.delay:
            await asyncio.sleep(step.delay)
        pieces = answer.pieces()
        await self._pieces(islice(pieces, step.after), step.pace)
        if step.gate:
            await step.gate.wait()
        match step.fault:
            case None:
                await self._pieces(pieces, step.pace)
                await self.line.end(answer.closing())
            case "error":
                await self.line.end(answer.overloaded())
            case "abort":
                await self.line.end(answer.aborted())
            case "garbage":
                await self.line.end(answer.garbage)
            case "done" if self.seen.sent == answer.length:
                await self.line.end(answer.closing(finished=False))
            case "done":
                await self.line.end(answer.end_marker)
            case _:
                await self.line.end_by("end" if step.fault == "close" else step.fault)

    async def _pieces(self, pieces: Iterable[bytes], pace: float) -> None:
        for piece in pieces:
            if pace and self.seen.sent:
                await asyncio.sleep(pace)
            await self.line.write(piece)
            self._count(1)

    async def _unstreamed(self, step: Reply, answer: Format) -> None:
        if step.delay:
            await asyncio.sleep(step.delay)
        if step.gate:
            await step.gate.wait()
        match step.fault:
            case None | "done":
                await self.line.send(self._body(answer, finished=step.fault is None))
                self._count(answer.length)
            case "error":
                await self.line.send(encode(answer.error(answer.overloaded_status, self.tag)))
            case "abort":
                await self.line.send(encode(answer.whole_aborted()))
            case "empty":
                await self.line.send(encode(answer.whole() | {"usage": None}))
            case "garbage":
                await self.line.send(b"<garbage>")
            case _:
                body = self._body(answer, finished=True)
                await self.line.open(JSON)
                await self.line.write(body[: len(body) // 2])
                await self.line.end_by("end" if step.fault == "close" else step.fault)

    def _body(self, answer: Format, *, finished: bool) -> bytes:
        instead = self.endpoint.body
        return encode(instead(answer) if instead else answer.whole(finished=finished))

    async def _status(self, step: Status) -> None:
        content_type = JSON
        match step.body:
            case None:
                body = encode(self.endpoint.format.error(step.code, self.tag, step.message))
            case bytes():
                body = step.body
            case str():
                body, content_type = step.body.encode(), "text/plain; charset=utf-8"
            case _:
                body = encode(step.body)
        await self.line.send(body, content_type, step.code, step.headers)

    async def _raw(self, step: Raw) -> None:
        await self.line.open(EVENTS, step.status, step.headers)
        for chunk in step.chunks:
            if isinstance(chunk, asyncio.Event):
                await chunk.wait()
                continue
            await asyncio.sleep(0)  # A reader on the same loop gets a turn between two chunks.
            await self.line.write(chunk)
            self._count(1)
        await self.line.end_by(step.then)

    def _count(self, pieces: int) -> None:
        self.seen.sent += pieces
        self.on_progress()
