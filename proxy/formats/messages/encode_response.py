"""An answer as a messages provider would give it."""

from typing import ClassVar

from proxy.core.mark import MARK
from proxy.core.stream import PartKind
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import Json
from proxy.formats.conversion.answer import Ending, Passage, ResponseMeta, Stop
from proxy.formats.conversion.usage import messages_usage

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

    def __init__(self, heading: ResponseMeta) -> None:
        self._message: Json = {
            "id": f"msg_{MARK}{heading.id}",
            "type": "message",
            "role": "assistant",
            "model": heading.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
        }

    def opening(self, usage: Usage) -> list[Json]:
        return [
            {"type": "message_start", "message": self._message | {"usage": messages_usage(usage)}}
        ]

    def begin(self, passage: Passage) -> list[Json]:
        block = _block(passage, "", "")
        return [{"type": "content_block_start", "index": passage.index, "content_block": block}]

    def piece(self, passage: Passage, text: str) -> Json:
        kind, field = _DELTAS[passage.kind]
        delta = {"type": kind, field: text}
        return {"type": "content_block_delta", "index": passage.index, "delta": delta}

    def close(self, passage: Passage) -> list[Json]:
        stop = {"type": "content_block_stop", "index": passage.index}
        if passage.kind is not PartKind.REASONING:
            return [stop]
        delta = {"type": "signature_delta", "signature": passage.seal}
        return [{"type": "content_block_delta", "index": passage.index, "delta": delta}, stop]

    def finish(self, passages: list[Passage], ending: Ending) -> list[Json]:
        finish = {
            "type": "message_delta",
            "delta": _stop(passages, ending),
            "usage": _usage(ending),
        }
        return [finish, {"type": "message_stop"}]

    def whole(self, passages: list[Passage], ending: Ending) -> Json:
        content = [_block(each, each.text, each.seal) for each in passages if each.closed]
        return (
            self._message | _stop(passages, ending) | {"content": content, "usage": _usage(ending)}
        )


def _block(passage: Passage, text: str, seal: str) -> Json:
    if passage.kind is PartKind.TEXT:
        return {"type": "text", "text": text}
    if passage.kind is PartKind.REASONING:
        return {"type": "thinking", "thinking": text, "signature": seal}
    call = {"type": "tool_use", "id": passage.call_id, "name": passage.tool.name}
    return {**call, "input": json.object_as_written(text) if text else {}}


def _stop(passages: list[Passage], ending: Ending) -> Json:
    """The format has no block for a refusal: its words are text, and the stop reason tells."""
    if ending.stop is not Stop.CALLS and any(each.refuses for each in passages):
        return {"stop_reason": "refusal", "stop_sequence": None}
    return {"stop_reason": _REASONS[ending.stop], "stop_sequence": ending.sequence}


def _usage(ending: Ending) -> Json:
    details = {"thinking_tokens": ending.reasoning_tokens}
    return messages_usage(ending.usage) | {"output_tokens_details": details}
