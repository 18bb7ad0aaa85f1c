"""Messages events to neutral events."""

from proxy.core.stream import (
    End,
    Finish,
    Frame,
    PartDelta,
    PartEnd,
    PartKind,
    PartStart,
    Runnable,
    Start,
    StreamEvent,
)
from proxy.formats import finishes, sse
from proxy.formats.arguments import as_text
from proxy.formats.base import Json, MalformedError, count, members, objects, string
from proxy.formats.usage import MessagesUsage

_KINDS = {
    "text": PartKind.TEXT,
    "thinking": PartKind.REASONING,
    "redacted_thinking": PartKind.REASONING,
    "tool_use": PartKind.TOOL_CALL,
}


class MessagesDecoder:
    def __init__(self) -> None:
        self._open: dict[int, PartKind] = {}
        self._usage = MessagesUsage()
        self._called = False
        self._inputs: dict[int, str] = {}
        """Those that came with their block's start. Any pieces that follow replace them."""

    def decode(self, payload: Json) -> list[StreamEvent]:
        index = count(payload.get("index"))
        match payload["type"]:
            case "content_block_delta":
                return self._delta(index, payload["delta"])
            case "content_block_start":
                return self._start(index, payload["content_block"])
            case "content_block_stop":
                return self._stop(index)
            case "message_start":
                usage = self._usage.update(payload["message"].get("usage"))
                blocks = [
                    it
                    for it in objects(payload["message"].get("content"))
                    if string(it.get("type"))
                ]
                return [Start(), usage, *self.whole(blocks)]
            case "message_delta":
                reason = string(members(payload.get("delta")).get("stop_reason"))
                usage = self._usage.update(payload.get("usage"))
                return [usage, finishes.failure(reason) or Finish(reason)] if reason else [usage]
            case "message_stop":
                return [End()]
        return []

    def piece(self, payload: Json) -> PartDelta | None:
        if payload["type"] != "content_block_delta" or self._inputs:
            return None
        index, delta = payload.get("index"), payload["delta"]
        text = delta.get("text") or delta.get("thinking")
        if text and type(text) is str and type(index) is int and index in self._open:
            return PartDelta(index, self._open[index], text)
        return None

    def whole(self, blocks: list[Json]) -> list[StreamEvent]:
        """Blocks that are not streamed, which an opening may hold too."""
        return [
            event
            for index, block in enumerate(blocks)
            for event in (*self._start(index, block), *self._stop(index))
        ]

    def conclude(self, trusted: bool) -> list[Frame]:
        if not trusted or PartKind.TOOL_CALL in self._open.values():
            return []
        delta = {"stop_reason": "tool_use" if self._called else "end_turn", "stop_sequence": None}
        usage = {"output_tokens": self._usage.output}
        missing: list[Json] = [{"type": "content_block_stop", "index": it} for it in self._open]
        missing.append({"type": "message_delta", "delta": delta, "usage": usage})
        return [Frame(sse.named(each), self.decode(each), each) for each in missing]

    def _start(self, index: int, block: Json) -> list[StreamEvent]:
        kind = self._open[index] = _KINDS.get(block["type"], PartKind.OTHER)
        self._called = self._called or kind is PartKind.TOOL_CALL
        start = PartStart(index, kind, string(block.get("id")), string(block.get("name")))
        if kind is PartKind.TOOL_CALL and block.get("input"):
            self._inputs[index] = as_text(block["input"])
        text = string(block.get("text") or block.get("thinking"))
        return [start, PartDelta(index, kind, text)] if text or block.get("data") else [start]

    def _delta(self, index: int, delta: Json) -> list[StreamEvent]:
        text = string(delta.get("text") or delta.get("thinking") or delta.get("partial_json"))
        if self._inputs and text:
            self._inputs.pop(index, None)
        if text or any(value for key, value in delta.items() if key != "type"):
            return [PartDelta(index, self._open.get(index) or PartKind.TEXT, text)]
        return []

    def _stop(self, index: int) -> list[StreamEvent]:
        if (kind := self._open.pop(index, None)) is not PartKind.TOOL_CALL:
            return [PartEnd(index)]
        given = self._inputs.pop(index, "")
        return [*([PartDelta(index, kind, given)] if given else []), Runnable(), PartEnd(index)]


def decode_answer(body: Json) -> list[StreamEvent]:
    if string(body.get("type")).startswith(("message_", "content_block")):
        raise MalformedError("the reply is an event of a stream, not an answer")
    if not isinstance(body.get("content"), list):
        raise MalformedError("the answer has no content")
    if not (body["content"] or body.get("stop_reason")):
        raise MalformedError("the answer is empty, with no stop reason")
    decoder = MessagesDecoder()
    finish = {"type": "message_delta", "delta": body, "usage": body.get("usage")}
    return decoder.whole(body["content"]) + decoder.decode(finish)
