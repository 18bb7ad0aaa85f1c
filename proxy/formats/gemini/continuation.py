"""Adding another target's text to a Gemini stream that is under way, and then ending it."""

from proxy.core.request import Request
from proxy.core.stream import End, Finish, Frame, PartDelta, PartKind
from proxy.core.usage import Usage
from proxy.formats import sse
from proxy.formats.base import Json
from proxy.formats.gemini.client import chunk, gemini_usage
from proxy.formats.gemini.parts import field, pick


class GeminiExtender:
    def __init__(self, request: Request) -> None:
        self._head: Json = {}

    @staticmethod
    def is_plain_text(request: Request) -> bool:
        return pick(field(request, "generationConfig"), "responseModalities") in (None, ["TEXT"])

    @staticmethod
    def message(message: Json) -> Json:
        role = "model" if message["role"] == "assistant" else "user"
        return {"role": role, "parts": [{"text": message["content"]}]}

    def watch(self, payload: Json) -> None:
        self._head |= {
            key: payload[key] for key in ("modelVersion", "responseId") if key in payload
        }

    def text(self, text: str) -> list[Frame]:
        payload = chunk(self._head, [{"text": text}])
        return [Frame(sse.unnamed(payload), [PartDelta(0, PartKind.TEXT, text)], payload)]

    def finish(self, finish: Finish, payload: Json, usage: Usage) -> list[Frame]:
        head = {**self._head, "usageMetadata": gemini_usage(usage)}
        reason = "SAFETY" if finish.cause else finish.reason
        last = chunk(head, [{"text": ""}], finishReason=reason)
        return [Frame(sse.unnamed(last), [usage, finish, End()], last)]
