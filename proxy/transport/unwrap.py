"""Replies that come in a cloud's envelope, read as their format's own vendor would send them."""

from proxy.formats.base import MalformedError
from proxy.transport.faults import DamagedStreamError
from proxy.transport.response import Read

EVENT_STREAM = "application/vnd.amazon.eventstream"
_LONGEST_RENAMED = 64 * 1024


def from_event_stream(read: Read) -> Read:
    from proxy.clouds.event_stream import EventStream

    stream = EventStream()
    damage: MalformedError | None = None

    async def events() -> bytes:
        nonlocal damage
        found = bytearray()
        while not (found or damage) and (chunk := await read()):
            try:
                for event in stream.feed(chunk):
                    found += event
            except MalformedError as error:
                damage = error
        if damage and not found:
            raise DamagedStreamError(str(damage))
        return bytes(found)

    return events


def with_key_renamed(read: Read, old: bytes, new: bytes) -> Read:
    async def renamed() -> bytes:
        body = b""
        while len(body) < _LONGEST_RENAMED and (chunk := await read()):
            body += chunk
        return body.replace(old, new)

    return renamed
