"""Reading a provider's reply at an extra endpoint: first what is held back, then the rest."""

from io import BytesIO

from proxy.core.stream import End, Finish, Frame
from proxy.deadlines import Watchdog
from proxy.formats.extra_replies import Reply
from proxy.relay.memory import MemoryReservation
from proxy.relay.offload import offload
from proxy.relay.outlet import Offer, send
from proxy.relay.upstream_stream import too_large
from proxy.transport.response import Response

_THE_END = Frame(b"", [Finish("stop"), End()])


class UpstreamReply:
    def __init__(
        self,
        response: Response,
        reply: Reply,
        watchdog: Watchdog,
        memory: MemoryReservation,
        *,
        idle: float,
        limit: int,
    ) -> None:
        self._response = response
        self._reply = reply
        self._watchdog = watchdog
        self._memory = memory
        self._idle = idle
        self._limit = limit

    async def hold_back(self, *, whole: bool) -> Frame:
        """All that has come once there is content or, if `whole`, at the end."""
        reply, held, frames = self._reply, BytesIO(), list[Frame]()
        while not reply.over and (whole or not reply.length):
            frames = await self._read()
            held.writelines(frame.raw for frame in frames)
            if (size := held.tell() + reply.pending) > self._limit:
                raise too_large(self._limit)
            self._memory.resize(size)
        return Frame(held.getvalue(), [event for frame in frames for event in frame.events])

    async def pass_on(self, first: Frame, offer: Offer) -> None:
        reply, frames = self._reply, [first]
        while not reply.over:
            await send(offer, frames)
            self._memory.resize(reply.pending)
            frames = await self._read()
        await send(offer, frames if reply.fault else [*frames, _THE_END])

    async def _read(self) -> list[Frame]:
        reply, watchdog, before = self._reply, self._watchdog, self._reply.length
        watchdog.excused = False
        chunk = await self._response.read()
        watchdog.excused = True
        frames = await offload(reply.work_for(chunk), reply.feed, chunk)
        if reply.length > before:
            watchdog.allow("idle", self._idle)
        return frames
