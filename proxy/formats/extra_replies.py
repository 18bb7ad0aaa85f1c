"""Reading the reply of an extra endpoint as it passes: whether it is whole, and what it used."""

import math

from msgspec.structs import replace

from proxy.core.failure import ProviderError
from proxy.core.request import Extra, Request
from proxy.core.stream import Frame, PartDelta, PartKind
from proxy.core.usage import Usage
from proxy.formats import FORMATS, errors, json, sse, usage
from proxy.formats.base import (
    MOST_PARTS,
    Json,
    MalformedError,
    count,
    members,
    not_json,
    objects,
    string,
)
from proxy.formats.frames import frame_of

_MEDIA_BYTES_PER_CHARACTER = 300
"""For an estimate of the tokens in sound or an image, where none are reported."""
_LAST_EVENTS = (".done", ".completed")
_FAILED = ("abort", "error")


class Reply:
    """Bytes that mean nothing here, such as sound. Only the transport can tell their end."""

    flows = True
    """Whether it is worth sending before it is whole."""
    may_count = False
    """Whether a count of tokens may still come after its first content."""

    def __init__(self, content_type: str) -> None:
        self.content_type = content_type
        self.usage: Usage | None = None
        self.length = 0
        """How many characters of answer have arrived, or what media amount to."""
        self.pending = 0
        """How many bytes it keeps."""
        self.over = False
        self.fault: ProviderError | MalformedError | None = None

    def feed(self, chunk: bytes) -> list[Frame]:
        """What may go to the client. An empty chunk means that no more will come."""
        try:
            return self._read(chunk) if chunk else self._end()
        except MalformedError as fault:
            self.fault = fault
            return []
        finally:
            self.over = self.over or not chunk or self.fault is not None

    def work_for(self, chunk: bytes) -> int:
        """How many bytes `feed` may have to parse."""
        return 0 if chunk and not (self.may_count and b"\n" in chunk) else self.pending

    def _read(self, chunk: bytes) -> list[Frame]:
        self.length += math.ceil(len(chunk) / _MEDIA_BYTES_PER_CHARACTER)
        return [Frame(chunk)]

    def _end(self) -> list[Frame]:
        if not self.length:
            raise MalformedError("its answer is empty")
        return []


class _Text(Reply):
    """A transcript, which is empty if nothing was said."""

    flows = False

    def _read(self, chunk: bytes) -> list[Frame]:
        self.length += len(chunk)
        return [Frame(chunk)]

    def _end(self) -> list[Frame]:
        return []


class _Object(Reply):
    flows = False

    def __init__(self, extra: Extra, answer_field: str) -> None:
        super().__init__("application/json")
        self._extra, self._answer_field = extra, answer_field
        self._received = bytearray()

    def _read(self, chunk: bytes) -> list[Frame]:
        self._received += chunk
        self.pending += len(chunk)
        return []

    def _end(self) -> list[Frame]:
        body, self._received, self.pending = bytes(self._received), bytearray(), 0
        try:
            payload = json.loads(body)
        except ValueError as error:
            raise not_json("the reply", error) from None
        self.usage, self.fault = _usage_in(members(payload), self._extra), errors.inside(payload)
        if self.fault:
            return []
        if not isinstance(payload, dict):
            raise MalformedError("the reply is not a JSON object")
        if self._answer_field and self._answer_field not in payload:
            raise MalformedError(f"the reply has no `{self._answer_field}`")
        self.length = len(_text_in(payload) or string(payload.get("text")))
        return [Frame(body)]


