"""Google's generateContent."""

import base64
import json
from collections.abc import Iterator

from proxy.simulator.formats.base import Format
from proxy.simulator.parts import Part
from proxy.simulator.wire import Json, encode

SIGNATURE_START = b"\xfb\xef\xff"
"""In base64 it is `++//`, which Google's Python SDK sends back as `--__`."""

# HTTP status: Google's status and message.
_ERRORS = {
    400: ("INVALID_ARGUMENT", "Request contains an invalid argument."),
    401: ("UNAUTHENTICATED", "Request had invalid authentication credentials."),
    403: ("PERMISSION_DENIED", "The caller does not have permission."),
    404: ("NOT_FOUND", "The model is not found for this API version."),
    429: ("RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
    500: ("INTERNAL", "An internal error has occurred."),
    503: ("UNAVAILABLE", "The model is overloaded. Please try again later."),
    504: ("DEADLINE_EXCEEDED", "Deadline expired before operation could complete."),
}
_ABORTED = "MALFORMED_RESPONSE"


class Gemini(Format):
    end_marker = b""
    garbage = b'data: {"candidates": [<garbage>\r\n\r\n'

    @classmethod
    def error(cls, status: int, tag: str, message: str | None = None) -> Json:
        name, usual = _ERRORS.get(status) or _ERRORS[500 if status >= 500 else 400]
        return {"error": {"code": status, "message": message or usual, "status": name}}

    def whole(self, *, finished: bool = True) -> Json:
        parts = [self._part(part, part.whole) for part in self.parts]
        if parts and not self.has_calls:
            parts[-1] |= self._signature
        return self._response(parts, self._reason if finished else None) | self._usage

    def whole_aborted(self) -> Json:
        whole = self.whole()
        whole["candidates"][0]["finishReason"] = _ABORTED
        return whole

    def whole_empty(self) -> Json:
        return self._response([], "STOP")

    def pieces(self) -> Iterator[bytes]:
        """A call comes whole, with its last piece. Its other pieces are no bytes at all."""
        for part in self.parts:
            for left, piece in zip(range(len(part.pieces), 0, -1), part.pieces, strict=True):
                yield b"" if part.kind == "call" and left > 1 else self._delta(part, piece)

    def overloaded(self) -> bytes:
        return json.dumps(self.error(self.overloaded_status, self.tag), indent=2).encode() + b"\n"

    def aborted(self) -> bytes:
        return _event(self._response([], _ABORTED) | self._usage)

    def empty(self) -> bytes:
        return _event(self.whole_empty())

    def _delta(self, part: Part, piece: str) -> bytes:
        usage = {"promptTokenCount": self.input_tokens, "totalTokenCount": self.input_tokens}
        return _event(self._response([self._part(part, piece)]) | {"usageMetadata": usage})

    def _finish(self) -> bytes:
        last = {"text": ""} | ({} if self.has_calls else self._signature)
        return _event(self._response([last], self._reason) | self._usage)

    def _response(self, parts: list[Json], reason: str | None = None) -> Json:
        content = {"parts": parts, "role": "model"} if parts else {"role": "model"}
        candidate = {"content": content, "index": 0} | ({"finishReason": reason} if reason else {})
        return {"candidates": [candidate], "modelVersion": self.model, "responseId": self.tag}

    def _part(self, part: Part, text: str) -> Json:
        if part.kind != "call":
            return {"text": text, "thought": True} if part.kind == "reasoning" else {"text": text}
        call: Json = {"name": part.call.name, "args": part.arguments}
        if part.call.id:
            call["id"] = part.call.id
        is_first = part is next(each for each in self.parts if each.kind == "call")
        return {"functionCall": call} | (self._signature if is_first else {})

    @property
    def _signature(self) -> Json:
        signature = base64.b64encode(SIGNATURE_START + f"signed_{self.tag}".encode())
        return {"thoughtSignature": signature.decode()}

    @property
    def _reason(self) -> str:
        return "MAX_TOKENS" if self.at_limit else "STOP"

    @property
    def _usage(self) -> Json:
        counts = {
            "promptTokenCount": self.input_tokens,
            "candidatesTokenCount": self.length - self._reasoning_tokens,
            "thoughtsTokenCount": self._reasoning_tokens,
            "totalTokenCount": self.input_tokens + self.length,
        }
        return {"usageMetadata": {name: count for name, count in counts.items() if count}}


def _event(value: Json) -> bytes:
    return b"data: %b\r\n\r\n" % encode(value)
