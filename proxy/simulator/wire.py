"""JSON and server-sent events, as bytes."""

import json
from decimal import Decimal
from typing import Any

import msgspec

Json = dict[str, Any]

JSON = "application/json"
EVENTS = "text/event-stream"
DONE = b"data: [DONE]\n\n"


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # A lone surrogate can only be written as an escape.
        return json.dumps(value, separators=(",", ":")).encode()


def decode(body: bytes | str) -> Any:
    """The body's value, or None if it is not JSON."""
    try:
        # By way of Decimal, because int() refuses very long digit strings.
        return json.loads(body, parse_int=lambda digits: int(Decimal(digits)))
    except (ValueError, RecursionError):
        return None


def data(value: Json) -> bytes:
    """An event with no name."""
    return b"data: %b\n\n" % encode(value)


def event(value: Json) -> bytes:
    """An event named after its type."""
    return b"event: %b\ndata: %b\n\n" % (value["type"].encode(), encode(value))
