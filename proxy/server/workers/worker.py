"""A worker: the whole proxy, serving the connections that its supervisor deals it."""

import asyncio
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import fields
from types import NoneType
from typing import NoReturn

from aiohttp import web

from proxy.config import Config, ConfigError
from proxy.config.load import read_config
from proxy.config.reload import with_values
from proxy.server import process
from proxy.server.generations import Generations
from proxy.server.outlook import Outlook
from proxy.server.workers.calls import Brief, Source, Word
from proxy.server.workers.inbox import (
    Peer,
    answering,
    private_socket,
    receive_sockets,
    taking_calls,
)
from proxy.server.workers.outlook import GroupOutlook
from proxy.telemetry.tasks import RunningTasks

_ORPHAN_SECONDS = 2.0
_FAREWELL_SECONDS = 2.0

_handed: ContextVar[Source | None] = ContextVar("handed", default=None)
"""Set for a reload that takes a sibling's text, and not the file's."""


class Worker:
    def __init__(self, load: Callable[..., Config]) -> None:
        # Only the supervisor can write to this pipe.
        self.brief: Brief = pickle.load(sys.stdin.buffer)
        self._load = load
        self._source = self._read = self.brief.source
        self._line, self._inbox = private_socket(self.brief.line), private_socket(self.brief.inbox)
        self._supervisor = Peer(private_socket(self.brief.supervisor))
        self._siblings = [Peer(private_socket(each)) for each in self.brief.siblings]
        self._connect: dict[int, process.Connect] = {}
        self._errands = RunningTasks()
        self._endings: asyncio.Queue[int] = asyncio.Queue()
        self._told: Counter[str] = Counter()
        self._outlook: GroupOutlook
        self._generations: Generations
        threading.Thread(target=self._end_with_supervisor, name="orphan", daemon=True).start()

    def first_config(self) -> Config:
        """The siblings' config, whatever the file has become. Raises ConfigError."""
        return with_values(self._parse(self._source), self.brief.fixed)

    def reread(self) -> Config:
        self._read = _handed.get() or Source(read_config(self.brief.file), time.monotonic())
        return self._parse(self._read)

    def reloaded(self) -> None:
        """What was last read is now in use."""
        self._source = self._read
        self._errands.start(self._catch_up())

    def widen(self, own: Outlook) -> Outlook:
        parts = {each.name: getattr(own, each.name) for each in fields(own)}
        self._outlook = GroupOutlook(
            **parts, supervisor=self._supervisor, siblings=self._siblings, slot=self.brief.slot
        )
        return self._outlook

    @asynccontextmanager
    async def serving_admin(self, admin: web.Application) -> AsyncIterator[None]:
        async with process.serving(admin) as self._connect[Word.ADMIN]:
            yield

    async def serve(self, app: web.Application) -> None:
        loop, outlook = asyncio.get_running_loop(), self._outlook
        self._generations = app[process.GENERATIONS]
        async with AsyncExitStack() as stack:
            self._connect[Word.PUBLIC] = await stack.enter_async_context(process.serving(app))
            handlers = {"adopt": answering(self._adopt, Source), **outlook.handlers()}
            stack.enter_context(taking_calls(self._inbox, handlers))
            await self._catch_up()
            for number in (signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(number, self._end, "system", number)
            loop.add_reader(self._line, self._take)
            self._say(Word.READY)
            await process.until_drained(app, self._endings)
            loop.remove_reader(self._line)
            self._line.shutdown(socket.SHUT_RDWR)
            with suppress(OSError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    last = self.brief.slot, await outlook.own_figures()
                    await self._supervisor.ask("farewell", NoneType, last)

    def _parse(self, source: Source) -> Config:
        return self._load(self.brief.file, text=source.text)

    def _take(self) -> None:
        byte, connections = receive_sockets(self._line)
        if not byte:  # The supervisor is dead, so the drain is cut short.
            asyncio.get_running_loop().remove_reader(self._line)
            for _ in range(2):
                self._end("supervisor", signal.SIGINT)
            return
        match word := Word(byte[0]):
            case Word.PING:
                self._say(Word.PONG)
            case Word.SIGHUP:
                self._errands.start(self._reload())
            case Word.SIGINT | Word.SIGTERM:
                self._end("supervisor", signal.Signals[word.name])
            case _:
                self._say(Word.TAKEN)
                for connection in connections:
                    self._errands.start(_attach(connection, self._connect[word]))

    def _say(self, word: Word) -> None:
        with suppress(OSError):
            self._line.send(bytes([word]))

    async def _reload(self) -> None:
        with suppress(ConfigError):  # It has been logged.
            await self._generations.reload()

    def _end(self, sender: str, number: int) -> None:
        """systemd signals every process, and the supervisor's word of that is no second signal."""
        before = max(self._told.values(), default=0)
        self._told[sender] += 1
        if self._told[sender] > before:
            self._say(Word.DRAINING)
            self._endings.put_nowait(number)

    async def _catch_up(self) -> None:
        with suppress(OSError):
            await self._adopt(await self._supervisor.ask("source", Source, self._source))

    async def _adopt(self, source: Source) -> None:
        if source.read_at > self._source.read_at and source.text != self._source.text:
            handed = _handed.set(source)
            await self._reload()
            _handed.reset(handed)

    def _end_with_supervisor(self) -> NoReturn:
        """On a thread, so that it holds even if the loop is stuck or has not begun."""
        os.read(sys.stdin.fileno(), 1)
        time.sleep(_ORPHAN_SECONDS)
        os._exit(1)


async def _attach(connection: socket.socket, connect: process.Connect) -> None:
    try:
        await asyncio.get_running_loop().connect_accepted_socket(connect, connection)
    except OSError:  # Its client has left.
        connection.close()
