"""The simulator: it listens, follows its script, and records what it sees."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from itertools import count, cycle
from ssl import SSLContext
from typing import Self
from weakref import WeakSet

from aiohttp import web
from yarl import URL

from proxy.simulator import endpoints, strict
from proxy.simulator.endpoints import Endpoint
from proxy.simulator.exchange import Connection, Responder
from proxy.simulator.formats import Chat, Gemini
from proxy.simulator.identity import Identity
from proxy.simulator.reading import read
from proxy.simulator.steps import Reply, Seen, Status, Step
from proxy.simulator.wire import encode

MAX_BODY = 128 * 1024 * 1024

Cue = Step | Callable[[Seen], Step]

_HEALTHY = Reply()


class Simulator(Identity):
    """A provider that answers each request with the next step of its script.

    With `record` off, `requests`, `listings` and `sign_ins` stay empty. `on_end` is called for
    each of what would be in `requests`, once it is over. With `vendor` set, a request that that
    vendor would refuse gets a 400 and takes no step. Nor does one with the wrong credentials.
    """

    def __init__(
        self,
        name: str,
        record: bool = True,
        on_end: Callable[[Seen], None] | None = None,
        vendor: str | None = None,
    ) -> None:
        super().__init__()
        self.name = name
        self.vendor = vendor
        self.url = ""
        """Where it listens, or last listened, without /v1."""
        self.models = ["simulated"]
        self.requests: list[Seen] = []
        self.listings: list[Seen] = []
        self.sign_ins: list[Seen] = []
        """The fetches of a token or of keys."""
        self._record = record
        self._on_end = on_end
        self._slug = re.sub(r"[^A-Za-z0-9_-]", "-", name)  # All that a tool call's id may hold.
        self._numbers = count(1)
        self._cues: Iterator[Cue] = iter(())
        self._changed = asyncio.Event()
        self._stopping = False
        self._runners: list[web.AppRunner] = []
        self._used: WeakSet[object] = WeakSet()

    def script(self, *steps: Cue, repeat: bool = False) -> None:
        """Replaces the script. After its last step come healthy replies, or the script again."""
        self._cues = cycle(steps) if repeat else iter(steps)

    async def until(self, condition: Callable[[], object], within: float = 10) -> None:
        """Waits for a condition on what it records, for `within` seconds at most."""
        try:
            async with asyncio.timeout(within):
                while not condition():
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            raise TimeoutError(
                f"{self.name}: the condition did not hold within {within:g} s; of "
                f"{len(self.requests)} requests, the last are {self.requests[-3:]}"
            ) from None

    @asynccontextmanager
    async def serving(
        self, host: str = "127.0.0.1", port: int = 0, ssl: SSLContext | None = None
    ) -> AsyncIterator[Self]:
        """Listens at `url` for as long as the block runs, then cuts whatever is still connected."""
        self._stopping = False
        async with self.listening(host, port, ssl) as self.url:
            try:
                yield self
            finally:
                self._stopping = True

    @asynccontextmanager
    async def listening(
        self, host: str = "127.0.0.1", port: int = 0, ssl: SSLContext | None = None
    ) -> AsyncIterator[str]:
        """The same at one more address, whose URL it yields."""
        app = web.Application(client_max_size=MAX_BODY)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        self._runners.append(runner)
        try:
            await web.TCPSite(runner, host, port, ssl_context=ssl, backlog=4096).start()
            scheme = "https" if ssl else "http"
            yield str(URL.build(scheme=scheme, host=host, port=runner.addresses[0][1]))
        finally:
            self._runners.remove(runner)
            _cut(runner)
            await runner.cleanup()

    def hang_up(self) -> None:
        """Cuts every connection, idle or not, and goes on listening."""
        for runner in self._runners:
            _cut(runner)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if (request.method, request.path) == ("GET", "/health"):
            return web.Response()  # As vLLM does. Load balancers wait for it.
        seen = await read(request)
        seen.reused = request.task in self._used  # aiohttp has one such task for a connection.
        self._used.add(request.task)
        if reply := self._discover(seen, f"{request.scheme}://{request.host}") or self._sign_in(
            seen
        ):
            return await self._identify(request, seen, reply)
        tag = f"{self._slug}_{next(self._numbers)}"
        endpoint = endpoints.find(seen) if request.method == "POST" else None
        is_listing = request.method == "GET" and seen.path.endswith("/models")
        format_ = endpoint.format if endpoint else endpoints.likely_format(seen)
        connection = Connection(request, {format_.request_id_header: f"req_{tag}"})
        if self._record:
            (self.listings if is_listing else self.requests).append(seen)
        self._changed.set()
        try:
            if denial := self._denial(seen):
                seen.step = denial
                await connection.send_status(denial, format_, tag)
            elif is_listing:
                models = endpoints.listing(self.models, self.name, format_)
                await connection.send(encode(models))
            elif endpoint is None:
                seen.step = Status(404, message=f"Invalid URL ({seen.method} {seen.path})")
                await connection.send_status(seen.step, format_, tag)
            else:
                if objection := self._objection(seen, endpoint):
                    seen.step = Status(400, format_.error(400, tag, objection))
                else:
                    cue = next(self._cues, _HEALTHY)
                    seen.step = cue(seen) if callable(cue) else cue
                responder = Responder(connection, seen, endpoint, self.name, tag, self._changed.set)
                await responder.play(seen.step)
        except ConnectionError:
            seen.abandoned = not self._stopping
        except asyncio.CancelledError:
            seen.abandoned = not self._stopping
            raise
        finally:
            seen.done, seen.ended_at = True, time.monotonic()
            self._changed.set()
            if self._on_end and not is_listing:
                self._on_end(seen)
        return connection.response

    async def _identify(
        self, request: web.Request, seen: Seen, reply: Status
    ) -> web.StreamResponse:
        seen.step, seen.done = reply, True
        if self._record and seen.method == "POST":
            self.sign_ins.append(seen)
        self._changed.set()
        connection = Connection(request, {})
        with suppress(ConnectionError):
            await connection.send_status(reply, Chat, self._slug)
        return connection.response

    def _objection(self, seen: Seen, endpoint: Endpoint) -> str | None:
        if not isinstance(seen.json, dict):
            return "The body is not a JSON object."
        if endpoint.format is Gemini and seen.stream and seen.query.get("alt") != "sse":
            return "The simulator streams only with alt=sse."
        return strict.refusal(self.vendor, self._slug, endpoint, seen) if self.vendor else None


def _cut(runner: web.AppRunner) -> None:
    for connection in runner.server.connections if runner.server else ():
        if connection.transport:
            connection.transport.abort()
