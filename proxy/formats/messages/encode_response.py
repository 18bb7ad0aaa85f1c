"""An answer as a messages provider would give it."""

from typing import ClassVar

from proxy.core.mark import MARK
from proxy.core.stream import PartKind
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import Json
from proxy.formats.conversion.answer import Ending, OutputPart, ResponseMeta, Stop
from proxy.formats.messages.usage import messages_usage

_REASONS = {
    Stop.END: "end_turn",
    Stop.CALLS: "tool_use",
    Stop.SEQUENCE: "stop_sequence",
    Stop.LIMIT: "max_tokens",
    Stop.FILTER: "refusal",
}
_DELTAS = {
    PartKind.TEXT: ("text_delta", "text"),
    PartKind.REASONING: ("thinking_delta", "thinking"),
    PartKind.TOOL_CALL: ("input_json_delta", "partial_json"),
}


class MessagesResponseEncoder:
    # The SDKs would parse what they can of broken arguments, and so make up a call.
    takes_broken_arguments: ClassVar[bool] = False
    takes_blank_text: ClassVar[bool] = False
    repeats_text: ClassVar[bool] = False

    def __init__(self, meta: ResponseMeta) -> None:
        self._message: Json = {
            "id": f"msg_{MARK}{meta.id}",
            "type": "message",
            "role": "assistant",
            "model": meta.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
        }

    def start(self, usage: Usage) -> list[Json]:
        return [
            {"type": "message_start", "message": self._message | {"usage": messages_usage(usage)}}
        ]

    def open(self, part: OutputPart) -> list[Json]:
        block = _block(part, "", "")
        return [{"type": "content_block_start", "index": part.index, "content_block": block}]

    def piece(self, part: OutputPart, text: str) -> Json:
        kind, field = _DELTAS[part.kind]
        delta = {"type": kind, field: text}
        return {"type": "content_block_delta", "index": part.index, "delta": delta}

    def close(self, part: OutputPart) -> list[Json]:
        stop = {"type": "content_block_stop", "index": part.index}
        if part.kind is not PartKind.REASONING:
            return [stop]
        delta = {"type": "signature_delta", "signature": part.wrapped_state}
        return [{"type": "content_block_delta", "index": part.index, "delta": delta}, stop]

    def finish(self, parts: list[OutputPart], ending: Ending) -> list[Json]:
        finish = {
            "type": "message_delta",
            "delta": _stop(parts, ending),
            "usage": _usage(ending),
        }
        return [finish, {"type": "message_stop"}]

    def whole(self, parts: list[OutputPart], ending: Ending) -> Json:
        content = [_block(each, each.text, each.wrapped_state) for each in parts]
        return self._message | _stop(parts, ending) | {"content": content, "usage": _usage(ending)}


def _block(part: OutputPart, text: str, state: str) -> Json:
    if part.kind is PartKind.TEXT:
        return {"type": "text", "text": text}
    if part.kind is PartKind.REASONING:
        return {"type": "thinking", "thinking": text, "signature": state}
    call = {"type": "tool_use", "id": part.call_id, "name": part.tool.name}
    return {**call, "input": json.object_as_written(text) if text else {}}


def _stop(parts: list[OutputPart], ending: Ending) -> Json:
    """The format has no block for a refusal: its words are text, and the stop reason tells."""
    if ending.stop is not Stop.CALLS and any(each.refuses for each in parts):
        return {"stop_reason": "refusal", "stop_sequence": None}
    return {"stop_reason": _REASONS[ending.stop], "stop_sequence": ending.sequence}


def _usage(ending: Ending) -> Json:
    details = {"thinking_tokens": ending.usage.bill.reasoning}
    return messages_usage(ending.usage) | {"output_tokens_details": details}
