"""A chat answer whose calls were denied: asking again, and adding the next answer to it."""

from proxy.core.request import Request
from proxy.core.stream import Finish, Frame
from proxy.core.usage import Usage
from proxy.formats import sse
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.calls import Denials, SeenCall
from proxy.formats.chat.state import REASONING_FIELDS, ReasoningState
from proxy.formats.conversion.draft import Draft
from proxy.formats.follow_up import GAP, Split, by_events, with_turns
from proxy.formats.history import text_of

_DETAILS = "reasoning_details"


class ChatDraft:
    def __init__(self) -> None:
        self._message = Draft({"role": "assistant", "content": None})
        self._reasoning = ReasoningState()
        self._signatures: dict[str, Json] = {}
        """By their call's id."""
        self._ids: dict[int, str] = {}
        self._is_legacy = self._has_streamed = False

    def add(self, payload: Json) -> None:
        choice = _choice(payload)
        said = members(choice.get("delta") or (not self._has_streamed and choice.get("message")))
        self._has_streamed = self._has_streamed or bool(said)
        for name in ("content", *REASONING_FIELDS):
            if text := text_of(said.get(name)):
                self._message.extend(name, text)
        self._reasoning.add(objects(said.get(_DETAILS)))
        self._is_legacy = self._is_legacy or any(members(said.get("function_call")).values())
        for entry in objects(said.get("tool_calls")):
            index = count(entry.get("index"))
            call_id = self._ids[index] = string(entry.get("id")) or self._ids.get(index, "")
            if signature := entry.get("extra_content"):
                self._signatures[call_id] = {"extra_content": signature}

    def follow_up(self, request: Request, denials: Denials) -> Request:
        message, results = self._message.whole(), []
        if details := self._reasoning.details:
            message[_DETAILS] = [each.whole() for each in details]
        for call, text in denials.items():
            if self._is_legacy and not call.id:
                message["function_call"] = {"name": call.name, "arguments": call.text}
                results.append({"role": "function", "name": call.name, "content": text})
            else:
                message.setdefault("tool_calls", []).append(self._entry(call))
                results.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return with_turns(request, "messages", [message, *results])

    def _entry(self, call: SeenCall) -> Json:
        kind, field = ("custom", "input") if call.free_text else ("function", "arguments")
        entry = {"id": call.id, "type": kind, kind: {"name": call.name, field: call.text}}
        return entry | self._signatures.get(call.id, {})


class ChatJoiner:
    def __init__(self) -> None:
        self._head: Json = {}
        self._has_role = self._has_text = self._owes_gap = False
        self._details = self._shift = 0
        """The SDKs would make one of two details that have the same index."""

    def split(self, frame: Frame) -> Split:
        payload, choice = frame.payload, _choice(frame.payload)
        said = members(choice.get("delta") or choice.get("message"))
        if not any(value for name, value in said.items() if name != "role"):
            is_last = choice.get("finish_reason") or payload.get("usage")
            return ([], [frame]) if is_last else by_events(frame)
        if not (reason := choice.get("finish_reason")):
            return [frame], []
        content = {**payload, "choices": [{**choice, "finish_reason": None}], "usage": None}
        ending = {**payload, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
        early = [it for it in frame.events if not isinstance(it, Finish | Usage)]
        late = [it for it in frame.events if isinstance(it, Finish | Usage)]
        return (
            [Frame(sse.unnamed(content), [*early], content)],
            [Frame(sse.unnamed(ending), [*late], ending)],
        )

    def watch(self, payload: Json) -> None:
        if payload.get("id") and not self._head:
            self._head = {key: payload[key] for key in ("id", "created") if key in payload}
        delta = members(_choice(payload).get("delta"))
        self._has_role = self._has_role or bool(delta.get("role"))
        self._has_text = self._has_text or bool(delta.get("content"))
        self._details = max(self._details, _next_detail(delta))

    def resume(self) -> None:
        self._owes_gap, self._shift = self._has_text, self._details

    def joined(self, frame: Frame) -> list[Frame]:
        if not frame.payload:
            return [frame]
        payload, choice = frame.payload | self._head, _choice(frame.payload)
        if delta := dict(members(choice.get("delta"))):
            if self._has_role:
                delta.pop("role", None)
            if self._owes_gap and string(delta.get("content")):
                delta["content"], self._owes_gap = GAP + delta["content"], False
            if delta.get(_DETAILS):
                delta[_DETAILS] = _shifted(delta, self._shift)
            payload["choices"] = [{**choice, "delta": delta}]
        return [Frame(sse.unnamed(payload), frame.events, payload)]

    def whole(self, earlier: Json, later: Json) -> Json:
        first, second = (members(_choice(each).get("message")) for each in (earlier, later))
        message = dict(second)
        for name in ("content", *REASONING_FIELDS):
            if text := GAP.join(filter(None, (text_of(it.get(name)) for it in (first, second)))):
                message[name] = text
        if details := objects(first.get(_DETAILS)):
            message[_DETAILS] = [*details, *_shifted(second, _next_detail(first))]
        return {**later, "choices": [{**_choice(later), "message": message}]}


def _choice(payload: Json) -> Json:
    return next(iter(objects(payload.get("choices"))), {})


def _next_detail(said: Json) -> int:
    return max((count(it.get("index")) + 1 for it in objects(said.get(_DETAILS))), default=0)


def _shifted(said: Json, by: int) -> list[Json]:
    return [
        {**it, "index": count(it["index"]) + by} if "index" in it else it
        for it in objects(said.get(_DETAILS))
    ]
