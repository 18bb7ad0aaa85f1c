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


class Connection(web.RequestHandler):
    """Closes if a request's head takes too long. aiohttp would allow it the keep-alive time."""

    __slots__ = ("_countdown",)

    def __init__(self, server: web.Server) -> None:
        options: dict[str, Any] = {**HANDLER_ARGS, "access_log": None}
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        self._countdown: asyncio.TimerHandle | None = None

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

    def _count_down(self, steps: int) -> None:
        if steps:
            self._countdown = self._loop.call_later(_STEP_SECONDS, self._count_down, steps - 1)
        else:
            self.force_close()

    def _stop_counting(self) -> None:
        if self._countdown:
            self._countdown.cancel()
            self._countdown = None
