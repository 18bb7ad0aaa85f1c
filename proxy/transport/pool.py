"""The HTTP client, for providers and webhooks.

aiohttp opens each connection: names, proxies and TLS. Its session is not used, since that alone
would cost a small request more than all else here.
"""

import asyncio
import re
import time
from collections.abc import Mapping

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from proxy.core.request import Pieces
from proxy.deadlines import Deadline, is_being_cancelled, running_time
from proxy.transport.connection import Connection, Sending
from proxy.transport.decompress import ENCODINGS, decompressed
from proxy.transport.egress import Egress
from proxy.transport.faults import BrokenConnectionError, TransportError
from proxy.transport.response import Response

_IDLE_SECONDS = 15.0
_LEAST_ROUND_TRIP = 0.2
_LONGEST_ROUND_TRIP = 0.5
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class HttpClient:
    """It keeps no cookies, follows no redirects, and has no limit on its connections.

    It times only the connecting. Only the caller can tell content from a ping.
    """

    def __init__(self) -> None:
        self._connector = aiohttp.TCPConnector()
        self._pools: dict[tuple[Egress, str, str], _Pool] = {}

    async def send(
        self,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | Pieces | None,
        egress: Egress,
        sending: Sending,
    ) -> Response:
        """A POST, or a GET if there is no body. Like `Response.read`, it fails with OSError.

        The headers' names must be in lower case.
        """
        if not (pool := self._pools.get(origin := (egress, url.scheme, url.raw_authority))):
            pool = self._pools[origin] = _Pool(self._connector, url, egress)
        pieces = (body,) if isinstance(body, bytes) else body or ()
        if connection := pool.take():
            # A provider may close an idle connection just as it is picked up. That is no outage.
            stale_until = running_time() + connection.round_trip
            try:
                return await pool.ask(connection, url, headers, pieces, sending)
            except BrokenConnectionError:
                if running_time() > stale_until or is_being_cancelled():
                    raise
                sending.sent = False
        connection, early = await pool.open(sending.connect_timeout)
        return await pool.ask(connection, url, headers, pieces, sending, early)

    async def close(self) -> None:
        for pool in self._pools.values():
            pool.close()
        await self._connector.close()
        await asyncio.sleep(0)  # The sockets close on the loop's next turn.


class _Pool:
    """The connections to one origin by one way out."""

    def __init__(self, connector: aiohttp.TCPConnector, url: URL, egress: Egress) -> None:
        self._connector = connector
        self._loop = asyncio.get_running_loop()
        self._template = aiohttp.ClientRequest(
            "GET", url, proxy=egress.proxy, ssl=egress.tls, loop=self._loop
        )
        self._defaults: dict[str, str] = {}
        self._prefix = str(url.origin()) if egress.proxy and url.scheme == "http" else ""
        self._open: set[Connection] = set()
        self._idle: dict[Connection, float] = {}
        """When each expires, soonest first."""
        self._timer: asyncio.TimerHandle | None = None

    def take(self) -> Connection | None:
        """The one used last, so that those which a burst left over expire."""
        while self._idle:
            connection, expires = self._idle.popitem()
            if expires > time.monotonic() and not connection.transport.is_closing():
                return connection
            connection.abandon()
        return None

    async def open(self, seconds: float) -> tuple[Connection, bytes]:
        """With what the server has already said: a busy one may refuse before it is asked."""
        if self._connector.closed:
            raise BrokenConnectionError
        never = aiohttp.ClientTimeout()  # Its timers would count a pause of this process.
        try:
            with Deadline(seconds):
                began = running_time()
                opened = await self._connector._create_connection(self._template, [], never)
                # Opening it took at least one.
                round_trip = min(_LEAST_ROUND_TRIP + running_time() - began, _LONGEST_ROUND_TRIP)
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise TransportError from error
        if self._connector.closed or not opened.transport or opened.transport.is_closing():
            opened.abort()
            raise BrokenConnectionError
        # Only now, since it is connecting that adds a plain proxy's password to them.
        self._defaults = {name.lower(): value for name, value in self._template.headers.items()}
        connection = Connection(opened.transport, round_trip, self._keep, self._forget)
        self._open.add(connection)
        return connection, opened._tail

    async def ask(
        self,
        connection: Connection,
        url: URL,
        headers: Mapping[str, str],
        body: Pieces,
        sending: Sending,
        early: bytes = b"",
    ) -> Response:
        fields = {**self._defaults, **headers}
        try:
            head = _head(self._prefix + url.raw_path_qs, fields, body)
            exchange = connection.send(head, body, fields, sending)
        except BaseException:
            connection.abandon()
            raise
        try:
            if early:
                connection.data_received(early)
            response = await exchange.head
        except BaseException:
            exchange.body.abandon()
            raise
        if (encoding := response.headers.get("content-encoding", "").lower()) in ENCODINGS:
            response.read = decompressed(response.read, encoding)
        return response

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        for connection in [*self._open]:
            connection.abandon()

    def _keep(self, connection: Connection) -> None:
        self._idle[connection] = time.monotonic() + _IDLE_SECONDS
        self._timer = self._timer or self._loop.call_later(_IDLE_SECONDS, self._expire)

    def _forget(self, connection: Connection) -> None:
        self._open.discard(connection)
        self._idle.pop(connection, None)

    def _expire(self) -> None:
        now = time.monotonic()
        for connection in [it for it, expires in self._idle.items() if expires <= now]:
            del self._idle[connection]
            connection.abandon()
        self._timer = self._loop.call_later(_IDLE_SECONDS, self._expire) if self._idle else None


def _head(target: str, fields: dict[str, str], body: Pieces) -> bytes:
    if body:
        fields["content-length"] = str(sum(map(len, body)))
    method = "POST" if body else "GET"
    lines = [f"{method} {target} HTTP/1.1", *map(": ".join, fields.items()), "", ""]
    if _CONTROL_CHARACTER.search("".join(lines)):
        raise ValueError("A header holds a control character.")
    return "\r\n".join(lines).encode(errors="ignore")
