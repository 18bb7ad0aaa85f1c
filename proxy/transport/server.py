"""Clients' connections, and how long one may go without a request."""

import asyncio
from typing import Any

from aiohttp import web

HANDLER_ARGS: dict[str, Any] = {
    "auto_decompress": False,  # Else a bad body gets aiohttp's error, not the caller's format.
    "keepalive_timeout": 3630,  # Longer than a load balancer's, which should close first.
}
# The wait for a head is counted in steps, so that a pause of this process uses up only one.
_STEP_SECONDS = 10.0
_STEPS = 3
_IDLE_SECONDS = 1.0
_CATCH_UP_SECONDS = 0.1


class Connection(web.RequestHandler):
    """Closes if a request's head takes too long. aiohttp would allow it the keep-alive time."""

    __slots__ = ("_countdown", "_ever_paused")

    def __init__(self, server: web.Server) -> None:
        options: dict[str, Any] = {**HANDLER_ARGS, "access_log": None}
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        self._countdown: asyncio.TimerHandle | None = None
        self._ever_paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._count_down(_STEPS)

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self._stop_counting()

    def data_received(self, data: bytes) -> None:
        requests = self._request_count
        super().data_received(data)
        if self._request_count != requests:
            self._stop_counting()
        elif data and self._waiter and not (self._countdown or self._waiter.done()):
            self._count_down(_STEPS)  # It was idle, so this is the start of another head.

    def eof_received(self) -> None:
        """The loop closes it now, but would wait for ever for the client to read what is left."""
        if (wire := self.transport) and wire.get_write_buffer_size():
            self._stop_counting()
            self._countdown = self._loop.call_later(_STEP_SECONDS, wire.abort)

    async def shutdown(self, timeout: float | None = None) -> None:  # noqa: ASYNC109
        """A client that is behind in its reading does not hold up the exit."""
        wire = self.transport
        is_behind = wire and wire.get_write_buffer_size()
        await super().shutdown(_CATCH_UP_SECONDS if is_behind else timeout)
        if wire and wire.get_write_buffer_size():
            wire.abort()

    def pause_reading(self) -> None:
        self._ever_paused = True
        super().pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        # aiohttp calls this after every read, and would run its parser again for nothing. After a
        # pause it is needed even when reading goes on, as the parser may stop once more.
        if self._ever_paused:
            super().resume_reading(resume_parser)

    @property
    def idle_for(self) -> float:
        """The time since its last answer, or 0 if it has had none or a request has begun."""
        if self._countdown or not self._waiter or self._waiter.done():
            return 0.0
        return self._loop.time() - (self._next_keepalive_close_time - self._keepalive_timeout)

    def _count_down(self, steps: int) -> None:
        if steps:
            self._countdown = self._loop.call_later(_STEP_SECONDS, self._count_down, steps - 1)
        else:
            self.force_close()

    def _stop_counting(self) -> None:
        if self._countdown:
            self._countdown.cancel()
            self._countdown = None


class Reaper:
    """Closes the idlest connections while there are more than `most`."""

    def __init__(self, server: web.Server, most: int) -> None:
        self._server = server
        self._most = most
        self._reap()

    def close(self) -> None:
        self._timer.cancel()

    def _reap(self) -> None:
        self._timer: asyncio.Handle = asyncio.get_running_loop().call_later(
            _IDLE_SECONDS, self._reap
        )
        connections = self._server.connections
        if (surplus := len(connections) - self._most) > 0:
            ours = (it for it in connections if isinstance(it, Connection))
            idle = [it for it in ours if it.idle_for > _IDLE_SECONDS]
            for each in sorted(idle, key=lambda it: it.idle_for)[-surplus:]:
                each.force_close()


class DeferredStreamResponse(web.StreamResponse):
    _send_headers_immediately = False  # They go with the first event, which saves a system call.
