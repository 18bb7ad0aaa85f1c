"""An answer as a chat provider would give it."""

from typing import ClassVar

from proxy.dialects.base import Json
from proxy.model.prompt import ToolKind
from proxy.model.stream import PartKind
from proxy.model.usage import Usage
from proxy.translation.answer import Ending, Heading, Passage, Stop
from proxy.translation.usage import chat_usage, wants_usage

_REASONS = {Stop.CALLS: "tool_calls", Stop.LIMIT: "length", Stop.FILTER: "content_filter"}
_FIELDS = {PartKind.TEXT: "content", PartKind.REASONING: "reasoning_content"}


class ChatSpeaker:
    takes_broken_arguments: ClassVar[bool] = True
    takes_blank_text: ClassVar[bool] = True
    repeats_text: ClassVar[bool] = False

    def __init__(self, heading: Heading) -> None:
        self._wants_usage = wants_usage(heading.request)
        self._head = {
            "id": f"chatcmpl-{heading.id}",
            "object": "chat.completion.chunk",
            "created": heading.created,
            "model": heading.model,
        }
        self._call = self._thought = -1

    def opening(self, usage: Usage) -> list[Json]:
        return [self._chunk({"role": "assistant", "content": ""})]

    def begin(self, passage: Passage) -> list[Json]:
        if passage.kind is not PartKind.TOOL_CALL:
            return []
        self._call += 1
        return [self._chunk({"tool_calls": [{"index": self._call, **_call(passage, "")}]})]

    def piece(self, passage: Passage, text: str) -> Json:
        if passage.kind is not PartKind.TOOL_CALL:
            return self._chunk({_FIELDS[passage.kind]: text})
        kind, field = _call_fields(passage)
        return self._chunk({"tool_calls": [{"index": self._call, kind: {field: text}}]})

    def close(self, passage: Passage) -> list[Json]:
        if passage.kind is not PartKind.REASONING:
            return []
        self._thought += 1
        return [self._chunk({"reasoning_details": [_detail(self._thought, passage)]})]

    def finish(self, passages: list[Passage], ending: Ending) -> list[Json]:
        chunks = [self._chunk({}, _REASONS.get(ending.stop, "stop"))]
        if self._wants_usage:
            chunks.append({**self._head, "choices": [], "usage": _usage(ending)})
        return chunks

    def whole(self, passages: list[Passage], ending: Ending) -> Json:
        of = {kind: [p for p in passages if p.kind is kind and p.closed] for kind in PartKind}
        text = "".join(each.text for each in of[PartKind.TEXT])
        calls = [_call(each, each.text) for each in of[PartKind.TOOL_CALL]]
        message: Json = {"role": "assistant", "content": text, "refusal": None}
        if thoughts := of[PartKind.REASONING]:
            message["reasoning_content"] = "".join(each.text for each in thoughts)
            message["reasoning_details"] = [_detail(*each) for each in enumerate(thoughts)]
        if calls:
            message |= {"content": text or None, "tool_calls": calls}
        reason = _REASONS.get(ending.stop, "stop")
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(ending)}
        return self._head | body

    def _chunk(self, delta: Json, reason: str | None = None) -> Json:
        return {**self._head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def _call_fields(call: Passage) -> tuple[str, str]:
    return ("custom", "input") if call.tool.kind is ToolKind.CUSTOM else ("function", "arguments")


def _call(call: Passage, text: str) -> Json:
    kind, field = _call_fields(call)
    return {"id": call.call_id, "type": kind, kind: {"name": call.tool.name, field: text}}


def _detail(index: int, thought: Passage) -> Json:
    """OpenAI's schema has no opaque field. This is OpenRouter's, which many clients send back."""
    return {"index": index, "type": "reasoning.encrypted", "data": thought.seal}


def _usage(ending: Ending) -> Json:
    return chat_usage(ending.usage, ending.reasoning_tokens)
