"""Reading a compressed reply, a bounded piece at a time."""

import asyncio
import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import brotli

from proxy.transport.faults import DamagedStreamError
from proxy.transport.response import Read

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ENCODINGS = ("gzip", "deflate", "br", "zstd")
_LONGEST_PIECE = 256 * 1024
_DAMAGED = "the reply cannot be decompressed"


class _Frames:
    """gzip, deflate or zstd, in which one frame may follow another."""

    def __init__(self, new_frame: Callable[[], Any]) -> None:
        self._new_frame, self._frame = new_frame, new_frame()
        self.may_have_more = self.is_finished = False

    def decompress(self, data: bytes) -> bytes:
        if self._frame.eof:
            data, self._frame = self._frame.unused_data + data, self._new_frame()
        frame = self._frame
        unread = getattr(frame, "unconsumed_tail", b"")  # zstd keeps its own.
        piece: bytes = frame.decompress(unread + data, _LONGEST_PIECE)
        self.is_finished = frame.eof
        self.may_have_more = bool(frame.unused_data if frame.eof else piece)
        return piece


class _Brotli:
    def __init__(self) -> None:
        self._stream = brotli.Decompressor()
        self.may_have_more = self.is_finished = False

    def decompress(self, data: bytes) -> bytes:
        piece: bytes = self._stream.process(data, output_buffer_limit=_LONGEST_PIECE)
        self.is_finished = self._stream.is_finished()
        self.may_have_more = bool(piece) and not self.is_finished
        return piece


def decompressed(read: Read, encoding: str) -> Read:
    decompressor: _Frames | _Brotli | None = None

    async def pieces() -> bytes:
        nonlocal decompressor
        while True:
            if decompressor and decompressor.may_have_more:
                await asyncio.sleep(0)  # A few bytes may stand for gigabytes.
                data = b""
            elif not (data := await read()):
                if decompressor and not decompressor.is_finished:
                    raise DamagedStreamError(_DAMAGED)
                return b""
            decompressor = decompressor or _decompressor(encoding, data)
            try:
                if piece := decompressor.decompress(data):
                    return piece
            except (zlib.error, zstd.ZstdError, brotli.error) as error:
                raise DamagedStreamError(_DAMAGED) from error

    return pieces


def _decompressor(encoding: str, start: bytes) -> _Frames | _Brotli:
    if encoding == "br":
        return _Brotli()
    if encoding == "zstd":
        return _Frames(zstd.ZstdDecompressor)
    if encoding == "gzip":
        return _Frames(partial(zlib.decompressobj, 16 + zlib.MAX_WBITS))
    has_header = start[0] & 0xF == 8  # Some servers leave it out.
    return _Frames(partial(zlib.decompressobj, zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS))
