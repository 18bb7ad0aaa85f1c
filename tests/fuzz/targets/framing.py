"""SSE: any chunking gives the same events, no byte is lost, and the data is the standard's."""

import re

from proxy.formats import sse
from tests.fuzz.inputs import chopped

SOURCES = ["formats/sse.py"]


def seeds():
    for end in (b"\n", b"\r", b"\r\n"):
        yield b"event: e\ndata: a\ndata:b\n\n: note\n\n\ndata\n\ndata: cut".replace(b"\n", end)


def check(data):
    events, rest = _framed([data])
    assert _framed(chopped(data)) == (events, rest)
    assert b"".join(events) + rest == data

    if b"error" not in data:  # A field that the standard does not have.
        data += b"."  # A CR at the very end waits for the next byte.
        parsed = map(sse.parse, _framed([data])[0])
        assert [each for each in parsed if each[1] is not None] == [*_line_by_line(data)]


def _framed(chunks):
    framer = sse.Framer()
    events = [event for chunk in chunks for event in framer.feed(chunk)]
    pending, rest = framer.pending, framer.flush()
    assert pending == len(rest)
    return events, rest


def _line_by_line(data):
    name, lines = b"", []
    for line in re.split(rb"\r\n|\n|\r", data)[:-1]:
        field, value = re.fullmatch(rb"([^:]*):? ?(.*)", line).groups()
        if field == b"data":
            lines.append(value)
        elif field == b"event":
            name = value
        elif not line:
            if lines:
                yield name, b"\n".join(lines)
            name, lines = b"", []
