"""What one server-sent event is in any format: an error, the end, a keep-alive or a payload."""

import re
from contextlib import suppress

from proxy.core.stream import End, Frame
from proxy.formats import errors, json, sse
from proxy.formats.base import Json, MalformedError, after_usage, members, not_json
from proxy.formats.format import Format

_KEEP_ALIVES = (b"ping", b"keepalive", b"keep-alive")
_USUAL = re.compile(rb"(?:data: |event: (?!error|ping|keep).*+\ndata: )(\{.*+)\n\n")
_CR = ord("\r")


def usual_payload(raw: bytes) -> Json | None:
    """A short cut for an event that is one line of JSON, and neither an error nor a keep-alive."""
    if _CR in raw or not (usual := _USUAL.fullmatch(raw)):
        return None
    try:
        payload: Json = json.loads(usual[1])
    except ValueError:
        return None
    return None if errors.inside(payload) else payload


def frame_of(raw: bytes, wire: Format) -> Frame | None:
    """Only an error or an end marker has its events yet. Raises MalformedError."""
    name, data = sse.parse(raw)
    if data is None:
        if raw.lstrip().startswith((b"{", b"[", b"<")):
            with suppress(ValueError):  # Google sends an error so.
                if error := errors.inside(json.loads(raw)):
                    return Frame(raw, [error])
            raise MalformedError("the reply is not an event stream")
        return Frame(raw)
    if len(data) < 16 and data.strip() == b"[DONE]":
        return Frame(wire.end_marker if wire.end_marker.startswith(b"event:") else raw, [End()])
    try:
        payload = json.loads(data)
    except ValueError as fault:
        if not data.strip() or name in _KEEP_ALIVES:
            return None  # It says nothing, and would crash the SDKs.
        if name == b"error":
            return Frame(raw, [errors.from_payload(data.decode(errors="replace"))])
        raise not_json("an event", fault) from None
    if name == b"error" or errors.inside(payload):
        return Frame(
            raw, after_usage(wire.usage_in(members(payload)), errors.from_payload(payload))
        )
    if name in _KEEP_ALIVES:
        # The SDKs go by the data, so one that says it is something else is read as that.
        if members(payload).keys() <= {"type"}:
            return Frame(raw) if "type" in members(payload) else None
        if "type" not in payload:
            return None
    if type(payload) is not dict:
        raise MalformedError("an event has the wrong shape")
    return Frame(raw, [], payload) if payload else None
