"""Server-sent events: cutting a byte stream into them, reading one, and writing one."""

import re
from codecs import BOM_UTF8
from typing import Any

from proxy.formats import json

CONTENT_TYPE = "text/event-stream; charset=utf-8"
COMMENT = b": keep-alive\n"
"""No blank line follows it: some clients parse JSON at every blank line, data or not."""

# A CR at the very end may be half of a CRLF, so it waits for the next byte.
_BLANK_LINE = re.compile(rb"(?>\r\n|\n|\r)(?>\r\n|\n|\r(?!\Z))")
_CR, _LF = b"\r\n"  # A number is found in bytes far sooner than bytes are.


class Framer:
    """Cuts bytes into events, each with its closing blank line, and alters none of them."""

    __slots__ = ("_buffer", "_has_cr", "pending")

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._has_cr = False
        self.pending = 0
        """The size of the event that is still arriving."""

    def feed(self, chunk: bytes) -> list[bytes]:
        buffer = self._buffer
        self._has_cr = self._has_cr or _CR in chunk
        if not (buffer or self._has_cr):
            if chunk.find(b"\n\n") == len(chunk) - 2 >= 0:
                return [chunk]
            *whole, rest = chunk.split(b"\n\n")
            buffer += rest
            self.pending = len(rest)
            return [event + b"\n\n" for event in whole]

        # Only new bytes are searched, so a huge event costs no more than its size.
        position = max(len(buffer) - 3, 0)
        buffer += chunk
        events, start = [], 0
        while (position := self._end_of_event(position)) > 0:
            events.append(bytes(buffer[start:position]))
            start = position
        del buffer[:start]
        self.pending = len(buffer)
        return events

    def flush(self) -> bytes:
        """Whatever follows the last whole event."""
        rest = bytes(self._buffer)
        self._buffer.clear()
        self.pending = 0
        return rest

    def _end_of_event(self, position: int) -> int:
        if self._has_cr:
            match = _BLANK_LINE.search(self._buffer, position)
            return match.end() if match else 0
        found = self._buffer.find(b"\n\n", position)
        return found + 2 if found >= 0 else 0


def closed(event: bytes) -> bytes:
    """For a stream's last event, which may lack its blank line."""
    return event if event.endswith((b"\r\r", b"\n\r")) else event.rstrip(b"\r\n") + b"\n\n"


def without_bom(event: bytes) -> bytes:
    """For a stream's first event, which the SDKs lose if a byte order mark leads it."""
    return event.removeprefix(BOM_UTF8)


def parse(event: bytes) -> tuple[bytes, bytes | None]:
    """An event's name and data. A comment has no data."""
    head, _, rest = event.partition(b"data: ")
    if rest.find(_LF) == len(rest) - 2 >= 0 and rest[-1] == _LF and _CR not in event:
        if not head:
            return b"", rest[:-2]
        if head.startswith(b"event: ") and head.find(_LF) == len(head) - 1:
            return head[7:-1], rest[:-2]
    name, data = b"", []
    for line in event.splitlines():
        key, _, value = line.partition(b":")
        if key == b"data":
            data.append(value.removeprefix(b" "))
        elif key == b"event":
            name = value.removeprefix(b" ")
        elif key == b"error":  # No field of the standard, but llama.cpp has sent errors so.
            return key, value.removeprefix(b" ")
    return name, b"\n".join(data) if data else None


def unnamed(payload: dict[str, Any]) -> bytes:
    return b"data: %b\n\n" % json.dumps(payload)


def named(payload: dict[str, Any]) -> bytes:
    """An event named after its `type`. Anthropic's SDKs skip an event with no name."""
    name = str(payload.get("type")).encode("unicode_escape")
    return b"event: %b\n%b" % (name, unnamed(payload))
