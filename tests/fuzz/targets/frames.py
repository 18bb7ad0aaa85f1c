"""AWS's event stream: any chunking gives the same events, and none comes of a damaged frame.

No mutation keeps a checksum right, so most inputs are lines of JSON that are then put in frames.
"""

import base64
import json
import struct
from contextlib import suppress
from zlib import crc32

from proxy.clouds.event_stream import EventStream
from proxy.formats import sse
from proxy.formats.base import MalformedError
from tests.fuzz import samples
from tests.fuzz.apis import CONVERSE
from tests.fuzz.inputs import choose, chopped, seed
from tests.support.formats import MESSAGES, payloads

SOURCES = ["clouds/event_stream.py"]
_VARIANTS = ("lines", "bytes", "one frame's headers")


def seeds():
    claude, converse = (payloads(next(samples.streams(it)).decode()) for it in (MESSAGES, CONVERSE))
    for frames in (
        [{":event-type": "chunk", "inner": each} for each in claude],
        [{":event-type": name, "body": body} for each in converse for name, body in each.items()],
        [{":message-type": "exception", ":exception-type": "throttling", "body": {"message": "x"}}],
        [{":message-type": "error", ":error-code": "InternalFailure", ":error-message": "x"}],
    ):
        lines = "\n\n".join(map(json.dumps, frames)).encode()
        yield seed(_VARIANTS, "lines", lines)
        yield seed(_VARIANTS, "bytes", b"".join(_frames(lines)))
        yield seed(_VARIANTS, "one frame's headers", _headers(frames[0]))


def check(data):
    variant, data = choose(data, _VARIANTS)
    if variant != "bytes":
        data = b"".join(_frames(data)) if variant == "lines" else _frame(data, b"{}")
    events, damaged = _read([data])
    assert _read(chopped(data)) == (events, damaged), "chunking changed it"

    sound = _sound_frames(data)
    assert len(events) <= sound, "a damaged frame was read"
    for event in filter(None, events):
        assert [*sse.Framer().feed(event)] == [event], "a frame is not one event"
        assert isinstance(json.loads(sse.parse(event)[1]), dict)
    assert damaged or len(events) == sound, "a frame was lost"


def _read(chunks):
    stream, events = EventStream(), []
    try:
        for chunk in chunks:
            events.extend(stream.feed(chunk))
    except MalformedError:
        return events, True
    return events, False


def _sound_frames(data):
    """How many come before the first that is cut off, or has a wrong checksum."""
    count = 0
    while 16 <= (size := int.from_bytes(data[:4])) <= len(data):
        if _summed(_summed(data[:8]) + data[12 : size - 4]) != data[:size]:
            break
        count, data = count + 1, data[size:]
    return count


def _frames(lines):
    for line in lines.split(b"\n\n"):
        with suppress(ValueError, AttributeError, RecursionError, struct.error):
            fields = json.loads(line)
            inner = base64.b64encode(json.dumps(fields.get("inner")).encode()).decode()
            body = fields.get("body", {"bytes": inner})
            yield _frame(_headers(fields), json.dumps(body).encode())


def _headers(fields):
    named = ((name.encode(), str(it).encode()) for name, it in fields.items() if name[:1] == ":")
    return b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(it)) + it for name, it in named
    )


def _frame(headers, payload):
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    return _summed(_summed(prelude) + headers + payload)


def _summed(content):
    return content + struct.pack(">I", crc32(content))
