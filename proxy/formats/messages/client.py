"""What a messages client is sent."""

from collections.abc import Iterator

from proxy.core.failure import ProxyError
from proxy.core.mark import MARK
from proxy.core.request import Request
from proxy.core.stream import Finish, Frame, PartDelta, PartEnd, PartKind, PartStart, Start
from proxy.core.usage import Usage
from proxy.formats import sse
from proxy.formats.base import Json, members, objects, retry_advice, string

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def error_body(error: ProxyError) -> Json:
    general = "api_error" if error.status >= 500 else "invalid_request_error"
    kind = _ERROR_TYPES.get(error.status, general)
    details = {"error_code": error.code}
    return {"type": "error", "error": {"type": kind, "message": error.message, "details": details}}


def is_error_body(body: Json) -> bool:
    error = members(body.get("error"))
    return body.get("type") == "error" and isinstance(error.get("message"), str)


def text_block(index: int, text: str) -> list[Json]:
    empty, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    return [
        {"type": "content_block_start", "index": index, "content_block": empty},
        {"type": "content_block_delta", "index": index, "delta": delta},
        {"type": "content_block_stop", "index": index},
    ]


def as_events(content: object) -> Iterator[Json]:
    for index, block in enumerate(it for it in objects(content) if string(it.get("type"))):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_stop", "index": index}


class MessagesEncoder:
    def __init__(self, request: Request, request_id: str) -> None:
        self._id = f"msg_{MARK}{request_id}"
        self._model = request.model
        self._opened = False
        self._finished = False
        self._open_blocks: dict[int, PartKind] = {}
        self._blocks = 0
        self._has_text = False
        self._output_tokens = 0
        self._owed_usage: Json = {}

    def forward(self, frame: Frame) -> bytes:
        payload = frame.payload
        for event in frame.events:
            if type(event) is PartDelta:  # Nearly every event, and `match` is slow.
                self._has_text = self._has_text or event.kind is PartKind.TEXT
                continue
            match event:
                case PartStart(index=index, kind=kind):
                    self._open_blocks[index], self._blocks = kind, index + 1
                case PartEnd(index=index):
                    self._open_blocks.pop(index, None)
                case Usage(output=output):
                    self._output_tokens = output
                case Start() if self._opened:
                    # A second opening would crash the SDKs, so its usage goes with the finish.
                    self._owed_usage = members(payload["message"].get("usage"))
                    return b"".join(map(sse.named, as_events(payload["message"].get("content"))))
                case Start():
                    self._opened = True
                case Finish():
                    self._finished = True
                    if self._owed_usage:
                        return sse.named({**payload, "usage": self._whole_usage(payload)})
        if payload and not frame.raw.startswith(b"event:") and not sse.parse(frame.raw)[0]:
            return sse.named(payload)
        return frame.raw

    def heartbeat(self) -> bytes:
        for index, kind in self._open_blocks.items():
            if kind is PartKind.TOOL_CALL:  # It stays open for as long as later calls take.
                nothing = {"type": "input_json_delta", "partial_json": ""}
                return sse.named({"type": "content_block_delta", "index": index, "delta": nothing})
        if self._open_blocks or self._finished:
            return b""
        delta = {"stop_reason": None, "stop_sequence": None}
        usage = {"output_tokens": self._output_tokens}
        return self._opening() + sse.named(
            {"type": "message_delta", "delta": delta, "usage": usage}
        )

    def error(self, error: ProxyError) -> bytes:
        body = error_body(error)
        body["error"]["message"] = retry_advice(error)
        if error.retryable:
            body["error"]["type"] = "overloaded_error"
        elif error.status >= 500:
            body["error"]["type"] = "invalid_request_error"
        return (self._completed_text(error.message) if error.final_error else b"") + sse.named(body)

    def _completed_text(self, text: str) -> bytes:
        """Claude Code asks again, unstreamed, if an error comes with no completed text."""
        open_text = [index for index, kind in self._open_blocks.items() if kind is PartKind.TEXT]
        events: list[Json] = [{"type": "content_block_stop", "index": each} for each in open_text]
        if not self._has_text:
            events += text_block(self._blocks, text)
        return self._opening() + b"".join(map(sse.named, events))

    def _opening(self) -> bytes:
        if self._opened:
            return b""
        self._opened = True
        message: Json = {
            "id": self._id,
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }
        return sse.named({"type": "message_start", "message": message})

    def _whole_usage(self, finish: Json) -> Json:
        final = members(finish.get("usage"))
        return self._owed_usage | {key: value for key, value in final.items() if value is not None}
