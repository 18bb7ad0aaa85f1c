"""The encodings that a request's body may come in."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli

from proxy.core.failure import ProxyError, bad_request
from proxy.core.text import shorten

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MOST_FRAMES = 1024


def decompress(encoding: str, data: bytes, limit: int) -> bytes:
    """Stops just past the limit, so that a small body cannot unpack into a huge one."""
    try:
        match encoding:
            case "gzip" | "x-gzip":
                return _frames(lambda: zlib.decompressobj(16 + zlib.MAX_WBITS), data, limit)
            case "deflate":
                # Some clients leave out zlib's header, whose first nibble is 8.
                bits = zlib.MAX_WBITS if data and data[0] & 0x0F == 8 else -zlib.MAX_WBITS
                return _frames(lambda: zlib.decompressobj(bits), data, limit)
            case "zstd":
                return _frames(zstd.ZstdDecompressor, data, limit)
            case "br":
                return _brotli(data, limit)
            case _:
                raise ProxyError(
                    415,
                    "unsupported_encoding",
                    f"Content-Encoding {shorten(encoding, 40)!a} is not supported; "
                    "use gzip, deflate, br or zstd.",
                )
    except (zlib.error, zstd.ZstdError, brotli.error, EOFError) as error:
        raise bad_request(f"The request body is not valid {encoding}: {error}.") from None


def _frames(new_decompressor: Callable[[], Any], data: bytes, limit: int) -> bytes:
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
