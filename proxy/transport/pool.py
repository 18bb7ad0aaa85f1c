"""The HTTP client, for providers and webhooks. No response or error of aiohttp's leaves it."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from proxy.deadlines import Deadline, is_being_cancelled, running_time
from proxy.transport.egress import Egress
from proxy.transport.faults import TransportError

EPILOGUE_SECONDS = 3.0
"""Once a reply's outcome is known, the rest of it is not worth a longer wait."""

_AIOHTTP_ERRORS = (aiohttp.ClientError, HttpProcessingError)
_LEAST_ROUND_TRIP = 0.2
_LONGEST_ROUND_TRIP = 0.5


@dataclass(slots=True)
class Sending:
    """How long one request may take to connect, and how far it got."""

    connect_timeout: float = math.inf
    sent: bool = False
    """Whether all of it went out or was answered, so that the provider may have worked on it."""
    replied: bool = False
    stale_until: float = -math.inf
    """A reused connection that dies before this was closed before the request could reach it."""


_sending: ContextVar[Sending] = ContextVar("sending")


Read = Callable[[], Awaitable[bytes]]


class Response:
    """A reply whose head has arrived. Its reader must close it."""

    __slots__ = ("_raw", "_released", "headers", "read", "status")

    def __init__(self, raw: aiohttp.ClientResponse) -> None:
        self._raw, self._released = raw, False
        self.status, self.headers = raw.status, raw.headers
        self.read: Read = partial(_read, raw.content)
        """More of the body, or nothing at its end. What arrived before a break is never lost."""

    @property
    def request_headers(self) -> Mapping[str, str]:
        return self._raw.request_info.headers

    def release(self) -> None:
        """Spares the connection from `close`, to be used again if the body ends in time."""
        if not (content := self._raw.content).is_eof():
            self._released = True
            timer = asyncio.get_running_loop().call_later(EPILOGUE_SECONDS, self._raw.close)
            content.on_eof(timer.cancel)

    def close(self) -> None:
        if not self._released:
            with suppress(Exception):  # Failing to close must not hide how the request ended.
                self._raw.close()


async def _read(content: aiohttp.StreamReader) -> bytes:
    try:
        return await content.readany()
    except _AIOHTTP_ERRORS as error:
        # aiohttp reports the break ahead of the bytes that it still holds.
        if held := content._read_nowait(-1):
            return held
        raise TransportError from error


class HttpClient:
    """It keeps no cookies, follows no redirects, and has no limit on its connections.

    It times only the connecting. Only the caller can tell content from a ping.
    """

    def __init__(self) -> None:
        self._pooled = _session(_Connector(limit=0))
        self._single_use = _session(_Connector(limit=0, force_close=True))

    async def send(
        self,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        egress: Egress,
        sending: Sending,
    ) -> Response:
        """A POST, or a GET if there is no body. Like `Response.read`, it fails with OSError."""
        _sending.set(sending)
        session = self._pooled
        while True:
            try:
                raw = await session.request(
                    "GET" if body is None else "POST",
                    url,
                    data=body,  # In one write. In several, a refusal in mid-upload is lost.
                    headers=headers,
                    proxy=egress.proxy,
                    ssl=egress.tls,
                    allow_redirects=False,
                )
            except _AIOHTTP_ERRORS as error:
                if not _was_stale(error, sending):
                    raise TransportError from error
                session, sending.sent, sending.stale_until = self._single_use, False, -math.inf
            else:
                sending.sent = sending.replied = True
                return Response(raw)

    async def close(self) -> None:
        await self._pooled.close()
        await self._single_use.close()


def _was_stale(error: Exception, sending: Sending) -> bool:
    """A provider may close an idle connection just as it is picked up. That is no outage."""
    broke = isinstance(error, aiohttp.ClientConnectionError)
    return broke and running_time() <= sending.stale_until and not is_being_cancelled()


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
        sending = _sending.get()
        connection = await super().connect(*args, **kwargs)
        if isinstance(protocol := connection.protocol, _Protocol) and protocol.transport:
            sending.sent = True
            if protocol.used:
                sending.stale_until = running_time() + protocol.round_trip
            protocol.used = True
            connection.add_callback(partial(_drop_unsent, protocol.transport, sending))
        return connection

    async def _create_connection(self, *args: Any, **kwargs: Any) -> ResponseHandler:
        with Deadline(_sending.get().connect_timeout):
            began = running_time()
            protocol = await super()._create_connection(*args, **kwargs)
            if isinstance(protocol, _Protocol):
                # Opening it took at least one.
                took = running_time() - began
                protocol.round_trip = min(_LEAST_ROUND_TRIP + took, _LONGEST_ROUND_TRIP)
        return protocol


def _drop_unsent(transport: asyncio.Transport, sending: Sending) -> None:
    """An orderly close would first finish uploading a request that nobody wants any more."""
    if not transport.is_closing() and transport.get_write_buffer_size():
        sending.sent = sending.replied
        transport.abort()


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    never = aiohttp.ClientTimeout()  # Its timers would count a pause of this process.
    jar = aiohttp.DummyCookieJar()
    return aiohttp.ClientSession(connector=connector, cookie_jar=jar, timeout=never)
