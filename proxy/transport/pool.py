"""Connections to providers."""

import asyncio
import math
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http_exceptions import HttpProcessingError

from proxy.deadlines import Deadline, running_time

_UNBOUNDED = aiohttp.ClientTimeout()
_LEAST_ROUND_TRIP = 0.2
_LONGEST_ROUND_TRIP = 0.5


@dataclass(slots=True)
class Dispatch:
    """How far a request got."""

    sent: bool = False
    """Whether all of it went out on a connection, so that the provider may have worked on it."""
    patience: float = math.inf
    """How long opening a connection may take."""
    stale_until: float = -math.inf
    """A reused connection that dies before this was closed before the request could reach it."""


_dispatch: ContextVar[Dispatch] = ContextVar("dispatch")


class Pool:
    """Shared by all providers. It keeps no cookies, follows no redirects and has no size limit."""

    def __init__(self) -> None:
        self._pooled = _session(_Connector(limit=0))
        self._single_use = _session(_Connector(limit=0, force_close=True))

    async def send(self, method: str, url: Any, **options: Any) -> aiohttp.ClientResponse:
        dispatch = _dispatch.get(None) or track()
        dispatch.stale_until = -math.inf
        try:
            return await self._pooled.request(method, url, allow_redirects=False, **options)
        except aiohttp.ClientConnectionError:
            # A provider may close an idle connection just as it is picked up. That is no outage.
            if running_time() > dispatch.stale_until or is_being_cancelled():
                raise
        dispatch.sent = False
        return await self._single_use.request(method, url, allow_redirects=False, **options)

    async def close(self) -> None:
        await self._pooled.close()
        await self._single_use.close()


def track() -> Dispatch:
    """Tells what becomes of the request that this task sends next."""
    _dispatch.set(dispatch := Dispatch())
    return dispatch


def is_being_cancelled() -> bool:
    """Whether this task was asked to stop, even if a library turned that into an error."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def next_bytes(response: aiohttp.ClientResponse) -> bytes:
    """More of the body, or nothing at its end. What arrived before a break is never lost."""
    try:
        return await response.content.readany()
    except (aiohttp.ClientError, HttpProcessingError):
        # aiohttp reports the break ahead of the bytes that it still holds.
        if held := response.content._read_nowait(-1):
            return held
        raise


class _Protocol(ResponseHandler):
    used = False
    round_trip = 0.0
    _ever_paused = False

    def set_exception(self, exc: BaseException, *args: Any, **kwargs: Any) -> None:
        # aiohttp does not tell a body's reader of broken framing, which leaves it waiting.
        if isinstance(exc, HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(exc)
        super().set_exception(exc, *args, **kwargs)

    def pause_reading(self) -> None:
        self._ever_paused = True
        super().pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        # aiohttp calls this after every read, and would run its parser again for nothing. After a
        # pause it is needed even when reading goes on, as the parser may stop once more.
        if self._ever_paused:
            super().resume_reading(resume_parser)


class _Connector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        protocol: type[ResponseHandler] = _Protocol
        self._factory = partial(protocol, loop=asyncio.get_running_loop())

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        dispatch = _dispatch.get()
        # aiohttp's own timer would count a pause of this process against the provider.
        dispatch.patience, kwargs["timeout"] = kwargs["timeout"].connect or math.inf, _UNBOUNDED
        connection = await super().connect(*args, **kwargs)
        if isinstance(protocol := connection.protocol, _Protocol) and protocol.transport:
            dispatch.sent = True
            if protocol.used:
                dispatch.stale_until = running_time() + protocol.round_trip
            protocol.used = True
            connection.add_callback(partial(_drop_unsent, protocol.transport, dispatch))
        return connection

    async def _create_connection(self, *args: Any, **kwargs: Any) -> ResponseHandler:
        with Deadline(_dispatch.get().patience):
            began = running_time()
            protocol = await super()._create_connection(*args, **kwargs)
            if isinstance(protocol, _Protocol):
                # Opening it took at least one.
                took = running_time() - began
                protocol.round_trip = min(_LEAST_ROUND_TRIP + took, _LONGEST_ROUND_TRIP)
        return protocol


def _drop_unsent(transport: asyncio.Transport, dispatch: Dispatch) -> None:
    """An orderly close would first finish uploading a request that nobody wants any more."""
    if not transport.is_closing() and transport.get_write_buffer_size():
        dispatch.sent = False
        transport.abort()


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
