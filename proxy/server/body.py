"""Reading a request's body, within the limits."""

import asyncio
import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from proxy.model.failure import ProxyError, bad_request
from proxy.model.text import shorten
from proxy.relay.budget import Lease
from proxy.relay.writer import ClientGoneError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_LONGEST_PAUSE = 60.0
_MOST_FRAMES = 1024


async def read_body(http: web.Request, limit: int, lease: Lease) -> bytes:
    """The decompressed body. `limit` applies after decompression."""
    chunks: list[bytes] = []
    while not http.content.at_eof():
        chunks.append(await _next_chunk(http))
        size = lease.size + len(chunks[-1])
        if max(size, http.content_length or 0) > limit:
            raise _too_large(limit)
        lease.resize(size)
    body = b"".join(chunks)

    for encoding in reversed(http.headers.get("content-encoding", "").lower().split(",")):
        if (name := encoding.strip()) not in ("", "identity"):
            body = await asyncio.to_thread(_decompress, name, body, limit)
            lease.resize(len(body))
    return body


async def _next_chunk(http: web.Request) -> bytes:
    try:
        if chunk := http.content.read_nowait():
            return chunk
        async with asyncio.timeout(_LONGEST_PAUSE):
            return await http.content.readany()
    except TimeoutError:
        raise ProxyError(408, "body_timeout", "The request body stopped arriving.", True) from None
    except ConnectionError as error:
        raise ClientGoneError from error
    except (web.RequestPayloadError, HttpProcessingError):
        raise bad_request("The request body's transfer encoding is broken.") from None


def _decompress(encoding: str, data: bytes, limit: int) -> bytes:
    try:
        match encoding:
            case "gzip" | "x-gzip":
                body = _frames(lambda: zlib.decompressobj(16 + zlib.MAX_WBITS), data, limit)
            case "deflate":
                # Some clients leave out zlib's header, whose first nibble is 8.
                bits = zlib.MAX_WBITS if data and data[0] & 0x0F == 8 else -zlib.MAX_WBITS
                body = _frames(lambda: zlib.decompressobj(bits), data, limit)
            case "zstd":
                body = _frames(zstd.ZstdDecompressor, data, limit)
            case "br":
                body = _brotli(data, limit)
            case _:
                raise ProxyError(
                    415,
                    "unsupported_encoding",
                    f"Content-Encoding {shorten(encoding, 40)!a} is not supported; "
                    "use gzip, deflate, br or zstd.",
                )
    except (zlib.error, zstd.ZstdError, brotli.error, EOFError) as error:
        raise bad_request(f"The request body is not valid {encoding}: {error}.") from None
    if len(body) > limit:
        raise _too_large(limit)
    return body


def _frames(new_decompressor: Callable[[], Any], data: bytes, limit: int) -> bytes:
    """Stops just past the limit, so that a small body cannot unpack into a huge one."""
    body = bytearray()
    for _ in range(_MOST_FRAMES):
        decompressor = new_decompressor()
        body += decompressor.decompress(data, limit + 1 - len(body))
        if len(body) <= limit and not decompressor.eof:
            raise EOFError("it ends early")
        if len(body) > limit or not (data := decompressor.unused_data):
            return bytes(body)
    raise EOFError("it has too many frames")


def _brotli(data: bytes, limit: int) -> bytes:
    decompressor = brotli.Decompressor()
    body: bytes = decompressor.process(data, output_buffer_limit=limit + 1)
    if len(body) <= limit and not decompressor.is_finished():
        raise EOFError("it ends early")
    return body


def _too_large(limit: int) -> ProxyError:
    message = f"The request body is larger than limits.body ({limit} bytes)."
    return ProxyError(413, "request_too_large", message)
