"""Running the app as a process: its sockets, its limits and its signals."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import structlog
from aiohttp import web

from proxy.config import Address, Config
from proxy.server.flights import Flights

T = TypeVar("T")

FLIGHTS = web.AppKey("flights", Flights)

_BACKLOG = 2048
_MOST_FILES = 1 << 20

log = structlog.get_logger()


class ListenError(Exception):
    """The message is one line, fit for an operator."""


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run on uvloop where it is installed, with as many open files as the system allows."""
    _raise_file_limit()
    try:
        import uvloop
    except ImportError:
        return asyncio.run(main)
    return uvloop.run(main)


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
        raise ListenError(
            f"Cannot listen on {address}: {reason}. Choose another address with --listen."
        ) from None
    return sockets


async def serve(
    app: web.Application,
    config: Config,
    sockets: list[socket.socket],
    on_ready: Callable[[], None],
) -> None:
    """Serve until SIGTERM or SIGINT, then drain. A second signal cuts the drain short."""
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)

    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        for each in sockets:
            await web.SockSite(runner, each, backlog=_BACKLOG).start()
        on_ready()
        delay = config.timeouts.drain_delay if await signals.get() == signal.SIGTERM else 0
        drain = asyncio.create_task(_drain(app[FLIGHTS], delay, config.timeouts.drain))
        impatience = asyncio.create_task(signals.get())
        await asyncio.wait([drain, impatience], return_when=asyncio.FIRST_COMPLETED)
        drain.cancel()
        impatience.cancel()
        await app[FLIGHTS].drain(0)
    finally:
        await runner.cleanup()


async def _drain(flights: Flights, delay: float, seconds: float) -> None:
    flights.ready = False
    log.info("draining", requests=len(flights))
    await asyncio.sleep(delay)
    # The port stays open, so that a late request gets an error that its client retries.
    await flights.drain(seconds)


def _raise_file_limit() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else hard
    while soft != resource.RLIM_INFINITY and wanted > soft:
        with suppress(ValueError, OSError):  # macOS refuses more than a limit of its own.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
        wanted //= 2
