"""AWS's binary event stream, as the server-sent events that the rest of the proxy reads."""

import base64
import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from botocore.eventstream import EventStreamBuffer, ParserError

from proxy.formats import json, sse
from proxy.formats.base import MalformedError, members, string

_SLICE = 64 * 1024
"""botocore copies all that it holds at each frame."""
_NAME = re.compile(r"\w+", re.ASCII)
_METRICS = "amazon-bedrock-invocationMetrics"


class EventStream:
    def __init__(self) -> None:
        self._buffer = EventStreamBuffer()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Raises MalformedError, after the events that came before the damage."""
        try:
            for at in range(0, len(chunk), _SLICE):
                self._buffer.add_data(chunk[at : at + _SLICE])
                for message in self._buffer:
                    yield _event(message.headers, message.payload)
        except (ParserError, struct.error, KeyError, TypeError, ValueError):
            raise MalformedError("a frame of its event stream is damaged") from None


def _event(headers: Mapping[str, Any], payload: bytes) -> bytes:
    kind = headers.get(":message-type")
    if kind == "error":
        return _error(headers.get(":error-code"), {"message": headers.get(":error-message")})
    body = members(json.loads(payload)) if payload else {}
    if kind == "exception":
        return _error(headers.get(":exception-type"), body)
    if (name := string(headers.get(":event-type"))) != "chunk":
        return sse.unnamed({name: body})
    inner = base64.b64decode(body["bytes"], validate=True)
    event = members(json.loads(inner))
    if not _NAME.fullmatch(name := string(event.get("type"))):
        return b""
    if event.pop(_METRICS, None) or b"\n" in inner or b"\r" in inner:
        return sse.named(event)
    return b"event: %b\ndata: %b\n\n" % (name.encode(), inner)


def _error(name: object, body: Mapping[str, Any]) -> bytes:
    message = body.get("originalMessage") or body.get("message") or body.get("Message") or name
    error = {"type": name, "message": message, "status": body.get("originalStatusCode")}
    return sse.named({"type": "error", "error": error})
