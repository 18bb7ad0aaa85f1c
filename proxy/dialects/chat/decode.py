"""Chat chunks to neutral events."""

from dataclasses import dataclass, field
from io import StringIO
from typing import Self

from proxy.dialects import errors, json, sse, usage
from proxy.dialects.base import Json, MalformedError, count, members, string
from proxy.dialects.history import text_of
from proxy.model.failure import ProviderError
from proxy.model.request import Request
from proxy.model.stream import Finish, Frame, PartDelta, PartEnd, PartKind, PartStart, StreamEvent

_FAILED_FINISHES = ("error", "insufficient_system_resource")
_MOST_CHOICES = 1024
_KINDS = {
    "content": PartKind.TEXT,
    "refusal": PartKind.TEXT,
    "reasoning": PartKind.REASONING,
    "reasoning_content": PartKind.REASONING,
    "reasoning_details": PartKind.REASONING,
    "audio": PartKind.OTHER,
    "images": PartKind.OTHER,
}


@dataclass(slots=True)
class _Call:
    part: int
    id: str
    arguments: StringIO = field(default_factory=StringIO)
    """A list of small pieces would take twenty times their size."""


@dataclass(slots=True)
class _Choice:
    parts: dict[PartKind, int] = field(default_factory=dict)
    calls: list[_Call] = field(default_factory=list)
    latest: dict[int, _Call] = field(default_factory=dict)
    """The call that each wire index last stood for."""
    finish: str = ""


class ChatDecoder:
    def __init__(self, choices: int) -> None:
        self._expected = choices
        self._choices: dict[int, _Choice] = {}
        self._parts = 0
        self._last: Json = {}

    @classmethod
    def for_request(cls, request: Request) -> Self:
        return cls(count(json.field(request.fields, "n")) or 1)

    def decode(self, payload: Json) -> list[StreamEvent]:
        events: list[StreamEvent] = []
        for wire in payload.get("choices") or ():
            self._last = payload
            index = count(wire["index"]) if wire.get("index") else 0
            choice = self._choices.get(index) or self._new_choice(index)
            reason = wire.get("finish_reason")
            if wire.get("error"):
                return [errors.from_payload(wire)]
            if reason in _FAILED_FINISHES:
                return [ProviderError(f"The answer stopped with finish reason {reason}.")]
            if delta := wire.get("delta"):
                self._delta(choice, delta, events)
            if reason:
                self._finish(choice, str(reason), events)

        if (groq := payload.get("x_groq")) and groq.get("error"):
            return [errors.from_payload(groq)]
        if used := usage.of_chat(payload):
            events.append(used)
        return events

    def conclude(self, trusted: bool) -> list[Frame]:
        calls = [call for choice in self._choices.values() for call in choice.calls]
        if not self._choices or not all(json.is_whole(it.arguments.getvalue()) for it in calls):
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

    def _new_choice(self, index: int) -> _Choice:
        if len(self._choices) >= _MOST_CHOICES:
            raise MalformedError(f"the answer has more than {_MOST_CHOICES} choices")
        return self._choices.setdefault(index, _Choice())

    def _delta(self, choice: _Choice, delta: Json, events: list[StreamEvent]) -> None:
        for key, value in delta.items():
            if value and (kind := _KINDS.get(key)):
                if kind not in choice.parts:
                    choice.parts[kind] = self._next_part()
                    events.append(PartStart(choice.parts[kind], kind))
                text = value if type(value) is str else text_of(value)
                events.append(PartDelta(choice.parts[kind], kind, text))
        for wire in delta.get("tool_calls") or ():
            self._call(choice, wire, events)
        if legacy := delta.get("function_call"):
            self._call(choice, {"index": 2**31, "function": legacy}, events)

    def _call(self, choice: _Choice, wire: Json, events: list[StreamEvent]) -> None:
        function = wire.get("function") or wire.get("custom") or {}
        index, call_id = count(wire.get("index")), string(wire.get("id"))
        call = choice.latest.get(index)
        # Some providers give every call the same index, or none, so a new id is a new call.
        if call is None or (call_id and call_id != call.id):
            call = choice.latest[index] = _Call(self._next_part(), call_id)
            choice.calls.append(call)
            name = string(function.get("name"))
            events.append(PartStart(call.part, PartKind.TOOL_CALL, call_id, name))
        if piece := function.get("arguments") or function.get("input"):
            text = piece if isinstance(piece, str) else json.dumps(piece).decode()
            call.arguments.write(text)
            events.append(PartDelta(call.part, PartKind.TOOL_CALL, text))

    def _finish(self, choice: _Choice, reason: str, events: list[StreamEvent]) -> None:
        events.extend(PartEnd(part) for part in choice.parts.values())
        events.extend(PartEnd(call.part) for call in choice.calls)
        choice.parts, choice.calls, choice.latest, choice.finish = {}, [], {}, reason
        choices = self._choices.values()
        if len(choices) >= self._expected and all(each.finish for each in choices):
            events.append(Finish(reason))

    def _next_part(self) -> int:
        self._parts += 1
        return self._parts - 1


def decode_answer(body: Json) -> list[StreamEvent]:
    if not body.get("choices"):
        raise MalformedError("the answer has no choices")
    choices = []
    for index, choice in enumerate(body["choices"]):
        message = members(choice.get("message"))
        said = any(value for key, value in message.items() if key != "role")
        if not (said or choice.get("finish_reason") or choice.get("error")):
            raise MalformedError("the answer is empty, with no finish reason")
        calls = [{**call, "index": at} for at, call in enumerate(message.get("tool_calls") or ())]
        # A body that parses was not cut short, so here a missing reason is no fault.
        reason = choice.get("finish_reason") or "stop"
        delta = {**message, "tool_calls": calls}
        choices.append({**choice, "index": index, "delta": delta, "finish_reason": reason})
    return ChatDecoder(len(choices)).decode({**body, "choices": choices})
