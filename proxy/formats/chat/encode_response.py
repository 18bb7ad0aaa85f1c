"""An answer as a chat provider would give it."""

from typing import ClassVar

from proxy.core.prompt import ToolKind
from proxy.core.stream import PartKind
from proxy.core.usage import Usage
from proxy.formats.base import Json, MalformedError
from proxy.formats.chat.state import has_functions
from proxy.formats.chat.usage import chat_usage, wants_usage
from proxy.formats.conversion.answer import Ending, OutputPart, ResponseMeta, Stop

_REASONS = {Stop.CALLS: "tool_calls", Stop.LIMIT: "length", Stop.FILTER: "content_filter"}
_FIELDS = _TEXT, _REFUSAL, _REASONING = "content", "refusal", "reasoning_content"


class _Prose:
    """Chat has one string for each kind of words, so a blank line keeps separate parts apart."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[int | None, str]] = {}
        """For each field, the part that last added to it, and with what."""

    def delta(self, part: OutputPart, text: str) -> Json:
        words = _REFUSAL if part.refuses else _TEXT
        field = words if part.kind is PartKind.TEXT else _REASONING
        if not text:
            return {}
        latest, self._latest[field] = self._latest.get(field), (part.source, text)
        if latest and latest[0] != part.source:
            spaced = latest[1][-1].isspace() or text[0].isspace()
            return {field: text if spaced else f"\n\n{text}"}
        return {field: text}


class ChatResponseEncoder:
    takes_broken_arguments: ClassVar[bool] = True
    takes_blank_text: ClassVar[bool] = True
    repeats_text: ClassVar[bool] = False

    def __init__(self, meta: ResponseMeta) -> None:
        self._wants_usage = wants_usage(meta.request)
        self._legacy = has_functions(meta.request)
        self._reasons = _REASONS | {Stop.CALLS: "function_call"} if self._legacy else _REASONS
        self._head = {
            "id": f"chatcmpl-{meta.id}",
            "object": "chat.completion.chunk",
            "created": meta.created,
            "model": meta.model,
        }
        self._call = self._thought = -1
        self._prose = _Prose()

    def start(self, usage: Usage) -> list[Json]:
        return [self._chunk({"role": "assistant", "content": ""})]

    def open(self, part: OutputPart) -> list[Json]:
        if part.kind is not PartKind.TOOL_CALL:
            return []
        self._call += 1
        if self._legacy:
            if self._call:
                raise MalformedError("the model made several calls, and `function_call` holds one")
            return [self._chunk({"function_call": _call(part, "")["function"]})]
        return [self._chunk({"tool_calls": [{"index": self._call, **_call(part, "")}]})]

    def piece(self, part: OutputPart, text: str) -> Json:
        if part.kind is not PartKind.TOOL_CALL:
            return self._chunk(self._prose.delta(part, text))
        if self._legacy:
            return self._chunk({"function_call": {"arguments": text}})
        kind, field = _call_fields(part)
        return self._chunk({"tool_calls": [{"index": self._call, kind: {field: text}}]})

    def close(self, part: OutputPart) -> list[Json]:
        if part.kind is not PartKind.REASONING:
            return []
        self._thought += 1
        return [self._chunk({"reasoning_details": [_detail(self._thought, part)]})]

    def finish(self, parts: list[OutputPart], ending: Ending) -> list[Json]:
        chunks = [self._chunk({}, self._reasons.get(ending.stop, "stop"))]
        if self._wants_usage:
            chunks.append({**self._head, "choices": [], "usage": chat_usage(ending.usage)})
        return chunks

    def whole(self, parts: list[OutputPart], ending: Ending) -> Json:
        of = {kind: [p for p in parts if p.kind is kind] for kind in PartKind}
        prose = _Prose()
        deltas = [prose.delta(it, it.text) for it in of[PartKind.TEXT] + of[PartKind.REASONING]]
        text, refusal, reasoning = ("".join(it.get(key, "") for it in deltas) for key in _FIELDS)
        calls = [_call(each, each.text) for each in of[PartKind.TOOL_CALL]]
        message: Json = {"role": "assistant", "content": text, "refusal": refusal or None}
        if calls or refusal:
            message["content"] = text or None
        if thoughts := of[PartKind.REASONING]:
            message["reasoning_content"] = reasoning
            message["reasoning_details"] = [_detail(*each) for each in enumerate(thoughts)]
        if calls and self._legacy:
            message["function_call"] = calls[0]["function"]
        elif calls:
            message["tool_calls"] = calls
        reason = self._reasons.get(ending.stop, "stop")
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
        body = {"object": "chat.completion", "choices": [choice], "usage": chat_usage(ending.usage)}
        return self._head | body

    def _chunk(self, delta: Json, reason: str | None = None) -> Json:
        return {**self._head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def _call_fields(call: OutputPart) -> tuple[str, str]:
    return ("custom", "input") if call.tool.kind is ToolKind.CUSTOM else ("function", "arguments")


def _call(call: OutputPart, text: str) -> Json:
    kind, field = _call_fields(call)
    return {"id": call.call_id, "type": kind, kind: {"name": call.tool.name, field: text}}


def _detail(index: int, thought: OutputPart) -> Json:
    """OpenAI's schema has no opaque field. This is OpenRouter's, which many clients send back."""
    return {"index": index, "type": "reasoning.encrypted", "data": thought.wrapped_state}
