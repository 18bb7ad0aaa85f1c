"""Adding another target's text to a chat stream that is under way, and then ending it."""

from proxy.core.request import Request
from proxy.core.stream import End, Finish, Frame, PartDelta, PartKind
from proxy.core.usage import Usage
from proxy.formats import json, sse
from proxy.formats.base import Json
from proxy.formats.chat.usage import chat_usage, wants_usage

END_MARKER = b"data: [DONE]\n\n"


class ChatExtender:
    def __init__(self, request: Request) -> None:
        self._wants_usage = wants_usage(request)
        self._last: Json = {}

    @staticmethod
    def message(message: Json) -> Json:
        return message

    @staticmethod
    def is_plain_text(request: Request) -> bool:
        return not json.field(request.fields, "functions")

    def watch(self, payload: Json) -> None:
        self._last = payload if payload.get("id") else self._last

    def text(self, text: str) -> list[Frame]:
        choice = {"index": 0, "delta": {"content": text}, "finish_reason": None}
        return [self._chunk(PartDelta(0, PartKind.TEXT, text), choices=[choice])]

    def finish(self, finish: Finish, payload: Json, usage: Usage) -> list[Frame]:
        choice = {"index": 0, "delta": {}, "finish_reason": finish.reason}
        frames = [self._chunk(finish, choices=[choice])]
        if self._wants_usage:
            frames.append(self._chunk(usage, choices=[], usage=chat_usage(usage)))
        return [*frames, Frame(END_MARKER, [End()])]

    def _chunk(self, event: PartDelta | Finish | Usage, /, **fields: object) -> Frame:
        head = {key: self._last.get(key) for key in ("id", "object", "created", "model")}
        return Frame(sse.unnamed(head | fields), [event], head | fields)
