"""An answer as a responses provider would give it."""

from itertools import count
from typing import ClassVar

from proxy.core.mark import MARK
from proxy.core.prompt import Tool, ToolKind
from proxy.core.stream import PartKind
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import Json
from proxy.formats.conversion import builtin
from proxy.formats.conversion.answer import Ending, OutputPart, ResponseMeta, Stop
from proxy.formats.responses.client import responses_usage, text_part

_INCOMPLETE = {Stop.LIMIT: "max_output_tokens", Stop.FILTER: "content_filter"}
# The prefix of an item's id, its type, and the field that holds the call's input.
_CALLS = {
    ToolKind.FUNCTION: ("fc", "function_call", "arguments"),
    ToolKind.CUSTOM: ("ctc", "custom_tool_call", "input"),
    ToolKind.SEARCH: ("tsc", "tool_search_call", "arguments"),
}
_BUILTIN_PREFIXES = {"shell": "sh", "local_shell": "lsh", "apply_patch": "apc"}
# The prefix of an item's id, and the names in the events about its part and its text.
_WORDS = {
    PartKind.TEXT: ("msg", "content_part", "output_text"),
    PartKind.REASONING: ("rs", "reasoning_summary_part", "reasoning_summary_text"),
}


class ResponsesResponseEncoder:
    takes_broken_arguments: ClassVar[bool] = True
    takes_blank_text: ClassVar[bool] = True
    repeats_text: ClassVar[bool] = True

    def __init__(self, meta: ResponseMeta) -> None:
        self._tag = MARK + meta.id
        self._sequence = count()
        self._response: Json = {
            "id": f"resp_{self._tag}",
            "object": "response",
            "created_at": meta.created,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "model": meta.model,
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "store": False,
            "usage": None,
        }
        self._stem = ""
        """What the names of the events about the open part's text begin with."""
        self._place: Json = {}
        """The fields that tell which part an event is about."""

    def start(self, usage: Usage) -> list[Json]:
        return [self._event(name, response=self._response) for name in ("created", "in_progress")]

    def open(self, part: OutputPart) -> list[Json]:
        item = self._item(part, None)
        events = [self._event("output_item.added", output_index=part.index, item=item)]
        self._place = {"item_id": item["id"], "output_index": part.index}
        if part.kind is PartKind.TOOL_CALL:
            self._stem = "_".join(_form(part.tool)[1:])
            return events
        _, part_name, stem = _WORDS[part.kind]
        self._stem = "refusal" if part.refuses else stem
        self._place["content_index" if part.kind is PartKind.TEXT else "summary_index"] = 0
        return [
            *events,
            self._event(f"{part_name}.added", **self._place, part=_content_part(part, "")),
        ]

    def piece(self, part: OutputPart, text: str) -> Json:
        kind, number = f"response.{self._stem}.delta", next(self._sequence)
        event = {"type": kind, "sequence_number": number, **self._place, "delta": text}
        if part.kind is PartKind.TEXT and not part.refuses:
            event["logprobs"] = []
        return event

    def close(self, part: OutputPart) -> list[Json]:
        text, done, events = part.text, f"{self._stem}.done", []
        if part.kind is not PartKind.TOOL_CALL:
            logprobs: Json = {"logprobs": []} if part.kind is PartKind.TEXT else {}
            words = {"refusal": text} if part.refuses else {"text": text, **logprobs}
            part_done = f"{_WORDS[part.kind][1]}.done"
            events.append(self._event(done, **self._place, **words))
            events.append(self._event(part_done, **self._place, part=_content_part(part, text)))
        elif part.tool.kind.streams:
            whole = {"name": part.tool.name, _form(part.tool)[2]: text}
            events.append(self._event(done, **self._place, **whole))
        item = self._item(part, text)
        return [*events, self._event("output_item.done", output_index=part.index, item=item)]

    def finish(self, parts: list[OutputPart], ending: Ending) -> list[Json]:
        response = self.whole(parts, ending)
        return [self._event(response["status"], response=response)]

    def whole(self, parts: list[OutputPart], ending: Ending) -> Json:
        reason = _INCOMPLETE.get(ending.stop)
        return self._response | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [self._item(each, each.text) for each in parts],
            "usage": responses_usage(ending.usage),
        }

    def _event(self, name: str, /, **fields: object) -> Json:
        return {"type": f"response.{name}", "sequence_number": next(self._sequence), **fields}

    def _item(self, part: OutputPart, text: str | None) -> Json:
        """With no text, the item as it is announced."""
        is_call = part.kind is PartKind.TOOL_CALL
        prefix = (_form(part.tool) if is_call else _WORDS[part.kind])[0]
        item: Json = {"id": f"{prefix}_{self._tag}_{part.index}"}
        parts = [] if text is None else [_content_part(part, text)]
        if part.kind is PartKind.REASONING:
            state = None if text is None else part.wrapped_state
            return item | {"type": "reasoning", "summary": parts, "encrypted_content": state}
        item["status"] = "in_progress" if text is None else "completed"
        if is_call:
            return item | _call(part, text or "")
        return item | {"type": "message", "role": "assistant", "content": parts}


def _form(tool: Tool) -> tuple[str, str, str]:
    if tool.kind is ToolKind.BUILTIN:
        return _BUILTIN_PREFIXES[tool.name], f"{tool.name}_call", builtin.INPUT_FIELDS[tool.name]
    return _CALLS[tool.kind]


def _call(call: OutputPart, text: str) -> Json:
    tool = call.tool
    _, kind, field = _form(tool)
    item = {"type": kind, "call_id": call.call_id}
    if tool.kind is ToolKind.BUILTIN:  # It is announced only once it is whole.
        return {**item, field: builtin.call_input(tool.name, json.object_in(call.text) or {})}
    if tool.kind is ToolKind.SEARCH:
        return {**item, "execution": "client", field: json.object_in(text) or {}}
    namespace = {"namespace": tool.namespace} if tool.namespace else {}
    return {**item, "name": tool.name, **namespace, field: text}


def _content_part(part: OutputPart, text: str) -> Json:
    if part.kind is PartKind.REASONING:
        return {"type": "summary_text", "text": text}
    return {"type": "refusal", "refusal": text} if part.refuses else text_part(text)
