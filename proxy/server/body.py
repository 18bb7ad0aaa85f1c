"""Reading a request's body, within the limits."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import SEEK_END, BytesIO

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from proxy.core.failure import ProxyError, bad_request
from proxy.deadlines import Deadline
from proxy.relay.memory import MemoryReservation
from proxy.relay.writer import ClientGoneError
from proxy.server.compression import decompress

_LONGEST_PAUSE = 60.0
_SHORT = 64 * 1024
_MOMENT = 0.1
# One at a time, since a body counts toward limits.buffered only once it is unpacked.
_UNPACKER = ThreadPoolExecutor(1, "unpack")


async def is_at_hand(http: web.Request) -> bool:
    """Whether the body costs next to nothing to read. A short one often lags its head a little."""
    if "content-encoding" in http.headers:
        return False
    if not http.content.is_eof() and 0 < (http.content_length or 0) <= _SHORT:
        with suppress(TimeoutError, ConnectionError), Deadline(_MOMENT):
            await http.content.wait_eof()
    return http.content.is_eof()


async def read_body(http: web.Request, limit: int, memory: MemoryReservation) -> bytes:
    """The decompressed body. `limit` applies after decompression."""
    # It grows in place, and copies nothing if the first chunk is all. A list of chunks, joined,
    # takes twice the memory.
    received = BytesIO(await _next_chunk(http))
    while True:
        size = received.seek(0, SEEK_END)
        if size > limit or (http.content_length or 0) > limit:
            raise _too_large(limit)
        memory.resize(size)
        if http.content.at_eof():
            break
        received.write(await _next_chunk(http))
    body = received.getvalue()

    if (encodings := http.headers.get("content-encoding")) is None:
        return body
    for encoding in reversed(encodings.lower().split(",")):
        if (name := encoding.strip()) not in ("", "identity"):
            loop = asyncio.get_running_loop()
            body = await loop.run_in_executor(_UNPACKER, decompress, name, body, limit)
            if len(body) > limit:
                raise _too_large(limit)
            memory.resize(len(body))
    return body


async def _next_chunk(http: web.Request) -> bytes:
    try:
        if chunk := http.content.read_nowait():
            return chunk
        with Deadline(_LONGEST_PAUSE):
            return await http.content.readany()
    except TimeoutError:
        raise ProxyError(408, "body_timeout", "The request body stopped arriving.", True) from None
    except ConnectionError as error:
        raise ClientGoneError from error
    except (web.RequestPayloadError, HttpProcessingError):
        raise bad_request("The request body's transfer encoding is broken.") from None


def _too_large(limit: int) -> ProxyError:
    message = f"The request body is larger than limits.body ({limit} bytes)."
    return ProxyError(413, "request_too_large", message)
