"""Where one reply is made of an answer whose calls were denied, and of those that follow it."""

from collections.abc import Sequence

from proxy.core.stream import Frame, StreamEvent
from proxy.formats import json
from proxy.formats.calls import Denials
from proxy.formats.follow_up import Joiner
from proxy.formats.replies import read_whole
from proxy.relay.context import RequestContext
from proxy.relay.memory import MemoryReservation
from proxy.relay.offload import offload
from proxy.relay.outlet import Rest, send
from proxy.translation.continuation import has_shape


class Seam:
    """Stands after the gate. An answer with a denial keeps its ending here, in case it is the last.

    A denial's words would break a structured answer, so they then wait with the ending.
    """

    def __init__(self, context: RequestContext, joiner: Joiner) -> None:
        self._next, self._endpoint, self._joiner = context.outlet, context.endpoint, joiner
        self._has_shape = has_shape(context.request)
        self._memory = MemoryReservation(context.services.memory)
        self._denials: Denials = {}
        self._ending: list[Frame] = []
        self._whole: tuple[int, bytes, Sequence[StreamEvent]] | None = None
        self._is_later = False
        self.has_resumed = False
        """Whether the answer that is expected has taken the place of the last one's ending."""

    def expect(self, denials: Denials) -> None:
        """For the next answer. Its gate adds to `denials` as it goes."""
        self._is_later, self.has_resumed = bool(self._denials), False
        self._denials = denials

    def withholds(self, frames: Sequence[Frame]) -> bool:
        return False

    def offer(self, frames: Sequence[Frame]) -> Rest | None:
        joiner = self._joiner
        if self._is_later:
            if not self.has_resumed:
                self.has_resumed, self._ending = True, []
                joiner.resume()
            frames = [out for frame in frames for out in joiner.joined(frame)]
        if self._denials:
            frames = self._without_ending(frames)
        for frame in frames:
            joiner.watch(frame.payload)
        return self._next.offer(frames)

    async def answer(self, status: int, body: bytes, events: Sequence[StreamEvent]) -> None:
        if self._whole and not self._has_shape:
            earlier = self._whole[1]
            body, events = await offload(len(earlier) + len(body), self._joined, earlier, body)
        self._whole = status, body, events
        self._memory.hold(len(body))

    async def end(self) -> None:
        self._memory.resize(0)
        if self._whole:
            await self._next.answer(*self._whole)
        elif self._ending:
            await send(self._next.offer, self._ending)

    def close(self) -> None:
        self._memory.resize(0)

    def _without_ending(self, frames: Sequence[Frame]) -> list[Frame]:
        content: list[Frame] = []
        for frame in frames:
            now, later = ([], [frame]) if self._has_shape else self._joiner.split(frame)
            content += now
            self._ending += later
            self._memory.hold(self._memory.size + sum(len(each.raw) for each in later))
        return content

    def _joined(self, earlier: bytes, later: bytes) -> tuple[bytes, Sequence[StreamEvent]]:
        body = json.dumps(self._joiner.whole(json.loads(earlier), json.loads(later)))
        return body, read_whole(self._endpoint, body)
