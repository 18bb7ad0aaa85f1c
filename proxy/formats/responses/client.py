"""What a responses client is sent."""

from proxy.core.failure import ProxyError
from proxy.core.mark import MARK
from proxy.core.request import Request
from proxy.core.stream import Frame
from proxy.core.usage import Usage
from proxy.formats import json, sse, usage
from proxy.formats.base import Json, members, retry_advice

# Codex retries a failed response unless its code is one of these.
_FINAL_CODES = ("context_length_exceeded", "invalid_prompt")


def text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def responses_usage(used: Usage) -> Json:
    return usage.write(used, "input_tokens", "output_tokens")


class ResponsesEncoder:
    def __init__(self, request: Request, request_id: str) -> None:
        self._request = request
        self._id = f"resp_{MARK}{request_id}"
        self._response: Json | None = None
        """The response as it was announced to the client."""
        self._sequence = 0
        self._rewriting = False

    def forward(self, frame: Frame) -> bytes:
        payload = frame.payload
        if not payload:
            return frame.raw
        if payload["type"] == "response.created":
            if self._response is not None:
                return b""
            self._response = members(payload["response"])
        if self._rewriting or not frame.raw:
            return self._event(payload)
        number = payload.get("sequence_number")
        self._sequence = (number if type(number) is int else self._sequence) + 1
        return frame.raw

    def heartbeat(self) -> bytes:
        # Announcing an id of our own would break `previous_response_id` for a stored response.
        if self._response is None and json.field(self._request.fields, "store") is not False:
            return b""
        opening = self._opening()
        return opening + self._event({"type": "response.in_progress", "response": self._response})

    def error(self, error: ProxyError) -> bytes:
        """The SDKs raise only on a nested `error`, and Codex heeds only `response.failed`."""
        if error.retryable:
            kind = code = "server_error"
        else:
            kind = "invalid_request_error"
            code = error.code if error.code in _FINAL_CODES else "invalid_prompt"
        cause = {"code": code, "message": retry_advice(error)}
        opening = self._opening()
        failed = {**members(self._response), "status": "failed", "error": cause}
        return (
            opening
            + self._event({"type": "error", **cause, "error": {"type": kind, **cause}})
            + self._event({"type": "response.failed", "response": failed})
        )

    def _opening(self) -> bytes:
        if self._response is not None:
            return b""
        self._response = {
            "id": self._id,
            "object": "response",
            "created_at": 0,
            "status": "in_progress",
            "model": self._request.model,
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        return self._event({"type": "response.created", "response": self._response})

    def _event(self, payload: Json) -> bytes:
        """Once the proxy has added an event, it numbers all the rest."""
        self._rewriting = True
        payload = {**payload, "sequence_number": self._sequence}
        self._sequence += 1
        if self._response and isinstance(payload.get("response"), dict):
            payload["response"] = {**payload["response"], "id": self._response.get("id")}
        return sse.named(payload)
