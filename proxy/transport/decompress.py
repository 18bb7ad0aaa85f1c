"""Reading a compressed reply, a bounded piece at a time."""

import asyncio

from aiohttp.compression_utils import BrotliDecompressor, ZLibDecompressor, ZSTDDecompressor

from proxy.transport.faults import DamagedStreamError
from proxy.transport.response import Read

ENCODINGS = ("gzip", "deflate", "br", "zstd")
_LONGEST_PIECE = 256 * 1024
_DAMAGED = "the reply cannot be decompressed"

_Decompressor = BrotliDecompressor | ZLibDecompressor | ZSTDDecompressor


def decompressed(read: Read, encoding: str) -> Read:
    decompressor: _Decompressor | None = None

    async def pieces() -> bytes:
        nonlocal decompressor
        while True:
            if decompressor and decompressor.data_available:
                await asyncio.sleep(0)  # A few bytes may stand for gigabytes.
                data = b""
            elif not (data := await read()):
                if encoding == "deflate" and _is_unfinished(decompressor):
                    raise DamagedStreamError(_DAMAGED)
                return b""
            try:
                decompressor = decompressor or _decompressor(encoding, data)
                if piece := decompressor.decompress_sync(data, max_length=_LONGEST_PIECE):
                    return piece
            except Exception as error:  # Each library has errors of its own.
                raise DamagedStreamError(_DAMAGED) from error

    return pieces


def _decompressor(encoding: str, start: bytes) -> _Decompressor:
    if encoding == "br":
        return BrotliDecompressor()
    if encoding == "zstd":
        return ZSTDDecompressor()
    lacks_header = encoding == "deflate" and start[0] & 0xF != 8  # Some servers leave it out.
    return ZLibDecompressor(encoding=encoding, suppress_deflate_header=lacks_header)


def _is_unfinished(decompressor: _Decompressor | None) -> bool:
    return isinstance(decompressor, ZLibDecompressor) and not decompressor.eof
