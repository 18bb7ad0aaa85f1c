"""One HTTP/1.1 connection to a provider, which carries one request at a time."""

import asyncio
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from proxy.core.request import Pieces
from proxy.transport.faults import BrokenConnectionError, DamagedStreamError
from proxy.transport.response import Body, Response

_LONGEST_HEAD = 256 * 1024
_MOST_HEADERS = 128
_LONG_UPLOAD = 64 * 1024
_UNREADABLE = "the reply is not readable HTTP"


@dataclass(slots=True)
class Sending:
    """How long one request may take to connect, and how far it got."""

    connect_timeout: float = math.inf
    sent: bool = False
    """Whether all of it went out or was answered, so that the provider may have worked on it."""
    replied: bool = False


@dataclass(slots=True)
class Exchange:
    sending: Sending
    request_headers: Mapping[str, str]
    head: asyncio.Future[Response]
    body: Body
    response: Response | None = None


class Connection(asyncio.Protocol):
    """The methods named `on_…` are called by the parser."""

    def __init__(
        self,
        transport: asyncio.Transport,
        round_trip: float,
        when_idle: Callable[["Connection"], None],
        when_lost: Callable[["Connection"], None],
    ) -> None:
        self.transport, self.round_trip = transport, round_trip
        self._when_idle, self._when_lost = when_idle, when_lost
        self._loop = asyncio.get_running_loop()
        self._exchange: Exchange | None = None
        self._headers: dict[str, str] = {}
        self._since_body = 0
        """The parser holds a head or a trailer of any length, so the bytes are counted here."""
        self._parser = HttpResponseParser(self)
        # Small servers and old gateways take these liberties.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        transport.set_protocol(self)
        if limit_read_ahead := getattr(transport, "set_read_buffer_limits", None):
            # While reading is paused, uvloop's TLS reads ahead, and drops that if the socket ends.
            limit_read_ahead(high=1, low=0)

    def send(
        self, head: bytes, body: Pieces, headers: Mapping[str, str], sending: Sending
    ) -> Exchange:
        self._upload(head, body)
        sending.sent, self._since_body, loop = True, 0, self._loop
        self._exchange = Exchange(sending, headers, loop.create_future(), Body(self, loop))
        return self._exchange

    def abandon(self) -> None:
        if (exchange := self._exchange) and self._is_uploading():
            exchange.sending.sent = exchange.sending.replied
        self._fail(BrokenConnectionError())

    def data_received(self, data: bytes) -> None:
        self._since_body += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self._fail(DamagedStreamError(_UNREADABLE), error.__context__)
        if self._since_body > _LONGEST_HEAD:
            self._fail(DamagedStreamError(_UNREADABLE))
        elif self._exchange:
            self._exchange.body.hand_over()

    def eof_received(self) -> None:
        self._closed(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed(exc)
        self._when_lost(self)
        del self._parser  # It refers back to this, and neither should wait for the collector.

    def on_message_begin(self) -> None:
        if self._exchange is None:
            raise ValueError("a reply to no request")
        self._headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._exchange and not self._exchange.response:  # Else it is a trailer.
            text = value.rstrip(b" \t").decode("utf-8", "surrogateescape")
            self._headers[name.decode("latin-1").lower()] = text
            if len(self._headers) > _MOST_HEADERS:
                raise ValueError("too many headers")

    def on_headers_complete(self) -> None:
        status, exchange = self._parser.get_status_code(), self._exchange
        if status < 100 or status == 101:
            raise ValueError("not the status of an answer")
        if status >= 200 and exchange:
            response = Response(status, self._headers, exchange.body, exchange.request_headers)
            exchange.response, exchange.sending.replied = response, True
            if not exchange.head.done():
                exchange.head.set_result(response)

    def on_body(self, piece: bytes) -> None:
        self._since_body = 0
        if piece and self._exchange:
            self._exchange.body.add(piece)

    def on_message_complete(self) -> None:
        if (exchange := self._exchange) and exchange.response:  # Else it was an interim reply.
            self._exchange = None
            exchange.body.end()
            if self._parser.should_keep_alive() and not self._is_uploading():
                self._when_idle(self)
            else:
                self.abandon()

    def _upload(self, head: bytes, body: Pieces) -> None:
        """With no pause between writes. After one, a refusal in mid-upload may be lost."""
        if sum(map(len, body)) > _LONG_UPLOAD and self.transport.get_extra_info("sslcontext"):
            # TLS hands a write on whole, and counts only what it has yet to hand on. It keeps the
            # last byte until the socket has taken the rest, so `_is_uploading` can tell.
            *first, last = body
            self.transport.writelines((head, *first, memoryview(last)[:-1]))
            self.transport.write(last[-1:])
        else:
            self.transport.writelines((head, *filter(None, body)))

    def _is_uploading(self) -> bool:
        return not self.transport.is_closing() and self.transport.get_write_buffer_size() > 0

    def _closed(self, cause: Exception | None) -> None:
        exchange = self._exchange
        if exchange and exchange.response and not cause and _ends_at_close(self._headers):
            self._exchange = None
            exchange.body.end()
        self._fail(BrokenConnectionError(*cause.args if isinstance(cause, OSError) else ()), cause)

    def _fail(self, error: OSError, cause: BaseException | None = None) -> None:
        exchange, self._exchange, error.__cause__ = self._exchange, None, cause
        if exchange:
            exchange.body.end(error)
            if not exchange.head.done():
                exchange.head.set_exception(error)
        if not self.transport.is_closing():
            # An orderly close would first finish uploading a request that nobody wants any more.
            self.transport.abort()


def _ends_at_close(headers: Mapping[str, str]) -> bool:
    is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
    return not is_chunked and "content-length" not in headers
