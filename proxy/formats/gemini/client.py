"""What a Gemini client is sent."""

from proxy.core.failure import ProxyError
from proxy.core.request import Request
from proxy.core.stream import Frame
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import Json, members

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    504: "DEADLINE_EXCEEDED",
}
_ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo"


def error_body(error: ProxyError, status: int | None = None) -> Json:
    status = status or error.status
    name = _STATUSES.get(status, "UNAVAILABLE" if status >= 500 else "INVALID_ARGUMENT")
    details = [{"@type": _ERROR_INFO, "reason": error.code, "domain": "backstay"}]
    return {"error": {"code": status, "message": error.message, "status": name, "details": details}}


def is_error_body(body: Json) -> bool:
    error = members(body.get("error"))
    return isinstance(error.get("message"), str) and type(error.get("code")) is int


def gemini_usage(usage: Usage) -> Json:
    tokens = usage.of_answer
    thoughts = min(usage.bill.reasoning, tokens.output)
    optional = {"cachedContentTokenCount": tokens.cache_read, "thoughtsTokenCount": thoughts}
    return {
        "promptTokenCount": tokens.prompt,
        "candidatesTokenCount": tokens.output - thoughts,
        "totalTokenCount": tokens.total,
        **{name: number for name, number in optional.items() if number},
    }


def chunk(head: Json, parts: list[Json], **ending: object) -> Json:
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **ending}
    return {"candidates": [candidate], **head}


class GeminiEncoder:
    def __init__(self, request: Request, request_id: str) -> None:
        pass

    def forward(self, frame: Frame) -> bytes:
        """A comment is left out, since Google's SDKs take one for broken JSON."""
        return frame.raw if frame.payload else b""

    def heartbeat(self) -> bytes:
        return b""

    def error(self, error: ProxyError) -> bytes:
        """As bare JSON, which is how Google sends one and the only form that its SDKs all raise on.

        They go by its status alone to decide on a retry.
        """
        lasting = 400 if error.status >= 500 or error.status == 429 else error.status
        return json.dumps(error_body(error, 503 if error.retryable else lasting)) + b"\n"
