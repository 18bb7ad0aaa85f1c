"""One try at one target."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from aiohttp import ClientResponse

from proxy.config import Config, Target
from proxy.dialects.base import MalformedError
from proxy.dialects.replies import StreamReader
from proxy.model.failure import Failure, FailureKind, ProviderError
from proxy.model.stream import Frame, Usage
from proxy.policy import plan
from proxy.relay.budget import Lease
from proxy.relay.exchange import Exchange
from proxy.relay.watchdog import Watchdog
from proxy.translation.legs import Leg
from proxy.upstream import faults, headers
from proxy.upstream.pool import is_being_cancelled, next_bytes
from proxy.upstream.provider import Upstream
from proxy.upstream.refusals import EPILOGUE_SECONDS, judge, read_error, read_if_prompt


class Attempt:
    """Sends the request, and holds the reply back until it has content.

    `commit` is awaited once, just before the first content goes to the client.
    """

    def __init__(
        self,
        config: Config,
        exchange: Exchange,
        target: Target,
        leg: Leg,
        upstream: Upstream,
        commit: Callable[[], Awaitable[None]],
    ) -> None:
        self._limits = config.limits
        self._timeouts = config.timeouts_for(target)
        self._exchange = exchange
        self._target = target
        self._leg = leg
        self._upstream = upstream
        self._on_commit = commit
        self._watchdog = Watchdog()
        self._lease = Lease(exchange.budget)
        self._response: ClientResponse | None = None
        self.committed = False
        self.answered = False

    async def run(self, *, last: bool) -> Failure | None:
        """Returns None if the client has the whole answer. However it ends, the upstream closes."""
        name, seconds = plan.patience(self._leg.request, self._timeouts, last=last)
        try:
            async with self._watchdog:
                self._watchdog.allow(name, seconds)
                return await self._converse()
        except MalformedError as error:
            failure = Failure(FailureKind.MALFORMED, str(error))
        except faults.TRANSPORT_ERRORS as error:
            if is_being_cancelled():
                raise asyncio.CancelledError from error
            failure = self._timed_out() if self._watchdog.expired else faults.describe(error)
        finally:
            self._lease.resize(0)
            if self._response is not None:
                with suppress(Exception):  # Failing to close must not hide how the attempt ended.
                    self._response.close()
        return replace(failure, message=f"Target '{self._target.name}' failed: {failure.message}.")

    async def _converse(self) -> Failure | None:
        if is_being_cancelled():  # Something lost the cancel, but nothing may be sent after it.
            raise asyncio.CancelledError
        request = self._leg.request
        self._response = response = await self._upstream.post(
            request.endpoint.api,
            request.endpoint.path,
            request.body,
            self._exchange.caller,
            self._timeouts.connect,
        )
        if is_being_cancelled():  # The cancel came just as the response did, and was lost.
            raise asyncio.CancelledError
        error: ProviderError | None
        if response.status >= 300:
            self._watchdog.excused = True
            error = await read_error(response)
        elif request.stream:
            error = await self._relay_stream(response)
        else:
            error = await self._relay_whole(response)
        if error is None:
            return None
        return self._leg.retold(judge(self._upstream, self._target, response, error))

    async def _relay_whole(self, response: ClientResponse) -> ProviderError | None:
        chunks: list[bytes] = []
        while chunk := await next_bytes(response):
            chunks.append(chunk)
            self._hold(self._lease.size + len(chunk))
        body, events = self._leg.whole(b"".join(chunks))
        if error := next((each for each in events if isinstance(each, ProviderError)), None):
            return error

        await self._commit(response)
        self._exchange.turn.usage = next((it for it in events if isinstance(it, Usage)), None)
        self.answered = True
        await self._exchange.outlet.answer(response.status, body, events)
        return None

    async def _relay_stream(self, response: ClientResponse) -> ProviderError | None:
        reader = self._leg.reader(
            event_limit=self._limits.event,
            trust_end_marker=self._upstream.settings.trust_end_marker,
        )
        self._exchange.writer.transcript.begun = True
        frames = await self._await_content(response, reader)
        if reader.pieces:
            await self._commit(response)
            await self._stream_on(response, reader, frames)
        if reader.finished:
            self._release(response)
        return reader.error()

    async def _await_content(self, response: ClientResponse, reader: StreamReader) -> list[Frame]:
        frames: list[Frame] = []
        while not (reader.pieces or reader.over):
            chunk = await next_bytes(response)
            self._hold(self._lease.size + len(chunk))
            frames += reader.feed(chunk)
        return frames

    async def _stream_on(
        self, response: ClientResponse, reader: StreamReader, frames: list[Frame]
    ) -> None:
        turn, outlet, watchdog = self._exchange.turn, self._exchange.outlet, self._watchdog
        idle, pieces, patience = self._timeouts.idle, 0, 0.0
        while True:
            turn.usage, self.answered = reader.usage, reader.finished
            if frames:
                watchdog.excused = True
                await outlet.send(frames)
            if reader.over:
                break
            # Once the answer is complete, usage and the end marker may follow but cannot fail it.
            watchdog.excused = reader.finished
            if reader.pieces > pieces:
                pieces = reader.pieces
                watchdog.allow("idle", idle)
                if reader.finished:
                    patience = asyncio.get_running_loop().time() + min(idle, EPILOGUE_SECONDS)
            if reader.pending != self._lease.size:
                self._lease.resize(reader.pending)
            reading = (
                read_if_prompt(response, patience) if reader.finished else next_bytes(response)
            )
            frames = reader.feed(await reading)

    def _release(self, response: ClientResponse) -> None:
        if not response.content.is_eof():
            # The connection goes back to the pool by itself if the body ends in time.
            self._response = None
            timer = asyncio.get_running_loop().call_later(EPILOGUE_SECONDS, response.close)
            response.content.on_eof(timer.cancel)

    async def _commit(self, response: ClientResponse) -> None:
        self._watchdog.excused = True
        self.committed = True
        self._exchange.writer.pass_on(headers.for_client(response.headers))
        await self._on_commit()

    def _hold(self, size: int) -> None:
        if size > self._limits.body:
            raise MalformedError(f"its reply is over limits.body ({self._limits.body} bytes)")
        self._lease.resize(size)

    def _timed_out(self) -> Failure:
        watchdog = self._watchdog
        message = f"no content within timeouts.{watchdog.name} ({watchdog.seconds:g} s)"
        return Failure(FailureKind.TIMEOUT, message, 504)
