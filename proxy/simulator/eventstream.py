"""AWS's binary event stream, as bytes."""

import struct
from zlib import crc32

from proxy.simulator.wire import Json, encode

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_TEXT = 7  # The type of a header's value.


def event(name: str, payload: Json) -> bytes:
    return _frame("event", name, payload)


def exception(name: str, payload: Json) -> bytes:
    return _frame("exception", name, payload)


def corrupted(frame: bytes) -> bytes:
    """The same frame, with a wrong checksum."""
    return frame[:-1] + bytes([frame[-1] ^ 0xFF])


def _frame(kind: str, name: str, payload: Json) -> bytes:
    headers = (
        _header(f":{kind}-type", name)
        + _header(":content-type", "application/json")
        + _header(":message-type", kind)
    )
    body = headers + encode(payload)
    return _summed(_summed(struct.pack(">II", len(body) + 16, len(headers))) + body)


def _header(name: str, value: str) -> bytes:
    return (
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _TEXT, len(value)) + value.encode()
    )


def _summed(content: bytes) -> bytes:
    return content + struct.pack(">I", crc32(content))
