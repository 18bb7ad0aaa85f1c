"""Responses events to neutral events."""

from collections import defaultdict
from io import StringIO

from proxy.dialects import errors, json, sse, usage
from proxy.dialects.base import MOST_PARTS, Json, MalformedError, count, members, string
from proxy.dialects.history import text_of
from proxy.dialects.responses.encode import text_part
from proxy.model.failure import ProviderError
from proxy.model.stream import (
    End,
    Finish,
    Frame,
    PartDelta,
    PartEnd,
    PartKind,
    PartStart,
    Start,
    StreamEvent,
)

_KINDS = {"message": PartKind.TEXT, "reasoning": PartKind.REASONING}
_CALL_INPUTS = ("arguments", "input", "action", "actions", "operation")


class ResponsesDecoder:
    def __init__(self) -> None:
        self._response: Json = {}
        self._kinds: dict[int, PartKind] = {}
        self._ids: dict[str, int] = {}
        self._items: dict[int, Json] = {}
        self._streamed: defaultdict[int, StringIO] = defaultdict(StringIO)
        self._done: dict[int, Json] = {}
        self._sequence: object = None

    def decode(self, payload: Json) -> list[StreamEvent]:
        self._sequence = payload.get("sequence_number")
        name = payload["type"]
        if name.endswith(".delta"):
            return self._delta(payload) if payload.get("delta") else []
        match name:
            case "response.created":
                self._response = members(payload["response"])
                return [Start()]
            case "response.output_item.added":
                return self._added(self._index(payload), payload["item"])
            case "response.output_item.done":
                return self._completed(self._index(payload), payload["item"])
            case "response.completed" | "response.incomplete":
                return self.terminal(payload["response"])
            case "response.failed" | "response.error":
                return [_failure(members(payload.get("response")) or payload)]
        # A tool at work on the provider's side reports progress, which is life.
        return [PartDelta(self._index(payload), PartKind.OTHER)] if "_call." in name else []

    def terminal(self, response: Json) -> list[StreamEvent]:
        """The whole response, which may hold items that no event announced."""
        if response.get("status") == "failed" or response.get("error"):
            return [_failure(response)]
        events: list[StreamEvent] = []
        for position, item in enumerate(response.get("output") or ()):
            index = self._ids.get(string(item.get("id")), position)
            if index not in self._done:
                events += self._completed(index, item)
        if used := usage.of_response(response):
            events.append(used)
        return [*events, Finish(string(response.get("status"))), End()]

    def conclude(self, trusted: bool) -> list[Frame]:
        unfinished = [index for index in self._kinds if index not in self._done]
        if not trusted or any(self._kinds[each] is PartKind.TOOL_CALL for each in unfinished):
            return []
        frames = [
            self._made("response.output_item.done", output_index=each, item=self._closed(each))
            for each in unfinished
        ]
        output = [item for _, item in sorted(self._done.items())]
        response = {**self._response, "status": "completed", "output": output}
        return [*frames, self._made("response.completed", response=response)]

    def _closed(self, index: int) -> Json:
        item = {**self._items[index], "status": "completed"}
        if self._kinds[index] is PartKind.TEXT:
            item["content"] = [text_part(self._streamed.get(index, StringIO()).getvalue())]
        return item

    def _made(self, name: str, **fields: object) -> Frame:
        payload = {"type": name, "sequence_number": count(self._sequence) + 1, **fields}
        return Frame(sse.named(payload), self.decode(payload), payload)

    def _index(self, payload: Json) -> int:
        """llama.cpp leaves `output_index` out, and then only the item's id tells."""
        if "output_index" in payload:
            return count(payload["output_index"])
        item_id = string(payload.get("item_id") or members(payload.get("item")).get("id"))
        return self._ids.get(item_id, len(self._kinds))

    def _delta(self, payload: Json) -> list[StreamEvent]:
        index, text = payload.get("output_index"), payload["delta"]
        if type(index) is not int or index not in self._kinds or type(text) is not str:
            index, text = self._index(payload), string(text)
            if len(self._streamed) > MOST_PARTS:
                raise MalformedError(f"the answer has more than {MOST_PARTS} parts")
        self._streamed[index].write(text)
        return [PartDelta(index, self._kinds.get(index) or PartKind.TEXT, text)]

    def _added(self, index: int, item: Json) -> list[StreamEvent]:
        other = _KINDS.get(item["type"], PartKind.OTHER)
        kind = PartKind.TOOL_CALL if is_client_call(item) else other
        self._kinds[index], self._items[index] = kind, item
        if item_id := string(item.get("id")):
            self._ids[item_id] = index
        return [PartStart(index, kind, string(item.get("call_id")), tool_name(item))]

    def _completed(self, index: int, item: Json) -> list[StreamEvent]:
        events = [] if index in self._kinds else self._added(index, item)
        self._done[index] = item
        kind = self._kinds[index]
        if self._streamed.pop(index, None) is None:
            text = call_input(item) if kind is PartKind.TOOL_CALL else text_of(item.get("content"))
            if text or item.get("encrypted_content") or item.get("summary"):
                events.append(PartDelta(index, kind, text))
        return [*events, PartEnd(index)]


def decode_answer(body: Json) -> list[StreamEvent]:
    if is_event(body):
        raise MalformedError("the reply is an event of a stream, not an answer")
    concluded = body.get("status") in ("completed", "incomplete", "failed")
    if not (body.get("output") or concluded or body.get("background")):
        raise MalformedError("the answer has no output")
    return ResponsesDecoder().terminal(body)


def is_event(payload: Json) -> bool:
    return string(payload.get("type")).startswith("response.")


def is_client_call(item: Json) -> bool:
    """Whatever has a call id is the client's to run, unless it runs in a hosted container."""
    kind = string(item.get("type"))
    hosted = string(members(item.get("environment")).get("type")).startswith("container")
    if kind.endswith("_output") or hosted or item.get("execution") == "server":
        return False
    return bool(item.get("call_id")) or kind in ("function_call", "custom_tool_call")


def tool_name(item: Json) -> str:
    """A built-in tool is named by its item's type: `shell`, `apply_patch`, `computer`."""
    kind = string(item.get("type"))
    named = kind in ("function_call", "custom_tool_call")
    return string(item.get("name")) or ("" if named else kind.removesuffix("_call"))


def call_input(item: Json) -> str:
    value = next((item[key] for key in _CALL_INPUTS if item.get(key)), "")
    return value if isinstance(value, str) else json.dumps(value).decode()


def _failure(response: Json) -> ProviderError:
    error = members(response.get("error")) or {"message": response.get("message")}
    message = error.get("message") or "The response failed."
    return errors.from_payload(
        {"error_type": response.get("error_type"), **error, "message": message}
    )
