"""Stands before the writer, and keeps each call back until it has been reviewed.

Frames pass straight through until one touches a call that matters. From there they queue, in
order, and a task of their own lets them out as verdicts come. So the provider is read to its end
however long a person takes.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial

from proxy.approvals.follow_up import FollowUps, can_follow_up
from proxy.approvals.owed import OwedResults
from proxy.approvals.reviewer import CallReviewer
from proxy.approvals.rules import denial
from proxy.core.approval import Approval, Decider
from proxy.core.stream import (
    SMALLEST_FRAME,
    End,
    Frame,
    PartDelta,
    PartEnd,
    PartKind,
    PartStart,
    StreamEvent,
    is_content,
)
from proxy.formats import FORMATS, json
from proxy.formats.base import MalformedError
from proxy.formats.calls import SeenCall
from proxy.formats.replies import read_whole
from proxy.relay.context import RequestContext
from proxy.relay.memory import MemoryReservation
from proxy.relay.offload import offload
from proxy.relay.outlet import Outlet, Rest


@dataclass(slots=True)
class _Hold:
    ready: asyncio.Event
    """Set once the call is complete, or is known not to matter."""
    verdict: asyncio.Task[Approval | None]
    version: int | None = None
    """The version of the call that is being reviewed."""


async def open_gate(context: RequestContext, reviewer: CallReviewer) -> None:
    """Supplies the results of calls that were denied earlier, and puts a gate before the writer."""
    owed = OwedResults(context.services.store, context.request, context.caller.client)
    if owed.continues:
        context.request = await owed.supplied()
    if not context.endpoint.generates:
        return
    gate: Gate | FollowUps
    approvals = context.services.config.approvals
    if approvals and approvals.after_deny == "continue" and can_follow_up(context.request):
        gate = FollowUps(context, owed, partial(Gate, reviewer, owed, goes_on=True))
    else:
        gate = Gate(reviewer, owed, context, context.outlet, goes_on=False)
    context.outlet = gate
    context.cleanups.append(gate.close)


def wait_for_gate(context: RequestContext) -> Awaitable[None] | None:
    if isinstance(context.outlet, FollowUps):
        return context.outlet.finish(context)
    return context.outlet.wait_until_empty() if isinstance(context.outlet, Gate) else None


class Gate:
    def __init__(
        self,
        reviewer: CallReviewer,
        owed: OwedResults,
        context: RequestContext,
        outlet: Outlet,
        *,
        goes_on: bool,
    ) -> None:
        self._http = context.http
        self._variables = copy_context()
        """The request's, such as its trace. A read callback has those of its connection."""
        self._reviewer = reviewer
        self._endpoint, self._turn, self._writer = context.endpoint, context.turn, context.writer
        self._next = outlet
        self._goes_on = goes_on
        """Whether the model is to carry on after a denial."""
        self._editor = FORMATS[context.endpoint.api].calls()
        self._limit = context.services.config.limits.body
        self._owed = owed
        self._memory = MemoryReservation(context.services.memory)
        self._sizes: dict[SeenCall, int] = {}
        self._remembered = 0
        self._passed: set[SeenCall] = set()
        self._holds: dict[SeenCall, _Hold] = {}
        self._incomplete: set[SeenCall] = set()
        self.denials: dict[SeenCall, str] = {}
        self._call_ids: dict[int, str] = {}
        self._queue: deque[tuple[Frame, Sequence[SeenCall]]] = deque()
        self._sender: asyncio.Task[None] | None = None

    @property
    def calls(self) -> set[SeenCall]:
        return self._passed.union(self._holds)

    @property
    def needs_follow_up(self) -> bool:
        """An agent goes on by itself, unless it is left with no call to run."""
        return self._goes_on and bool(self.denials) and self.calls == self.denials.keys()

    def withholds(self, frames: Sequence[Frame]) -> bool:
        """Whether the first content among an answer's first frames would be kept back."""
        editor = FORMATS[self._endpoint.api].calls()
        for frame in frames:
            if any(map(self._reviewer.cares_about, editor.scan(frame.payload))):
                return True
            if any(map(is_content, frame.events)):
                return False
        return False

    def offer(self, frames: Sequence[Frame]) -> Rest | None:
        if self._sender and self._sender.done():
            return self.wait_until_empty  # It has failed, and this raises its error.
        free: list[Frame] = []
        for frame in frames:
            calls = self._editor.scan(frame.payload)
            if frame.events and type(frame.events[-1]) is End:
                self._owed.answered(frame, calls)
            if calls or self._incomplete:
                self._count_size(frame, calls)
                self._follow(frame, calls)
            if self._sender or self._queue or (calls and any(it in self._holds for it in calls)):
                self._enqueue(frame, calls)
            elif self.denials:
                free += self._edited(frame, calls)
            else:
                free.append(frame)
        rest = self._release(free) if free else None
        return partial(self._start_sender, rest) if self._queue and not self._sender else rest

    async def answer(self, status: int, body: bytes, events: Sequence[StreamEvent]) -> None:
        frame, calls = await offload(len(body), self._scanned, body)
        self._follow(frame, calls)
        self._owed.answered(frame, calls)
        self._memory.hold(len(body))
        await self._await_verdicts(calls)
        self._memory.resize(0)
        self._owed.delivered(self.denials)
        if self.denials:
            body, events = await offload(len(body), self._rewritten, frame, calls)
        await self._next.answer(status, body, events)

    async def wait_until_empty(self) -> None:
        if self._sender:
            await self._sender

    def close(self) -> None:
        """Whatever is still held never leaves, and its approval is withdrawn."""
        for task in (self._sender, *(hold.verdict for hold in self._holds.values())):
            if task and not task.cancel() and not task.cancelled():
                task.exception()  # The request has ended, so a late failure no longer matters.
        self._memory.resize(0)
        self._owed.abandoned(self.denials)

    def _release(self, frames: Sequence[Frame]) -> Rest | None:
        if not self._queue:
            self._owed.delivered(self.denials)
        return self._next.offer(frames)

    def _scanned(self, body: bytes) -> tuple[Frame, Sequence[SeenCall]]:
        frame = Frame(body, [End()], json.loads(body))
        return frame, self._editor.scan(frame.payload)

    def _rewritten(
        self, frame: Frame, calls: Sequence[SeenCall]
    ) -> tuple[bytes, Sequence[StreamEvent]]:
        body = json.dumps(self._editor.rewrite(frame, calls, self.denials)[-1].payload)
        return body, read_whole(self._endpoint, body)

    def _count_size(self, frame: Frame, calls: Sequence[SeenCall]) -> None:
        """Calls are remembered until the answer ends, even those that pass."""
        if any(call not in self._sizes for call in calls):
            self._remembered += len(frame.raw)
        for call in calls:
            size = SMALLEST_FRAME + call.size + len(call.name)
            self._remembered += size - self._sizes.get(call, 0)
            self._sizes[call] = size
        if self._remembered > self._limit:
            raise MalformedError(f"its tool calls are over limits.body ({self._limit})")

    def _follow(self, frame: Frame, calls: Sequence[SeenCall]) -> None:
        for event in frame.events:
            if isinstance(event, PartStart) and event.kind is PartKind.TOOL_CALL:
                self._call_ids[event.index] = event.call_id
        for call in calls:
            self._consider(call)
        ended = any(isinstance(event, End) for event in frame.events)
        for call in list(self._incomplete):
            if not (self._matters(call) or call.contradicted):
                self._passed.add(call)
            elif call.complete or ended:
                self._holds[call].version = call.version
            else:
                continue
            self._incomplete.remove(call)
            self._holds[call].ready.set()

    def _consider(self, call: SeenCall) -> None:
        if call in self._passed:
            changed = self._reviewer.cares_about(call)
        elif hold := self._holds.get(call):
            changed = hold.version not in (None, call.version)
        else:
            changed = False
            if self._matters(call):
                self._hold(call)
            else:
                self._passed.add(call)
        if changed:
            raise MalformedError("a tool call was changed after it had been judged")

    def _matters(self, call: SeenCall) -> bool:
        return self._reviewer.cares_about(call) or self._reviewer.may_yet_care_about(call)

    def _hold(self, call: SeenCall) -> None:
        ready = asyncio.Event()

        async def verdict() -> Approval | None:
            await ready.wait()
            if call in self._passed:
                return None
            return await self._reviewer.verdict(call, self._turn, self._http)

        self._holds[call] = _Hold(ready, asyncio.create_task(verdict(), context=self._variables))
        self._incomplete.add(call)
        self._writer.transcript.held.append(call)

    def _enqueue(self, frame: Frame, calls: Sequence[SeenCall]) -> None:
        if (size := self._memory.size + _size(frame)) > self._limit:
            raise MalformedError(f"what is held for approval is over limits.body ({self._limit})")
        self._memory.resize(size)
        self._queue.append((frame, calls))

    async def _start_sender(self, earlier: Rest | None) -> None:
        """Only once the frames before the queue have gone, so that nothing overtakes them."""
        if earlier:
            await earlier()
        self._sender = asyncio.create_task(self._let_out())

    async def _let_out(self) -> None:
        self._writer.insist_on_events = True
        while self._queue:
            await self._await_verdicts(self._queue[0][1])
            frames: list[Frame] = []
            while self._queue and not self._undecided(self._queue[0][1]):
                frame, calls = self._queue.popleft()
                await self._await_verdicts(calls)  # They are all in, so this only collects them.
                self._memory.resize(self._memory.size - _size(frame))
                frames += self._edited(frame, calls) if self.denials else [frame]
            if rest := self._release(frames):
                await rest()
        self._writer.insist_on_events = False
        self._sender = None

    def _undecided(self, calls: Sequence[SeenCall]) -> bool:
        return any(call in self._holds and not self._holds[call].verdict.done() for call in calls)

    async def _await_verdicts(self, calls: Sequence[SeenCall]) -> None:
        for call in calls:
            if call in self._holds and (denied := await self._holds[call].verdict):
                self._goes_on = self._goes_on and denied.decided_by != Decider.WITHDRAWN
                self.denials[call] = denial(denied, goes_on=self._goes_on)

    def _edited(self, frame: Frame, calls: Sequence[SeenCall]) -> list[Frame]:
        denied = {call.id for call in self.denials}
        events = [
            event
            for event in frame.events
            if not isinstance(event, PartStart | PartDelta | PartEnd)
            or self._call_ids.get(event.index) not in denied
        ]
        return self._editor.rewrite(Frame(frame.raw, events, frame.payload), calls, self.denials)


def _size(frame: Frame) -> int:
    """However short an event is, it takes room to hold."""
    return max(len(frame.raw), SMALLEST_FRAME)
