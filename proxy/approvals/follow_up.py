"""`after_deny: continue`: the model is told of a denial, and its next answer joins the reply.

failover -> FollowUps -> a gate for each answer -> Seam -> writer
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from proxy.approvals.owed import OwedResults
from proxy.approvals.seam import Seam
from proxy.core.failure import ProxyError
from proxy.core.request import Request
from proxy.core.stream import SMALLEST_FRAME, Frame, PartDelta, StreamEvent
from proxy.core.turn import Outcome
from proxy.deadlines import Deadline
from proxy.formats import FORMATS, json
from proxy.formats.calls import SeenCall
from proxy.formats.follow_up import TurnDraft
from proxy.relay.context import RequestContext
from proxy.relay.failover import ask_again
from proxy.relay.memory import MemoryReservation
from proxy.relay.offload import offload
from proxy.relay.outlet import Outlet, Rest
from proxy.translation.continuation import has_one_choice

if TYPE_CHECKING:
    from proxy.approvals.gate import Gate

MOST_FOLLOW_UPS = 3
# Nothing keeps an unstreamed request alive, and agents give up on one after 300 s.
_LAST_UNSTREAMED, _GIVEN_UP = 295.0, 300.0

NewGate = Callable[[RequestContext, Outlet], "Gate"]


def can_follow_up(request: Request) -> bool:
    """Of several choices, the client has yet to pick the one to go on from."""
    return FORMATS[request.endpoint.api].follow_ups is not None and has_one_choice(request)


class FollowUps:
    """Keeps each answer as the model gave it, in case every one of its calls is denied."""

    def __init__(self, context: RequestContext, owed: OwedResults, new_gate: NewGate) -> None:
        wire = FORMATS[context.endpoint.api].follow_ups
        assert wire
        self._new_gate, self._new_draft = new_gate, wire.draft
        self._owed = owed
        self._limit = context.services.config.limits.body
        self._memory = MemoryReservation(context.services.memory)
        self._seam = Seam(context, wire.joiner())
        self._denied: list[Sequence[SeenCall]] = []
        """The calls of each earlier answer."""
        self._begin(context)

    def withholds(self, frames: Sequence[Frame]) -> bool:
        return self._gate.withholds(frames)

    def offer(self, frames: Sequence[Frame]) -> Rest | None:
        if draft := self._draft_with_room(sum(map(_kept_size, frames))):
            for frame in frames:
                draft.add(frame.payload)
        return self._gate.offer(frames)

    async def answer(self, status: int, body: bytes, events: Sequence[StreamEvent]) -> None:
        if draft := self._draft_with_room(len(body)):
            draft.add(await offload(len(body), json.loads, body))
        await self._gate.answer(status, body, events)

    async def finish(self, context: RequestContext) -> None:
        """Asks again for as long as an answer is left with no call, and then ends the reply."""
        await self._gate.wait_until_empty()
        while request := await self._next_request(context.request):
            self._gate.close()
            self._denied.append([*self._gate.denials])
            self._owed.follow_up()
            self._begin(context)
            if not await self._is_answered(context, request):
                self._gate.close()
                break
        await self._seam.end()

    def close(self) -> None:
        self._gate.close()
        self._seam.close()
        self._memory.resize(0)
        # A turn's record goes by ids, and some providers number their calls afresh each time.
        later = {call.id for call in self._gate.calls}
        for number, calls in reversed([*enumerate(self._denied, start=1)]):
            ids = {call.id for call in calls}
            for call in calls:
                call.id += f"~{number}" if call.id in later else ""
            later |= ids

    def _begin(self, context: RequestContext) -> None:
        self._gate = self._new_gate(context, self._seam)
        self._seam.expect(self._gate.denials)
        is_last = len(self._denied) == MOST_FOLLOW_UPS
        self._draft: TurnDraft | None = None if is_last else self._new_draft()

    def _draft_with_room(self, size: int) -> TurnDraft | None:
        """An answer that is too large to keep still reaches the client, and is the last."""
        if self._draft and not self._reserve(self._memory.size + size):
            self._draft = None
        return self._draft

    async def _next_request(self, answered: Request) -> Request | None:
        if not (self._draft and self._gate.needs_follow_up):
            return None
        size = len(answered.body) + self._memory.size
        request = await offload(size, self._draft.follow_up, answered, self._gate.denials)
        return request if self._reserve(len(request.body)) else None

    async def _is_answered(self, context: RequestContext, request: Request) -> bool:
        try:
            with Deadline(_seconds_left(context)):
                await ask_again(context, request)
        except TimeoutError:
            return False
        except ProxyError as error:
            # Neither half an answer nor a run that a budget has ended may look whole.
            has_broken = self._seam.has_resumed or context.turn.outcome is Outcome.INTERRUPTED
            if has_broken or error.final_error:
                raise
            context.turn.outcome = None
            if error.retryable:  # The agent then asks again, where a clean end would end its run.
                raise
            return False
        await self._gate.wait_until_empty()
        return True

    def _reserve(self, size: int) -> bool:
        fits = size <= self._limit and size - self._memory.size <= self._memory.limit.left
        if fits:
            self._memory.resize(size)
        return fits


def _kept_size(frame: Frame) -> int:
    piece = frame.events[0] if len(frame.events) == 1 else None
    if type(piece) is PartDelta and piece.text:
        return len(piece.text) + SMALLEST_FRAME
    return len(frame.raw)


def _seconds_left(context: RequestContext) -> float:
    """A client that is still there after agents have given up is taken to be patient."""
    waited = context.services.clock() - context.turn.started_at
    return math.inf if context.turn.stream or waited > _GIVEN_UP else _LAST_UNSTREAMED - waited
