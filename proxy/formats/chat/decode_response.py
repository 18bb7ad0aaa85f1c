"""Chat chunks to neutral events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeVar

from proxy.core.failure import ProviderError
from proxy.core.request import Request
from proxy.core.stream import (
    Finish,
    Frame,
    OpaqueState,
    PartDelta,
    PartEnd,
    PartKind,
    PartStart,
    Runnable,
    StreamEvent,
    Untranslatable,
)
from proxy.formats import errors, finishes, json, sse
from proxy.formats.arguments import Nesting, as_text
from proxy.formats.base import Json, MalformedError, after_usage, count, members, objects, string
from proxy.formats.chat.state import REASONING_FIELDS, ReasoningState
from proxy.formats.chat.usage import usage_in
from proxy.formats.conversion.losses import CITATIONS
from proxy.formats.history import text_of

_T = TypeVar("_T")

_MOST_CHOICES = 1024
_FINISH = attrgetter("finish")
_MAY_TELL_OF_FAILURE = frozenset(
    ("error", "stop_reason", "native_finish_reason", "provider_specific_fields")
)
_KINDS = {
    "content": PartKind.TEXT,
    "reasoning": PartKind.REASONING,
    "reasoning_content": PartKind.REASONING,
    "reasoning_details": PartKind.REASONING,
    "audio": PartKind.OTHER,
    "images": PartKind.OTHER,
}
_HOSTED_TOOLS = "executed_tools"  # Groq
_SOURCES = frozenset(("citations", "search_results"))  # Perplexity, beside the choices
_WORDS = ("text", "output_text", "thinking", "refusal")
_PLAIN = frozenset(("role", "content", "refusal", "tool_calls"))
_LABELS = ("type", "index", "format")
"""Fields that a placeholder may fill in, though it says nothing."""
_BESIDE_CHOICES = _SOURCES | {"x_groq"}
_BESIDE_TEXT = frozenset(("error", "native_finish_reason", "usage"))
_TEXT_START, _TEXT_END = PartStart(0, PartKind.TEXT), (PartEnd(0), Finish("stop"))


@dataclass(slots=True)
class _Call:
    part: int
    arguments: Nesting = field(default_factory=Nesting)


@dataclass(slots=True)
class _Choice:
    parts: dict[PartKind, int] = field(default_factory=dict)
    calls: dict[int, _Call] = field(default_factory=dict)
    """By their index, which the normalizer has made sure of."""
    finish: str = ""


class ChatDecoder:
    def __init__(self, choices: int, with_state: bool) -> None:
        self._expected = choices
        self._choices: dict[int, _Choice] = {}
        self._parts = self._calls = 0
        self._last: Json = {}
        self._state = ReasoningState() if with_state else None

    def decode(self, payload: Json) -> list[StreamEvent]:
        events: list[StreamEvent] = []
        if not _SOURCES.isdisjoint(payload) and any(map(payload.get, _SOURCES)):
            events.append(Untranslatable(CITATIONS))
        for wire in payload.get("choices") or ():
            self._last = payload
            index = count(wire["index"]) if wire.get("index") else 0
            choice = self._choices.get(index) or new_choice(self._choices, index, _Choice())
            reason = wire.get("finish_reason")
            may_fail = reason or wire.get("error") or wire.get("native_finish_reason")
            if may_fail and (failure := failure_in(wire)):
                return after_usage(usage_in(payload), failure)
            if delta := wire.get("delta"):
                self._delta(choice, delta, events)
            elif wire.get("message") and not (choice.parts or choice.calls or choice.finish):
                self._delta(choice, _as_delta(wire["message"]), events)  # It did not stream at all.
            if reason:
                self._finish(choice, wire, events)

        if (groq := payload.get("x_groq")) and groq.get("error"):
            return after_usage(usage_in(payload), errors.from_payload(groq))
        if used := usage_in(payload):
            events.append(used)
        return events

    def piece(self, payload: Json) -> PartDelta | None:
        wires, choice = payload.get("choices"), self._choices.get(0)
        if not (wires and choice) or len(wires) > 1 or payload.get("usage"):
            return None
        if not _BESIDE_CHOICES.isdisjoint(payload):
            return None
        wire = wires[0]
        if wire.get("index") or wire.get("finish_reason") or not _BESIDE_TEXT.isdisjoint(wire):
            return None
        if type(delta := wire.get("delta")) is not dict or len(delta) != 1:
            return None
        [(key, text)] = delta.items()
        if not (text and type(text) is str and (kind := _KINDS.get(key)) in choice.parts):
            return None
        if key != "content" and (self._state or key not in REASONING_FIELDS):
            return None
        if self._state and self._state.details:
            return None
        self._last = payload
        return PartDelta(choice.parts[kind], kind, text)

    def conclude(self, trusted: bool) -> list[Frame]:
        calls = [call for choice in self._choices.values() for call in choice.calls.values()]
        if not self._choices or not all(call.arguments.closed for call in calls):
            return []
        unfinished = {index: each for index, each in self._choices.items() if not each.finish}
        if not unfinished:  # There were fewer choices than asked for, or calls after the finish.
            return [Frame(b"", [*(PartEnd(call.part) for call in calls), Finish("stop")])]
        if not trusted:
            return []

        chunk = {key: self._last.get(key) for key in ("id", "object", "created", "model")}
        chunk["choices"] = [
            {"index": index, "delta": {}, "finish_reason": "tool_calls" if each.calls else "stop"}
            for index, each in unfinished.items()
        ]
        self._expected = 0
        return [Frame(sse.unnamed(chunk), self.decode(chunk), chunk)]

    def _delta(self, choice: _Choice, delta: Json, events: list[StreamEvent]) -> None:
        if not _PLAIN.issuperset(delta) or type(delta.get("content")) is list:
            self._beside_text(choice, delta, events)
        begun = len(events)
        if (content := delta.get("content")) and (type(content) is str or _says(content)):
            self._add(choice, PartKind.TEXT, text_of(content), events)
        if refusal := _refusal(delta):
            self._add(choice, PartKind.TEXT, refusal, events, refusal=True)
        for wire in (calls := delta.get("tool_calls") or ()):
            self._call(choice, wire, events)
        if legacy := delta.get("function_call"):
            self._call(choice, {"index": 2**31, "function": legacy}, events)
        if self._state and (calls or len(events) > begun):
            events[begun:begun] = self._state.take(objects(calls), self._calls)

    def _beside_text(self, choice: _Choice, delta: Json, events: list[StreamEvent]) -> None:
        events += map(Untranslatable, _untranslatable(delta))
        # Vendors repeat reasoning in several fields, and Mistral puts it among the content.
        name = next((it for it in REASONING_FIELDS if string(delta.get(it))), None)
        inner = (text_of(part.get("thinking")) for part in objects(delta.get("content")))
        text = delta[name] if name else "".join(inner)
        if not (text or self._state):  # It is charged for. With state, it travels inside that.
            text = text_of(delta.get("reasoning_details"))
        others = {kind for key, kind in _KINDS.items() if (it := delta.get(key)) and _says(it)}
        if text or PartKind.REASONING in others:
            self._add(choice, PartKind.REASONING, text, events)
        if PartKind.OTHER in others:
            self._add(choice, PartKind.OTHER, "", events)
        if self._state:
            self._state.add(objects(delta.get("reasoning_details")))
            if name:
                events.append(OpaqueState(choice.parts[PartKind.REASONING], {"field": name}))
        if delta.get(_HOSTED_TOOLS) and PartKind.TEXT in choice.parts:
            events.append(PartEnd(choice.parts[PartKind.TEXT]))

    def _add(
        self,
        choice: _Choice,
        kind: PartKind,
        text: str,
        events: list[StreamEvent],
        refusal: bool = False,
    ) -> None:
        if kind not in choice.parts:
            choice.parts[kind] = self._next_part()
            events.append(PartStart(choice.parts[kind], kind))
        events.append(PartDelta(choice.parts[kind], kind, text, refusal))

    def _call(self, choice: _Choice, wire: Json, events: list[StreamEvent]) -> None:
        function = wire.get("function") or wire.get("custom") or {}
        index, call_id = count(wire.get("index")), string(wire.get("id"))
        call, name = choice.calls.get(index), string(function.get("name"))
        text = as_text(function.get("arguments") or function.get("input"))
        if not (call_id or name or text):
            return
        if call is None:
            call = choice.calls[index] = _Call(self._next_part())
            self._calls += 1
            events.append(PartStart(call.part, PartKind.TOOL_CALL, call_id, name))
        # Anthropic's SDK parses the arguments at each piece, and raises if they are only spaces.
        if text and (call.arguments.begun or wire.get("custom") or not text.isspace()):
            events.append(PartDelta(call.part, PartKind.TOOL_CALL, text))
            if not wire.get("custom"):
                call.arguments.add(text)
                if call.arguments.closed:  # opencode runs a call as soon as its arguments parse.
                    events.append(Runnable())

    def _finish(self, choice: _Choice, wire: Json, events: list[StreamEvent]) -> None:
        reason = str(wire["finish_reason"])
        if self._state:
            events += self._state.take([], 0)
        if choice.calls:
            events.append(Runnable())
        events += map(PartEnd, choice.parts.values())
        for call in choice.calls.values():
            events.append(PartEnd(call.part))
        choice.parts, choice.calls, choice.finish = {}, {}, reason
        choices = self._choices.values()
        if len(choices) >= self._expected and all(map(_FINISH, choices)):
            sequence = string(wire.get("stop_reason")) if reason == "stop" else ""  # vLLM tells.
            events.append(Finish(reason, _native_reason(wire), sequence))

    def _next_part(self) -> int:
        self._parts += 1
        return self._parts - 1


def decoder(request: Request, with_state: bool) -> ChatDecoder:
    return ChatDecoder(count(json.field(request.fields, "n")) or 1, with_state)


def new_choice(choices: dict[int, _T], index: int, choice: _T) -> _T:
    if len(choices) >= _MOST_CHOICES:
        raise MalformedError(f"the answer has more than {_MOST_CHOICES} choices")
    return choices.setdefault(index, choice)


def failure_in(choice: Json) -> ProviderError | None:
    if _has_just_stopped(choice):
        return None
    if choice.get("error"):
        return errors.from_payload(choice)
    reason, stop = string(choice.get("finish_reason")), string(choice.get("stop_reason"))
    # vLLM puts the caller's own stop sequence there, which may well be a word such as `error`.
    stop = stop if reason != "stop" or "_" in stop else ""
    # DashScope sends an error's text as if the model had said it.
    told = string(members(choice.get("delta")).get("content")) if reason == "error_finish" else ""
    return finishes.failure(_native_reason(choice), stop, reason, message=told)


def _native_reason(choice: Json) -> str:
    """OpenRouter and LiteLLM turn a reason that chat lacks into `stop`, and keep it here."""
    reason = choice.get("native_finish_reason")
    if not reason and (holder := choice.get("provider_specific_fields")):
        reason = members(holder).get("native_finish_reason")
    return reason if type(reason) is str else ""


def _as_delta(message: Json) -> Json:
    if not (calls := message.get("tool_calls")):
        return message
    return {**message, "tool_calls": [{**call, "index": at} for at, call in enumerate(calls)]}


def _refusal(delta: Json) -> str:
    if type(delta.get("content")) is not list:
        return string(delta.get("refusal"))
    return "".join(string(it.get("refusal")) for it in (delta, *objects(delta.get("content"))))


def _untranslatable(delta: Json) -> Iterator[str]:
    if (audio := members(delta.get("audio"))).get("data") or audio.get("transcript"):
        yield "audio"
    if isinstance(images := delta.get("images"), list) and _says(images):
        yield "image"
    if delta.get("annotations"):
        yield CITATIONS
    if delta.get(_HOSTED_TOOLS):
        yield _HOSTED_TOOLS
    kinds = (string(part.get("type")) for part in objects(delta.get("content")))
    yield from (kind for kind in kinds if kind and kind not in _WORDS)


def _says(value: object) -> bool:
    """Snowflake, for one, sends every field that it knows in every chunk, with empty values."""
    unread = [value]
    while unread:
        if isinstance(each := unread.pop(), dict):
            unread += (inner for key, inner in each.items() if key not in _LABELS)
        elif isinstance(each, list):
            unread += each
        elif each:
            return True
    return False


def decode_answer(body: Json, with_state: bool) -> list[StreamEvent]:
    if not body.get("choices"):
        raise MalformedError("the answer has no choices")
    if text := _only_text(body):
        events: list[StreamEvent] = [_TEXT_START, PartDelta(0, _TEXT_START.kind, text), *_TEXT_END]
        return [*events, used] if (used := usage_in(body)) else events
    choices = []
    for index, choice in enumerate(body["choices"]):
        message = members(choice.get("message"))
        has_ended = choice.get("finish_reason") or choice.get("error")
        if not (has_ended or any(value for key, value in message.items() if key != "role")):
            raise MalformedError("the answer is empty, with no finish reason")
        # A body that parses was not cut short, so here a missing reason is no fault.
        reason = choice.get("finish_reason") or "stop"
        delta = _as_delta(message)
        choices.append({**choice, "index": index, "delta": delta, "finish_reason": reason})
    return ChatDecoder(len(choices), with_state).decode({**body, "choices": choices})


def _only_text(body: Json) -> str:
    """A short cut for the usual answer: one text that ran to its end, and nothing else."""
    choice = body["choices"][0]
    if len(body["choices"]) > 1 or not (
        _BESIDE_CHOICES.isdisjoint(body) and _has_just_stopped(choice)
    ):
        return ""
    message = members(choice.get("message"))
    for key, value in message.items():
        if value and key not in ("role", "content"):
            return ""
    return string(message.get("content"))


def _has_just_stopped(choice: Json) -> bool:
    return choice.get("finish_reason") == "stop" and _MAY_TELL_OF_FAILURE.isdisjoint(choice)
