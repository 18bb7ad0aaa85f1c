"""The tool calls in messages events."""

from collections.abc import Sequence

from proxy.core.stream import Frame
from proxy.formats import sse
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.calls import Denials, SeenCall
from proxy.formats.messages.client import text_block
from proxy.formats.messages.decode_response import MessagesDecoder


class MessagesCalls:
    def __init__(self) -> None:
        self._all: list[SeenCall] = []
        self._by_index: dict[int, SeenCall] = {}

    def scan(self, payload: Json) -> Sequence[SeenCall]:
        kind = payload.get("type")
        if kind in ("content_block_delta", "content_block_stop"):
            if (call := self._by_index.get(count(payload.get("index")))) is None:
                return ()
            call.extend(members(payload.get("delta")).get("partial_json"))
            call.complete = call.complete or kind == "content_block_stop"
            return [call]
        if kind == "content_block_start":
            block, index = members(payload.get("content_block")), count(payload.get("index"))
            if block.get("type") != "tool_use":
                return ()
            self._by_index[index] = self._new(block, complete=False)
            return [self._by_index[index]]
        blocks = objects(message_in(payload).get("content"))
        return [self._new(it, complete=True) for it in blocks if it.get("type") == "tool_use"]

    def rewrite(self, frame: Frame, calls: Sequence[SeenCall], denials: Denials) -> list[Frame]:
        payload = frame.payload
        kind = string(payload.get("type"))
        if kind.startswith("content_block"):
            if not calls or calls[0] not in denials:
                return [frame]
            if kind != "content_block_start":
                return []
            decode = MessagesDecoder(with_state=False).decode
            block = text_block(count(payload.get("index")), denials[calls[0]])
            return [Frame(sse.named(each), decode(each), each) for each in block]

        if kind == "message_delta":
            payload = {
                **payload,
                "delta": self._with_true_stop(members(payload.get("delta")), denials),
            }
        elif calls:
            message, remaining = message_in(payload), iter(calls)
            content = [
                {"type": "text", "text": denials[call]}
                if block.get("type") == "tool_use" and (call := next(remaining)) in denials
                else block
                for block in objects(message["content"])
            ]
            message = self._with_true_stop({**message, "content": content}, denials)
            payload = {**payload, "message": message} if kind == "message_start" else message
        if payload == frame.payload:
            return [frame]
        return [Frame(sse.named(payload), frame.events, payload)]

    def _new(self, block: Json, *, complete: bool) -> SeenCall:
        call = SeenCall(string(block.get("id")), string(block.get("name")), complete=complete)
        call.extend(block.get("input"))
        self._all.append(call)
        return call

    def _with_true_stop(self, holder: Json, denials: Denials) -> Json:
        none_left = all(call in denials for call in self._all)
        if none_left and holder.get("stop_reason") == "tool_use":
            return {**holder, "stop_reason": "end_turn"}
        return holder


def message_in(payload: Json) -> Json:
    """An unstreamed answer is a message, and an opening holds one that may have content."""
    return members(payload.get("message")) if payload.get("type") == "message_start" else payload
