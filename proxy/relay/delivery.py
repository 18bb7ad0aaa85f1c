"""One request's answer on its way to the client, whichever targets it comes from."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

from proxy.config import Target
from proxy.config.routes import Continuation
from proxy.core.failure import Failure
from proxy.core.session import Rescue
from proxy.core.stream import Frame, StreamEvent
from proxy.core.text import printable, shorten
from proxy.core.turn import Routing
from proxy.relay.context import RequestContext
from proxy.relay.offload import offload
from proxy.relay.outlet import Offer, Rest
from proxy.routing import recovery
from proxy.routing.recovery import FailedAttempt
from proxy.telemetry.events import SessionRescued
from proxy.translation import continuation
from proxy.translation.continuation import Splicer
from proxy.translation.upstream_request import UpstreamRequest

_LONGEST_NAME = 100
_MOST_NAMES = 50


class Delivery:
    def __init__(self, context: RequestContext) -> None:
        self._context = context
        self._variants, self._plan = context.variants, context.plan
        self.committed = False
        """Whether the client has content. Any attempt from then on is a continuation."""
        self._first_failed = context.plan.after_break
        """Whether the first choice had its chance and did not answer."""
        self._broke = False
        """Whether an answer that the client has begun to get broke by its target's fault."""
        self._rescued = context.turn.routing is Routing.RESCUED
        self._is_follow_up = context.turn.target is not None
        self.attempts = len(context.turn.attempts)
        """How many have begun."""
        self.unstreamed: tuple[int, bytes, Sequence[StreamEvent]] | None = None
        self._splicer = Splicer(context.request) if context.continues else None
        self.offer: Offer = context.outlet.offer
        if self._splicer:
            self.offer = partial(_offer_spliced, self._splicer, self.offer)

    @property
    def has_answer(self) -> bool:
        """Whether a target has committed to this request, or to one that it follows up."""
        return self.committed or self._is_follow_up

    @property
    def can_continue(self) -> bool:
        return self._splicer is not None and self._splicer.can_resume

    def planned(self, target: Target) -> UpstreamRequest | None:
        """The first choice's request, which the plan has made already."""
        is_ready = target is self._plan.first_choice and not self.committed
        return self._variants.variant(target) if is_ready else None

    async def variant(self, target: Target) -> UpstreamRequest | None:
        """What the target is to be sent, or None if it cannot be used."""
        size = len(self._context.request.body)
        if not self.committed:
            takes = await offload(size, self._variants.takes, target)
            return self._variants.variant(target) if takes else None
        if self._splicer is None or target.continuation is Continuation.NONE:
            return None
        said = self._splicer.said
        return await offload(size + len(said), self._continuation, target, said)

    async def amended(self, target: Target, failure: Failure) -> UpstreamRequest | None:
        """Another form of a request that the target has refused, if there is one."""
        size = len(self._context.request.body)
        refused = not recovery.is_targets_fault(failure)
        if refused and await offload(size, self._variants.amend, target, failure):
            return await self.variant(target)
        return None

    def note_failure(self, target: Target, failed: FailedAttempt) -> None:
        is_targets_fault = recovery.is_targets_fault(failed.failure)
        self._broke |= failed.committed and is_targets_fault
        if target is self._plan.first_choice:
            self._first_failed = is_targets_fault

    def note_slow(self, target: Target) -> None:
        self._first_failed = self._first_failed or target is self._plan.first_choice

    def note_dropped(self, target: Target) -> None:
        turn = self._context.turn
        if (names := self._variants.variant(target).dropped) or turn.dropped:
            # Some of the names are the client's own, so they may be of any length and number.
            found = {shorten(printable(name), _LONGEST_NAME) for name in names}
            earlier = turn.dropped if self.has_answer else ()
            turn.dropped = sorted(found.union(earlier))[:_MOST_NAMES]

    async def commit(self, target: Target, headers: Mapping[str, str]) -> None:
        """Awaited just before a target's first content goes to the client."""
        context = self._context
        turn, writer = context.turn, context.writer
        turn.target, turn.routing = target.name, self._routing(target)
        if self.committed and self._splicer:
            self._splicer.resume(prompted=target.continuation is Continuation.PROMPT)
        elif context.request.stream and not self._is_follow_up:
            turn.time_to_first_token = round(time.perf_counter() - context.arrived, 4)
        self.note_dropped(target)
        self.committed = True
        writer.headers |= {
            **headers,
            "x-backstay-target": target.name,
            "x-backstay-model": target.model or context.request.model,
            "x-backstay-attempts": str(self.attempts),
            "x-backstay-routing": str(turn.routing),
        }
        if turn.dropped and (dropped := self._variants.dropped(target)):
            writer.headers["x-backstay-dropped"] = dropped
        if turn.routing is Routing.RESCUED and not self._rescued:
            self._rescued = True
            await self._count_rescue(target)

    def keep(self, status: int, body: bytes, events: Sequence[StreamEvent]) -> None:
        """An unstreamed answer goes out once its target is let go, since it may have to wait."""
        self.unstreamed = status, body, events

    def _continuation(self, target: Target, said: str) -> UpstreamRequest | None:
        if not self._variants.takes(target):
            return None
        variant = self._variants.variant(target)
        provider = self._context.services.config.providers[target.provider]
        request = continuation.continuing(variant.request, said, target, provider)
        return variant.with_request(request) if request else None

    def _routing(self, target: Target) -> Routing:
        if target is self._plan.first_choice:
            return self._plan.routing
        is_rescue = self._broke or (self._first_failed and self._context.request.endpoint.generates)
        return Routing.RESCUED if is_rescue else Routing.DIVERTED

    async def _count_rescue(self, rescuer: Target) -> None:
        context, first = self._context, self._plan.first_choice.name
        session, route = context.session, context.route.name
        context.services.bus.emit(SessionRescued(context.turn.session, route, first, rescuer.name))
        if session and session.sticky:
            pinned_to = first if self._plan.routing is Routing.PINNED else None
            rescue = Rescue(rescuer.name, rescuer is self._plan.home, pinned_to, rescuer.may_pin)
            count = await context.services.store.record_rescue(session.id, route, rescue)
            context.writer.headers["x-backstay-rescues"] = str(count)


def _offer_spliced(splicer: Splicer, offer: Offer, frames: Sequence[Frame]) -> Rest | None:
    return offer(splicer.pass_on(frames))
