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
from proxy.model.stream import Frame, PartDelta, Usage
from proxy.policy import plan
from proxy.relay.budget import Lease
from proxy.relay.delivery import Delivery
from proxy.relay.exchange import Exchange
from proxy.relay.watchdog import Watchdog
from proxy.translation.legs import Leg
from proxy.upstream import faults, headers
from proxy.upstream.pool import is_being_cancelled, next_bytes
from proxy.upstream.provider import Upstream
from proxy.upstream.refusals import EPILOGUE_SECONDS, judge, read_error, read_if_prompt

# A held event is kept both as it came and decoded, which takes several times its size.
_HELD_EVENT_COST = 6
_FRAMES_PER_WRITE = 256


class Attempt:
    """Sends the request, and holds the reply back until it has content or, if asked, is whole."""

    def __init__(
        self,
        config: Config,
        exchange: Exchange,
        target: Target,
        leg: Leg,
        upstream: Upstream,
        delivery: Delivery,
        on_content: Callable[[], None],
    ) -> None:
        self._limits = config.limits
        self._timeouts = config.timeouts_for(target)
        self._exchange = exchange
        self._target = target
        self._leg = leg
        self._upstream = upstream
        self._delivery = delivery
        self._on_content = on_content
        self._watchdog = Watchdog()
        self._lease = Lease(exchange.budget)
        self._response: ClientResponse | None = None
        self._pieces = 0
        self._epilogue_ends = 0.0
        self.committed = False
        self.answered = False
        self.usage: Usage | None = None
        self.length = 0
        """How many characters of answer have arrived."""

    async def run(self, *, last: bool) -> Failure | None:
        """Returns None if the answer is whole. However it ends, the upstream closes."""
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
        request = self._leg.request
        self._heed_cancel()
        self._response = response = await self._upstream.post(
            request.endpoint.api,
            request.endpoint.path,
            request.body,
            self._exchange.caller,
            self._timeouts.connect,
        )
        self._heed_cancel()
        error: ProviderError | None
        if response.status >= 300:
            self._watchdog.excused = True
            error = await read_error(response)
        elif request.stream:
            error = await self._relay_stream(response)
        else:
            error = await self._relay_unstreamed(response)
        if error is None:
            return None
        return self._leg.retold(judge(self._upstream, self._target, response, error))

    def _heed_cancel(self) -> None:
        """For a cancel that has not reached this task yet, or that a library has lost."""
        if self._exchange.writer.sealed or is_being_cancelled():
            raise asyncio.CancelledError

    async def _relay_unstreamed(self, response: ClientResponse) -> ProviderError | None:
        chunks: list[bytes] = []
        while chunk := await next_bytes(response):
            chunks.append(chunk)
            self._check_size(size := self._lease.size + len(chunk))
            self._lease.resize(size)
        body, events = self._leg.whole(b"".join(chunks))
        for event in events:
            if isinstance(event, ProviderError):
                return event
            if isinstance(event, Usage):
                self.usage = event
            elif isinstance(event, PartDelta):
                self.length += len(event.text)
        self._on_content()
        await self._commit(response)
        self.answered = True
        self._delivery.keep(response.status, body, events)
        return None

    async def _relay_stream(self, response: ClientResponse) -> ProviderError | None:
        reader = self._leg.reader(
            event_limit=self._limits.event,
            trust_end_marker=self._upstream.settings.trust_end_marker,
        )
        self._exchange.writer.transcript.begun = True
        try:
            await self._pass_on(response, reader)
        finally:
            self.usage, self.length = reader.usage, reader.length
            self.answered = self.committed and reader.finished
        if reader.finished:
            self._release(response)
        return reader.error()

    async def _pass_on(self, response: ClientResponse, reader: StreamReader) -> None:
        held = await self._hold_back(response, reader)
        if reader.finished or (reader.pieces and not self._exchange.route.is_whole):
            await self._commit(response)
            for start in range(0, len(held), _FRAMES_PER_WRITE):
                await self._delivery.send(held[start : start + _FRAMES_PER_WRITE])
            held.clear()
            if not reader.over:
                # In a task of its own, so that each event wakes one coroutine and not a dozen.
                last = await asyncio.create_task(self._stream_on(response, reader))
                await self._delivery.send(last)

    async def _hold_back(self, response: ClientResponse, reader: StreamReader) -> list[Frame]:
        held: list[Frame] = []
        size, whole = 0, self._exchange.route.is_whole
        while not reader.over and (whole or not reader.pieces):
            chunk = await self._read(response, reader)
            self._check_size(size := size + len(chunk))
            silent = not reader.pieces
            held += reader.feed(chunk)
            self._lease.resize(size * _HELD_EVENT_COST if whole else size)
            if silent and reader.pieces:
                self._on_content()
        return held

    async def _stream_on(self, response: ClientResponse, reader: StreamReader) -> list[Frame]:
        """The last frames are the caller's to send, so the turn ends as the client sees it end."""
        while True:
            if reader.pending != self._lease.size:
                self._lease.resize(reader.pending)
            frames = reader.feed(await self._read(response, reader))
            self._watchdog.excused = True
            if reader.over:
                return frames
            if frames:
                await self._delivery.send(frames)

    def _read(self, response: ClientResponse, reader: StreamReader) -> Awaitable[bytes]:
        """Once the answer is complete, usage and the end marker may follow but cannot fail it."""
        self._watchdog.excused = reader.finished
        if reader.pieces > self._pieces:
            self._pieces = reader.pieces
            self._watchdog.allow("idle", self._timeouts.idle)
            if reader.finished:
                patience = min(self._timeouts.idle, EPILOGUE_SECONDS)
                self._epilogue_ends = asyncio.get_running_loop().time() + patience
            self._check_size(reader.length + reader.pieces)
        if reader.finished:
            return read_if_prompt(response, self._epilogue_ends)
        return next_bytes(response)

    def _release(self, response: ClientResponse) -> None:
        if not response.content.is_eof():
            # The connection goes back to the pool by itself if the body ends in time.
            self._response = None
            timer = asyncio.get_running_loop().call_later(EPILOGUE_SECONDS, response.close)
            response.content.on_eof(timer.cancel)

    async def _commit(self, response: ClientResponse) -> None:
        self._heed_cancel()
        self._watchdog.excused = self.committed = True
        await self._delivery.commit(self._target, headers.for_client(response.headers))

    def _check_size(self, size: int) -> None:
        if size > self._limits.body:
            raise MalformedError(f"its answer is over limits.body ({self._limits.body} bytes)")

    def _timed_out(self) -> Failure:
        watchdog = self._watchdog
        message = f"no content within timeouts.{watchdog.name} ({watchdog.seconds:g} s)"
        return Failure(FailureKind.TIMEOUT, message, 504)
