"""Finishing a broken text answer at another target, in the same stream."""

import re
from collections.abc import Sequence
from dataclasses import replace

from proxy.config import Provider, Target
from proxy.config.routes import Continuation
from proxy.core.request import Request
from proxy.core.stream import End, Finish, Frame, PartDelta, PartKind, PartStart
from proxy.core.usage import Usage
from proxy.formats import FORMATS, json
from proxy.formats.base import Json, MalformedError, members
from proxy.formats.history import split_history
from proxy.providers.presets import prefill_of

GO_ON = (
    "Your last message was cut off. Continue it from exactly where it stopped, in the middle of a "
    "word if need be. Do not repeat any of it, and do not mention the interruption."
)
_CHARACTERS_PER_TOKEN = 4
_LEAST_LIMIT = 16
_BEYOND_TEXT = ("tools", "mcp_servers", "audio")
_SHAPE_FIELDS = (
    *("grammar", "json_schema", "structured_outputs"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)

_LOOK_BACK = 2000
# Anything shorter, such as "a", is too often the start of something new.
_LEAST_OVERLAP = 3
_WORD_START = re.compile(r"(?<!\S)\S")
_NEEDS_SPACE = re.compile(r"[,;:!?][A-Za-z]|\.[A-Z]")


def is_plain_text(request: Request) -> bool:
    """Another model's prose could take the place of a tool call, or break a structure."""
    fields, wire = request.fields, FORMATS[request.endpoint.api]
    return bool(
        wire.extender
        and wire.extender.is_plain_text(request)
        and not any(json.field(fields, name) for name in _BEYOND_TEXT)
        and not has_shape(request)
        and has_one_choice(request)
    )


def has_shape(request: Request) -> bool:
    """Whether its client will parse the answer's text."""
    fields, wire = request.fields, FORMATS[request.endpoint.api]
    return (
        wire.has_own_shape(request)
        or any(json.field(fields, name) for name in _SHAPE_FIELDS)
        or members(json.nested_field(fields, wire.output_field)).get("type", "text") != "text"
    )


def has_one_choice(request: Request) -> bool:
    names = FORMATS[request.endpoint.api].choices_fields
    return all(json.nested_field(request.fields, name) in (None, 1) for name in names)


def continuing(sent: Request, said: str, target: Target, provider: Provider) -> Request | None:
    """`sent` is the original request in the target's form. None if the target cannot go on."""
    api, fields = sent.endpoint.api, json.split_object(sent.body)
    wire, endpoint = FORMATS[api], sent.endpoint
    if wire.extender is None:
        return None
    changes: Json = {}
    turns: list[Json]
    if target.continuation is Continuation.PROMPT:
        turns = [{"role": "assistant", "content": said}, {"role": "user", "content": GO_ON}]
    elif target.continuation is Continuation.PREFILL and (how := prefill_of(provider.preset, api)):
        # Anthropic refuses a prefill that ends in white space, or that comes with thinking.
        turns = [{"role": "assistant", "content": said.rstrip(), **how.message}]
        changes |= how.body
        fields.pop("thinking", None)
        endpoint = replace(endpoint, path=how.path or endpoint.path)
    else:
        return None

    name = wire.results.history
    changes[name] = [*split_history(fields, name), *map(wire.extender.message, turns)]

    spent = len(said) // _CHARACTERS_PER_TOKEN
    for limit in wire.output_limits if "thinking" not in fields else ():
        if type(asked := json.nested_field(fields, limit)) is int:
            changes |= json.nested_change(
                fields, limit, max(asked - spent, min(asked, _LEAST_LIMIT))
            )
    fields |= {key: json.raw(value) for key, value in changes.items()}
    return replace(sent, endpoint=endpoint, data=json.join_object(fields), fields=fields)


class Trimmer:
    """Takes out what the client has read. New text waits only while it could still be a repeat."""

    def __init__(self, said: str, *, prompted: bool) -> None:
        self._said = said
        self._gap = said[len(said.rstrip()) :][-_LOOK_BACK:]
        self._prompted = prompted
        self._decided = False
        self._held: list[str] = []
        self._blank: list[str] = []
        """The white space after what is held. It decides nothing until a word follows."""
        self._compared = 0
        whole = said.strip()
        # After a prefill, some servers say it again. A prompted model may start at any word.
        starts = _WORD_START.finditer(whole, max(len(whole) - _LOOK_BACK, 1)) if prompted else ()
        tails = (whole[each.start() :] for each in starts)
        self._repeats = [whole, *(tail for tail in tails if len(tail) >= _LEAST_OVERLAP)]
        """What it might begin with, the longest first."""

    def feed(self, piece: str) -> str:
        """Only what is new is compared, since a repeat may be as long as the whole answer."""
        if self._decided:
            return piece
        if not (words := piece.rstrip()):
            self._blank.append(piece)
            return ""
        new, self._blank = "".join(self._blank) + words, [piece[len(words) :]]
        self._held.append(new)
        start = self._compared
        new = new if start else new.lstrip()
        self._compared = end = start + len(new)
        self._repeats = [it for it in self._repeats if new.startswith(it[start:end])]
        return "" if self._repeats and len(self._repeats[0]) >= end else self.flush()

    def flush(self) -> str:
        held = "".join(self._held + self._blank)
        self._decided, self._held, self._blank = True, [], []
        repeat = next((each for each in self._repeats if self._is_repeated(each, held)), "")
        rest = held.lstrip().removeprefix(repeat) if repeat else held
        if self._gap:
            return self._without_gap(rest)
        # A model that starts a new message leaves out the space that it stopped before.
        if self._prompted and not repeat and _NEEDS_SPACE.match(self._said[-1:] + rest[:1]):
            return f" {rest}"
        return rest

    def _is_repeated(self, words: str, held: str) -> bool:
        new = held.lstrip()
        if self._gap and new[len(words) : len(words) + 1].isalnum():
            return False  # The last word was complete, so a longer one is another word.
        if not self._prompted and self._said.rstrip() == words.split(maxsplit=1)[0]:
            new = held  # After a prefill of "The", " Theory" is the next word and no echo.
        return new.startswith(words)

    def _without_gap(self, rest: str) -> str:
        """The client has the white space before the join. Any more is an indent, and is kept."""
        ends = (self._gap[at:] for at in range(len(self._gap)))
        if again := next(filter(rest.startswith, ends), ""):
            return rest.removeprefix(again)
        return rest if rest.startswith("  ") else rest.removeprefix(" ")


class Splicer:
    """Joins another target's text to what the client has, as if one provider had sent it all.

    It watches the first answer go by. From a later one it takes the text and the ending alone.
    """

    def __init__(self, request: Request) -> None:
        extender = FORMATS[request.endpoint.api].extender
        assert extender
        self._extender = extender(request)
        self._pieces: list[str] = []
        self._in_text = False
        self._only_words = True
        self._trimmer: Trimmer | None = None
        self._earlier = self._usage = Usage()
        self._finish = Finish(""), Frame(b"")

    @property
    def said(self) -> str:
        return "".join(self._pieces)

    @property
    def can_resume(self) -> bool:
        """Reasoning is tied to the model that began it, so it must be over."""
        return self._in_text and self._only_words and bool(self.said.strip())

    def resume(self, *, prompted: bool) -> None:
        """The frames that follow are a continuation's."""
        self._trimmer = Trimmer(self.said, prompted=prompted)
        self._earlier, self._usage = self._earlier + self._usage, Usage()

    def pass_on(self, frames: Sequence[Frame]) -> Sequence[Frame]:
        """Raises MalformedError if a continuation refuses, which would read as more text."""
        if self._trimmer:
            if any(type(it) is PartDelta and it.refusal for frame in frames for it in frame.events):
                raise MalformedError("its model refused to go on")
            return [out for frame in frames for out in self._spliced(frame, self._trimmer)]
        for frame in frames:
            self._watch(frame)
        return frames

    def _watch(self, frame: Frame) -> None:
        self._extender.watch(frame.payload)
        for event in frame.events:
            if isinstance(event, PartDelta | PartStart):
                self._in_text = event.kind is PartKind.TEXT
                if isinstance(event, PartDelta) and event.refusal:
                    self._only_words = False
                elif self._in_text and isinstance(event, PartDelta):
                    self._pieces.append(event.text)
                elif event.kind in (PartKind.TOOL_CALL, PartKind.OTHER):
                    self._only_words = False
            elif isinstance(event, Usage):
                self._usage = event

    def _spliced(self, frame: Frame, trimmer: Trimmer) -> list[Frame]:
        frames: list[Frame] = []
        for event in frame.events:
            match event:
                case PartDelta(kind=PartKind.TEXT):
                    frames += self._add(trimmer.feed(event.text))
                case Usage():
                    self._usage = event
                case Finish():
                    self._finish = event, frame
                case End():  # Not at the finish, since the usage may follow that.
                    finish, last = self._finish
                    frames += self._add(trimmer.flush())
                    frames += self._extender.finish(
                        finish, last.payload, self._earlier + self._usage
                    )
        return frames

    def _add(self, text: str) -> list[Frame]:
        self._pieces.append(text)
        return self._extender.text(text) if text else []
