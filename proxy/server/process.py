"""Running the app as a process: its sockets and its signals."""

import asyncio
import errno
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial

import structlog
from aiohttp import web

from proxy.config import Address, ConfigError
from proxy.server.active import ActiveRequests
from proxy.server.generations import Generations
from proxy.server.runtime import file_limit
from proxy.transport.server import Connection, Reaper

ACTIVE_REQUESTS = web.AppKey("active_requests", ActiveRequests)
GENERATIONS = web.AppKey("generations", Generations)
ADMIN_URL = web.AppKey("admin_url", str)
"""Set if the admin API has a port of its own."""

Connect = Callable[[], Connection]

_BACKLOG = 2048
_AFTER_THE_DRAIN = 2.0
"""Seconds for other handlers to end, such as the admin API's."""

log = structlog.get_logger()


class ListenError(Exception):
    """The message is one line, fit for an operator."""


class PortTakenError(ListenError):
    """Something else listens there."""


def bind(address: Address) -> list[socket.socket]:
    """One socket for each address that the host stands for, all on the same port."""
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        for family, host in dict.fromkeys((each[0], str(each[4][0])) for each in found):
            port = sockets[0].getsockname()[1] if sockets else address.port
            # `localhost` also stands for ::1 on machines that have no IPv6.
            if family == socket.AF_INET or len(found) == 1 or socket.has_dualstack_ipv6():
                sockets.append(socket.create_server((host, port), family=family, backlog=_BACKLOG))
    except OSError as error:
        for each in sockets:
            each.close()
        known = error.errno is not None and error.errno > 0
        reason = os.strerror(error.errno or 0).lower() if known else "no such host"
        kind = PortTakenError if error.errno == errno.EADDRINUSE and address.port else ListenError
        raise kind(f"Cannot listen on {address}: {reason}. Choose another address.") from None
    return sockets


def url_of(address: Address, sockets: list[socket.socket]) -> str:
    return f"http://{Address(address.host, sockets[0].getsockname()[1])}"


@asynccontextmanager
async def serving(app: web.Application) -> AsyncIterator[Connect]:
    """Runs the app for as long as the block does, and yields what takes its connections."""
    runner = web.AppRunner(app, shutdown_timeout=_AFTER_THE_DRAIN)
    try:
        await runner.setup()
        assert runner.server
        # Any of them may come to need a second descriptor, and the provider's may outlast it.
        with closing(Reaper(runner.server, most=file_limit() // 3)):
            yield partial(Connection, runner.server)
    finally:
        await runner.cleanup()


@asynccontextmanager
async def listening(app: web.Application, address: Address) -> AsyncIterator[str]:
    """Serves the app for as long as the block runs, and yields its URL."""
    async with AsyncExitStack() as stack:
        # The port comes first: a second copy started by mistake should hear of that, not of a lock.
        sockets = [stack.enter_context(each) for each in bind(address)]
        connect, loop = await stack.enter_async_context(serving(app)), asyncio.get_running_loop()
        for each in sockets:
            stack.callback((await loop.create_server(connect, sock=each, backlog=_BACKLOG)).close)
        yield url_of(address, sockets)


def catch_signals() -> asyncio.Queue[int]:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        with suppress(NotImplementedError, AttributeError):  # Windows.
            number = getattr(signal, name)
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    return signals


async def until_drained(app: web.Application, signals: asyncio.Queue[int]) -> None:
    """Waits for SIGTERM or SIGINT, then drains. A second one cuts the drain short."""
    active_requests, generations = app[ACTIVE_REQUESTS], app[GENERATIONS]
    number = await _until_told_to_end(generations, signals)
    timeouts = generations.current.config.timeouts
    delay = timeouts.drain_delay if number == signal.SIGTERM else 0
    drain = asyncio.create_task(_drain(active_requests, delay, timeouts.drain))
    impatience = asyncio.create_task(_until_told_to_end(generations, signals))
    await asyncio.wait([drain, impatience], return_when=asyncio.FIRST_COMPLETED)
    drain.cancel()
    impatience.cancel()
    await active_requests.drain(0)


async def _until_told_to_end(generations: Generations, signals: asyncio.Queue[int]) -> int:
    while (number := await signals.get()) not in (signal.SIGTERM, signal.SIGINT):
        with suppress(ConfigError):  # It has been logged.
            await generations.reload()
    return number


async def _drain(active_requests: ActiveRequests, delay: float, seconds: float) -> None:
    active_requests.ready = False
    log.info("draining", requests=len(active_requests))
    await asyncio.sleep(delay)
    # The port stays open, so that a late request gets an error that its client retries.
    await active_requests.drain(seconds)
