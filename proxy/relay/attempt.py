"""One try at one target."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from io import BytesIO

from msgspec import structs

from proxy.config import Config, Target
from proxy.core.failure import Failure, FailureKind, ProviderError
from proxy.core.stream import Finish, PartDelta, StreamEvent
from proxy.core.usage import Usage
from proxy.formats import FORMATS, final_error, finishes
from proxy.formats.base import MalformedError
from proxy.formats.extra_replies import Reply, reply_to
from proxy.formats.replies import read_whole
from proxy.formats.streams import Whole
from proxy.relay.cohorts import keep_step
from proxy.relay.context import RequestContext
from proxy.relay.delivery import Delivery
from proxy.relay.memory import MemoryReservation
from proxy.relay.offload import offload
from proxy.relay.upstream_reply import UpstreamReply
from proxy.relay.upstream_stream import UpstreamStream, too_large
from proxy.routing import plan, recovery
from proxy.translation.upstream_request import UpstreamRequest
from proxy.transport import headers
from proxy.transport.call import BrokenCallError, UpstreamCall
from proxy.transport.provider import Upstream
from proxy.transport.response import Response


class Attempt:
    """Sends the request, and holds the reply back until it has content or, if asked, is whole."""

    def __init__(
        self,
        config: Config,
        context: RequestContext,
        target: Target,
        variant: UpstreamRequest,
        upstream: Upstream,
        delivery: Delivery,
        on_content: Callable[[], None],
        has_fallback: Callable[[FailureKind], Awaitable[bool]],
    ) -> None:
        self._limits = config.limits
        self._timeouts = config.timeouts_for(target)
        self._context = context
        self._target = target
        self._variant = variant
        self._upstream = upstream
        self._delivery = delivery
        self._on_content = on_content
        self._has_fallback = has_fallback
        self._has_budget = bool(context.claim and context.claim.has_budget)
        """One that is set later does not cost it an answer that is already being paid for."""
        self.call = UpstreamCall(upstream, target, self._timeouts.connect)
        self._watchdog = self.call.watchdog
        self._memory = MemoryReservation(context.services.memory)
        self.committed = False
        self.answered = False
        self.usage: Usage | None = None
        self.length = 0
        """How many characters of answer have arrived."""

    @property
    def sent(self) -> bool:
        """Whether the provider had the request, and so may bill for it."""
        return self.call.sending.sent

    async def run(self, *, last: bool) -> Failure | None:
        """Returns None if the answer is whole. However it ends, the upstream closes."""
        request, caller = self._variant.request, self._context.caller
        timeout = plan.patience(request, self._timeouts, last=last)
        read = self._relay_stream if request.stream else self._relay_unstreamed
        if request.endpoint.extra:
            read, caller = self._relay_extra, structs.replace(caller, form_type=request.form_type)
        try:
            failure = await self.call.run(request, caller, timeout, read, self._raise_if_cancelled)
        except BrokenCallError as error:
            message = f"Target '{self._target.name}' failed: {error.failure.message}."
            return replace(error.failure, message=message)
        finally:
            self._memory.resize(0)
        if failure:
            return self._variant.for_client(failure)
        # The only pause after a stream's last write. After two, its client may seem to have cut it.
        if waiting := keep_step(self._context):
            await waiting
        return None

    def _raise_if_cancelled(self) -> None:
        """For a cancel that has not reached this task yet, or that a library has lost."""
        if self._context.writer.closed or self._watchdog.task.cancelling():
            raise asyncio.CancelledError

    async def _relay_unstreamed(self, response: Response) -> ProviderError | Failure | None:
        received = BytesIO()
        while chunk := await response.read():
            received.write(chunk)
            if (size := self._memory.size + len(chunk)) > self._limits.body:
                raise too_large(self._limits.body)
            self._memory.resize(size)
        self._watchdog.excused = True
        body, events = await self._read_whole(received.getvalue())
        if isinstance(flaw := self._note(events), ProviderError):
            return flaw
        if flaw and (failure := await self._rejected(flaw)):
            return failure
        self._on_content()
        await self._commit(response)
        self.answered = True
        self._delivery.keep(response.status, body, events)
        return None

    async def _read_whole(self, body: bytes) -> Whole:
        try:
            return await offload(len(body), self._variant.whole, body)
        except MalformedError:
            # An answer that cannot be translated is billed all the same.
            endpoint = self._variant.request.endpoint
            self._note(await offload(len(body), read_whole, endpoint, body))
            raise

    def _note(self, events: Sequence[StreamEvent]) -> ProviderError | FailureKind | None:
        """Counts what an unstreamed answer used, and tells what is wrong with it."""
        error, filtered = None, False
        for event in events:
            if type(event) is PartDelta:
                self.length += len(event.text)
            elif type(event) is Usage:
                self.usage = event
            elif type(event) is Finish:
                filtered = filtered or finishes.is_filtered(event)
            elif type(event) is ProviderError:
                error = error or event
        return error or (FailureKind.FILTERED if filtered else finishes.blank(events))

    async def _relay_stream(self, response: Response) -> ProviderError | Failure | None:
        reader = self._variant.reader(
            event_limit=self._limits.event,
            trust_end_marker=self._upstream.settings.trust_end_marker,
        )
        self._context.writer.transcript.begun = True
        upstream_stream = UpstreamStream(
            response,
            reader,
            self._watchdog,
            self._memory,
            idle=self._timeouts.idle,
            thinking=self._timeouts.thinking,
            limit=self._limits.body,
        )
        whole, withheld = self._context.route.is_whole, self._context.outlet.withholds
        try:
            if await upstream_stream.hold_back(self._on_content, whole=whole, withheld=withheld):
                flaw = FailureKind.FILTERED if reader.filtered else reader.blank
                if flaw and (failure := await self._rejected(flaw)):
                    return failure
                if reader.blank:
                    self._on_content()
                await self._commit(response)
                await upstream_stream.pass_on(self._delivery.offer)
        finally:
            self.usage, self.length = reader.usage, reader.length
            self.answered = self.committed and reader.finished
        if reader.finished:
            response.release()
        return reader.error()

    async def _relay_extra(self, response: Response) -> ProviderError | None:
        context, limits = self._context, self._limits
        request, trusted = context.request, self._upstream.settings.trust_end_marker
        reply = reply_to(request, response.headers.get("content-type", ""), limits.event, trusted)
        upstream_reply = UpstreamReply(
            response,
            reply,
            self._watchdog,
            self._memory,
            idle=self._timeouts.idle,
            limit=limits.body,
        )
        whole = context.route.is_whole or not reply.flows
        try:
            first = await upstream_reply.hold_back(whole=whole)
            if not reply.fault:
                self._require_tokens(reply)
                self._on_content()
                await self._commit(response)
                encoder = FORMATS[request.endpoint.api].encoder(request, context.turn.id)
                context.writer.begin_passing(encoder, reply.content_type)
                if whole:
                    self._delivery.keep(response.status, first.raw, [])
                else:
                    context.writer.transcript.begun = True
                    await upstream_reply.pass_on(first, self._delivery.offer)
        finally:
            self.usage, self.length = reply.usage, reply.length
            self.answered = self.committed and reply.over and not reply.fault
        if isinstance(reply.fault, MalformedError):
            raise reply.fault
        if self.answered:
            response.release()
        return reply.fault

    def _require_tokens(self, reply: Reply) -> None:
        """Only its reply tells whether a model reports tokens, and a budget has no free answer."""
        endpoint, target = self._context.endpoint, self._target
        is_estimable = reply.may_count or (endpoint.extra and endpoint.extra.tokens == "always")
        is_priced = reply.usage or is_estimable or target.has_request_price
        if self._has_budget and not is_priced:
            message = (
                f"This request is under a budget, and target '{target.name}' reported no tokens "
                f"for /{endpoint.path}. An operator must set its `price: {{request: USD}}`."
            )
            raise final_error(endpoint.api, "price_unknown", message)

    async def _rejected(self, flaw: FailureKind) -> Failure | None:
        """A finished answer with a flaw is passed on if no other target could do better."""
        self._watchdog.excused = True
        # An empty continuation would make a text that broke look whole.
        must_go_on = self._delivery.committed and flaw is not FailureKind.FILTERED
        if must_go_on or await self._has_fallback(flaw):
            return recovery.flawed(self._target.name, flaw)
        return None

    async def _commit(self, response: Response) -> None:
        self._watchdog.excused = True
        if waiting := keep_step(self._context):
            await waiting
        self._raise_if_cancelled()
        self.committed = True
        await self._delivery.commit(self._target, headers.for_client(response.headers))