class _Events(Reply):
    """Whole once each choice has its finish reason, or a last event has come."""

    may_count = True

    def __init__(self, request: Request, extra: Extra, event_limit: int, trusted: bool) -> None:
        super().__init__(sse.CONTENT_TYPE)
        self._extra, self._event_limit, self._trusted = extra, event_limit, trusted
        self._wire = FORMATS[request.endpoint.api]
        option = self._wire.usage_option if extra.tokens == "always" else None
        self._unasked = option if option and option.ask(request) is not request else None
        self._framer = sse.Framer()
        self._unfinished: set[int] = set()
        self._finished = False
        self._choices_due = count(json.field(request.fields, "n"))

    def _read(self, chunk: bytes) -> list[Frame]:
        events = self._framer.feed(chunk)
        self.pending = self._framer.pending
        if max([self.pending, *map(len, events)]) > self._event_limit:
            raise MalformedError(f"an event is over limits.event ({self._event_limit} bytes)")
        frames: list[Frame] = []
        for raw in events:
            if not (self.over or self.fault):
                frames += self._event(raw)
        return frames

    def _end(self) -> list[Frame]:
        rest = self._framer.flush()
        frames = self._event(sse.closed(rest)) if rest.strip() else []
        if not (self.over or self.fault):
            self._finished &= self._choices_due <= 0  # It may have been cut between two.
            self._conclude(trusted=False)
        return frames

    def _event(self, raw: bytes) -> list[Frame]:
        if (frame := frame_of(sse.without_bom(raw), self._wire)) is None:
            return []
        if frame.events:  # Only an error or the end marker has any.
            if isinstance(last := frame.events[-1], ProviderError):
                self.fault = last
                return []
            self._conclude(trusted=self._trusted and self.length > 0)
            return [Frame(frame.raw)]
        if not (payload := frame.payload):
            return [frame]
        self.usage = _usage_in(payload, self._extra) or self.usage
        if self._unasked and self._unasked.is_report(payload):
            return []
        self._follow(payload)
        text = _text_in(payload)
        media = 0 if "choices" in payload else math.ceil(len(raw) / _MEDIA_BYTES_PER_CHARACTER)
        self.length += len(text) or media
        return [Frame(frame.raw, [PartDelta(0, PartKind.TEXT, text)] if text else [])]

    def _follow(self, payload: Json) -> None:
        if string(payload.get("type")).endswith(_LAST_EVENTS):
            self._choices_due -= 1
            self._finished = True
        for choice in objects(payload.get("choices")):
            index, reason = count(choice.get("index")), choice.get("finish_reason")
            if reason in _FAILED:
                raise MalformedError(f"its answer ended with `{reason}`")
            if reason:
                self._unfinished.discard(index)
                self._choices_due -= 1
                self._finished = True
            elif choice.get("text") or choice.get("delta"):
                self._unfinished.add(index)
        if len(self._unfinished) > MOST_PARTS:
            raise MalformedError(f"the answer has more than {MOST_PARTS} parts")

    def _conclude(self, *, trusted: bool) -> None:
        if not (trusted or (self._finished and not self._unfinished)):
            raise MalformedError("the stream ended before its answer did")
        self.over = True


def reply_to(request: Request, content_type: str, event_limit: int, trusted: bool) -> Reply:
    """`request` is the client's, and `trusted` tells whether an end marker is a finish."""
    extra, kind = request.endpoint.extra, content_type.partition(";")[0].strip().lower()
    assert extra
    if request.stream if extra.only_json else kind == "text/event-stream":
        return _Events(request, extra, event_limit, trusted)
    if extra.only_json or kind == "application/json":
        return _Object(extra, request.endpoint.answer_field)
    if kind == "text/html" or not (content_type.isascii() and content_type.isprintable()):
        raise MalformedError("the reply is a web page, or has no readable content type")
    reader = _Text if kind.startswith("text/") else Reply
    return reader(content_type or "application/octet-stream")


def _text_in(payload: Json) -> str:
    choices = objects(payload.get("choices"))
    texts = (it.get("text") or members(it.get("delta")).get("content") for it in choices)
    return "".join(map(string, texts)) or string(payload.get("delta"))


def _usage_in(payload: Json, extra: Extra) -> Usage | None:
    """Sound and images have rates of their own."""
    reported = members(payload.get("usage"))
    if (used := usage.read(reported, payload, {})) is None:
        return None
    asked = members(reported.get("input_tokens_details") or reported.get("input_token_details"))
    special = {f"input_{kind}": count(asked.get(f"{kind}_tokens")) for kind in ("audio", "image")}
    if extra.makes in ("audio", "image") and not reported.get("output_tokens_details"):
        special[f"output_{extra.makes}"] = used.output
    (line,) = used.bill.lines
    known = {kind: number for kind, number in line.special.items() if number}
    return replace(used.bill, lines=[replace(line, special=special | known)]).usage()
