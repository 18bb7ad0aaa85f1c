"""One try at one target."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

from aiohttp import ClientResponse

from proxy.config import Config, Target
from proxy.core.failure import Failure, FailureKind, ProviderError
from proxy.core.stream import Finish, PartDelta, StreamEvent
from proxy.core.usage import Usage
from proxy.formats import finishes
from proxy.formats.base import MalformedError
from proxy.formats.replies import read_whole
from proxy.relay.delivery import Delivery
from proxy.relay.exchange import Exchange
from proxy.relay.memory import MemoryReservation
from proxy.relay.offload import aside_if_huge
from proxy.relay.upstream_stream import UpstreamStream, too_large
from proxy.relay.watchdog import Watchdog
from proxy.routing import plan, recovery
from proxy.translation.upstream_request import UpstreamRequest, Whole
from proxy.transport import faults, headers
from proxy.transport.call import EPILOGUE_SECONDS, judge, read_error
from proxy.transport.pool import is_being_cancelled, next_bytes, track
from proxy.transport.provider import Upstream


class Attempt:
    """Sends the request, and holds the reply back until it has content or, if asked, is whole."""

    def __init__(
        self,
        config: Config,
        exchange: Exchange,
        target: Target,
        variant: UpstreamRequest,
        upstream: Upstream,
        delivery: Delivery,
        on_content: Callable[[], None],
        has_fallback: Callable[[FailureKind], Awaitable[bool]],
    ) -> None:
        self._limits = config.limits
        self._timeouts = config.timeouts_for(target)
        self._exchange = exchange
        self._target = target
        self._variant = variant
        self._upstream = upstream
        self._delivery = delivery
        self._on_content = on_content
        self._has_fallback = has_fallback
        self._watchdog = Watchdog()
        self._lease = MemoryReservation(exchange.budget)
        self._response: ClientResponse | None = None
        self._dispatch = track()
        self._replied = False
        self.committed = False
        self.answered = False
        self.usage: Usage | None = None
        self.length = 0
        """How many characters of answer have arrived."""

    @property
    def sent(self) -> bool:
        """Whether the provider had the request, and so may bill for it."""
        return self._dispatch.sent or self._replied

    async def run(self, *, last: bool) -> Failure | None:
        """Returns None if the answer is whole. However it ends, the upstream closes."""
        name, seconds = plan.patience(self._variant.request, self._timeouts, last=last)
        try:
            with self._watchdog:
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
        request = self._variant.request
        self._heed_cancel()
        self._response = response = await self._upstream.post(
            request.endpoint.api,
            request.endpoint.path,
            request.body,
            self._exchange.caller,
            self._timeouts.connect,
        )
        self._replied = True
        self._heed_cancel()
        error: ProviderError | Failure | None
        if response.status >= 300:
            self._watchdog.excused = True
            error = await read_error(response)
        elif request.stream:
            error = await self._relay_stream(response)
        else:
            error = await self._relay_unstreamed(response)
        if isinstance(error, ProviderError):
            error = judge(self._upstream, self._target, response, error)
        return self._variant.retold(error) if error else None

    def _heed_cancel(self) -> None:
        """For a cancel that has not reached this task yet, or that a library has lost."""
        if self._exchange.writer.sealed or is_being_cancelled():
            raise asyncio.CancelledError

    async def _relay_unstreamed(self, response: ClientResponse) -> ProviderError | Failure | None:
        received = BytesIO()
        while chunk := await next_bytes(response):
            received.write(chunk)
            if (size := self._lease.size + len(chunk)) > self._limits.body:
                raise too_large(self._limits.body)
            self._lease.resize(size)
        self._watchdog.excused = True
        body, events = await self._read_whole(received.getvalue())
        self._count(events)
        if error := next((each for each in events if isinstance(each, ProviderError)), None):
            return error
        filtered = any(type(each) is Finish and finishes.is_filtered(each) for each in events)
        flaw = FailureKind.FILTERED if filtered else finishes.blank(events)
        if flaw and (failure := await self._rejected(flaw)):
            return failure
        self._on_content()
        await self._commit(response)
        self.answered = True
        self._delivery.keep(response.status, body, events)
        return None

    async def _read_whole(self, body: bytes) -> Whole:
        try:
            return await aside_if_huge(len(body), self._variant.whole, body)
        except MalformedError:
            # An answer that cannot be translated is billed all the same.
            endpoint = self._variant.request.endpoint
            self._count(await aside_if_huge(len(body), read_whole, endpoint, body))
            raise

    def _count(self, events: Sequence[StreamEvent]) -> None:
        for event in events:
            if isinstance(event, Usage):
                self.usage = event
            elif isinstance(event, PartDelta):
                self.length += len(event.text)

    async def _relay_stream(self, response: ClientResponse) -> ProviderError | Failure | None:
        reader = self._variant.reader(
            event_limit=self._limits.event,
            trust_end_marker=self._upstream.settings.trust_end_marker,
        )
        self._exchange.writer.transcript.begun = True
        upstream_stream = UpstreamStream(
            response,
            reader,
            self._watchdog,
            self._lease,
            idle=self._timeouts.idle,
            thinking=self._timeouts.thinking,
            limit=self._limits.body,
        )
        whole, withheld = self._exchange.route.is_whole, self._exchange.outlet.withholds
        try:
            if await upstream_stream.hold_back(self._on_content, whole=whole, withheld=withheld):
                flaw = FailureKind.FILTERED if reader.filtered else reader.blank
                if flaw and (failure := await self._rejected(flaw)):
                    return failure
                if reader.blank:
                    self._on_content()
                await self._commit(response)
                await upstream_stream.pass_on(self._delivery.send)
        finally:
            self.usage, self.length = reader.usage, reader.length
            self.answered = self.committed and reader.finished
        if reader.finished:
            self._release(response)
        return reader.error()

    async def _rejected(self, flaw: FailureKind) -> Failure | None:
        """A finished answer with a flaw is passed on if no other target could do better."""
        self._watchdog.excused = True
        # An empty continuation would make a text that broke look whole.
        must_go_on = self._delivery.committed and flaw is not FailureKind.FILTERED
        if must_go_on or await self._has_fallback(flaw):
            return recovery.flawed(self._target.name, flaw)
        return None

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

    def _timed_out(self) -> Failure:
        watchdog = self._watchdog
        message = f"no content within timeouts.{watchdog.name} ({watchdog.seconds:g} s)"
        return Failure(FailureKind.TIMEOUT, message, 504)
