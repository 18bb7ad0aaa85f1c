"""Messages events to neutral events."""

from proxy.core.stream import (
    End,
    Finish,
    Frame,
    OpaqueState,
    PartDelta,
    PartEnd,
    PartJoin,
    PartKind,
    PartStart,
    Runnable,
    Start,
    StreamEvent,
    Untranslatable,
)
from proxy.formats import finishes, sse
from proxy.formats.arguments import as_text
from proxy.formats.base import Json, MalformedError, count, members, objects, string
from proxy.formats.conversion.draft import Draft
from proxy.formats.conversion.losses import CITATIONS
from proxy.formats.messages.usage import MessagesUsage

_KINDS = {
    "text": PartKind.TEXT,
    "thinking": PartKind.REASONING,
    "redacted_thinking": PartKind.REASONING,
    "tool_use": PartKind.TOOL_CALL,
}


class MessagesDecoder:
    def __init__(self, with_state: bool) -> None:
        self._with_state = with_state
        self._thinking: dict[int, Draft] = {}
        """Each block as it will be wanted back."""
        self._cited: dict[int, bool] = {}
        """Of each text block."""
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
                usage = self._usage.update(payload.get("usage"))
                delta = members(payload.get("delta"))
                return [usage, _finish(delta)] if string(delta.get("stop_reason")) else [usage]
            case "message_stop":
                return [End()]
        return []

    def piece(self, payload: Json) -> PartDelta | None:
        if payload["type"] != "content_block_delta" or self._inputs or self._thinking:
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
        events: list[StreamEvent] = [start]
        if kind is PartKind.TEXT:
            citations = block.get("citations")  # A stream's begin empty.
            events += self._cite(index, isinstance(citations, list), citations)
        elif kind is PartKind.OTHER:
            events.append(Untranslatable(string(block["type"])))
        elif kind is PartKind.REASONING and self._with_state:
            self._thinking[index] = Draft(block)
        text = string(block.get("text") or block.get("thinking"))
        return [*events, PartDelta(index, kind, text)] if text or block.get("data") else events

    def _cite(self, index: int, is_cited: bool, citations: object) -> list[StreamEvent]:
        events: list[StreamEvent] = [Untranslatable(CITATIONS)] if citations else []
        if index - 1 in self._cited and (is_cited or self._cited[index - 1]):
            events.append(PartJoin(index))
        self._cited[index] = is_cited
        return events

    def _delta(self, index: int, delta: Json) -> list[StreamEvent]:
        text = string(delta.get("text") or delta.get("thinking") or delta.get("partial_json"))
        if self._inputs and text:
            self._inputs.pop(index, None)
        if not (text or any(value for key, value in delta.items() if key != "type")):
            return []
        if draft := self._thinking.get(index):
            for key in delta.keys() & {"thinking", "signature"}:
                draft.extend(key, delta[key])
        piece = PartDelta(index, self._open.get(index) or PartKind.TEXT, text)
        if index in self._cited and (citation := delta.get("citation")):
            return [*self._cite(index, True, citation), piece]
        return [piece]

    def _stop(self, index: int) -> list[StreamEvent]:
        kind = self._open.pop(index, None)
        if draft := self._thinking.pop(index, None):
            return [OpaqueState(index, draft.whole()), PartEnd(index)]
        if kind is not PartKind.TOOL_CALL:
            return [PartEnd(index, final=kind is not PartKind.TEXT)]
        given = self._inputs.pop(index, "")
        return [*([PartDelta(index, kind, given)] if given else []), Runnable(), PartEnd(index)]


def _finish(delta: Json) -> StreamEvent:
    reason, sequence = delta["stop_reason"], string(delta.get("stop_sequence"))
    explanation = string(members(delta.get("stop_details")).get("explanation"))
    return finishes.failure(reason) or Finish(reason, "", sequence, explanation)


def decode_answer(body: Json, with_state: bool) -> list[StreamEvent]:
    if string(body.get("type")).startswith(("message_", "content_block")):
        raise MalformedError("the reply is an event of a stream, not an answer")
    if not isinstance(body.get("content"), list):
        raise MalformedError("the answer has no content")
    if not (body["content"] or body.get("stop_reason")):
        raise MalformedError("the answer is empty, with no stop reason")
    decoder = MessagesDecoder(with_state)
    finish = {"type": "message_delta", "delta": body, "usage": body.get("usage")}
    return decoder.whole(body["content"]) + decoder.decode(finish)
