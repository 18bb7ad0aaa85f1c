"""A strict reader of the clients' formats, written apart from the proxy's and the simulator's."""

import json
import re
from collections.abc import Iterator

from bench.soak.check.formats.chat import Chat
from bench.soak.check.formats.gemini import Gemini
from bench.soak.check.formats.messages import Messages
from bench.soak.check.formats.reading import Reading, UnreadableError, require
from bench.soak.check.formats.responses import Responses
from bench.soak.records import Record

_READERS: dict[str, type[Chat | Messages | Responses | Gemini]] = {
    "chat": Chat,
    "responses": Responses,
    "messages": Messages,
    "gemini": Gemini,
}
_EVENT = re.compile(rb"(?:event: ([^\n]+)\n)?data: ([^\n]+)")
_COMMENTS = re.compile(rb"^:[^\n]*\n", re.MULTILINE)


def read(record: Record) -> Reading:
    """As far as the reply goes, or up to the first thing that is wrong with it."""
    reading = Reading()
    try:
        _read(record, reading)
    except UnreadableError as error:
        reading.unreadable = str(error)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        reading.unreadable = f"it has the wrong shape: {error!r}"
    return reading


def _read(record: Record, reading: Reading) -> None:
    if not record.chunks:
        return
    reader = _READERS[record.request.api](reading)
    streamed = record.request.stream and record.status == 200
    wanted = "text/event-stream" if streamed else "application/json"
    require(record.headers["content-type"].startswith(wanted), f"it is not {wanted}")
    if streamed:
        events = _gemini_events if record.request.api == "gemini" else _events
        for reading.now, name, data in events(record):
            require(not reading.over, "an event follows the last")
            reader.event(name, None if data == b"[DONE]" else json.loads(data.decode()))
        return
    reading.now, reading.over = record.chunks[0][0], True
    body = json.loads(b"".join(chunk for _, chunk in record.chunks).decode())
    if record.status == 200:
        reader.whole(body)
    else:
        reading.error = body["error"]["message"]


def _events(record: Record) -> Iterator[tuple[float, str | None, bytes]]:
    rest = b""
    for at, chunk in record.chunks:
        *blocks, rest = _COMMENTS.sub(b"", rest + chunk).split(b"\n\n")
        for block in blocks:
            if not (found := _EVENT.fullmatch(block)):
                raise UnreadableError(f"this is not an event: {block[:200]!r}")
            yield at, found[1].decode() if found[1] else None, found[2]
    require(not rest or record.end != "complete", "it ends in the middle of an event")


def _gemini_events(record: Record) -> Iterator[tuple[float, str | None, bytes]]:
    """By lines, as Google's SDK reads them: it takes no comment, and an error is bare JSON."""
    rest = b""
    for at, chunk in record.chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(None, map(bytes.strip, lines)):
            yield at, None if line.startswith(b"data: ") else "error", line.removeprefix(b"data: ")
    require(not rest or record.end != "complete", "it ends in the middle of an event")
