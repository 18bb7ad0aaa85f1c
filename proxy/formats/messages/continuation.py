"""Adding another target's text to a Messages stream that is under way, and then ending it."""

from proxy.core.request import Request
from proxy.core.stream import End, Finish, Frame, PartDelta, PartEnd, PartKind, PartStart
from proxy.core.usage import Usage
from proxy.formats import sse
from proxy.formats.base import Json, count
from proxy.formats.messages.usage import messages_usage


class MessagesExtender:
    def __init__(self, request: Request) -> None:
        self._index = -1
        self._open = False

    @staticmethod
    def message(message: Json) -> Json:
        return message

    @staticmethod
    def is_plain_text(request: Request) -> bool:
        return True

    def watch(self, payload: Json) -> None:
        if payload.get("type") in ("content_block_start", "content_block_stop"):
            self._index, self._open = count(payload.get("index")), "content_block" in payload

    def text(self, text: str) -> list[Frame]:
        frames = []
        if not self._open:
            self._index, self._open = self._index + 1, True
            start = PartStart(self._index, PartKind.TEXT)
            frames.append(self._block(start, "start", content_block={"type": "text", "text": ""}))
        piece = PartDelta(self._index, PartKind.TEXT, text)
        return [*frames, self._block(piece, "delta", delta={"type": "text_delta", "text": text})]

    def finish(self, finish: Finish, payload: Json, usage: Usage) -> list[Frame]:
        last = {**payload, "usage": messages_usage(usage)}
        return [
            *([self._block(PartEnd(self._index), "stop")] if self._open else []),
            Frame(sse.named(last), [usage, finish], last),
            Frame(sse.named({"type": "message_stop"}), [End()]),
        ]

    def _block(self, event: PartStart | PartDelta | PartEnd, stage: str, **fields: object) -> Frame:
        payload = {"type": f"content_block_{stage}", "index": self._index, **fields}
        return Frame(sse.named(payload), [event], payload)
