"""Anthropic Messages."""

from proxy.simulator.formats.base import Format
from proxy.simulator.parts import Part
from proxy.simulator.wire import Json, event

# Status: type and message.
_ERRORS = {
    400: ("invalid_request_error", "The request is not valid."),
    401: ("authentication_error", "invalid x-api-key"),
    402: ("billing_error", "Your credit balance is too low."),
    403: ("permission_error", "Your API key may not use this resource."),
    404: ("not_found_error", "model: not found"),
    413: ("request_too_large", "Request exceeds the maximum allowed number of bytes."),
    429: ("rate_limit_error", "This request would exceed your rate limit."),
    500: ("api_error", "Internal server error"),
    504: ("timeout_error", "Request timed out"),
    529: ("overloaded_error", "Overloaded"),
}

_ABORTED = "schema_enforcement_failed"

# Kind of part: the delta's type, and its field.
_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


class Messages(Format):
    request_id_header = "request-id"
    end_marker = event({"type": "message_stop"})
    garbage = b'event: content_block_delta\ndata: {"type": <garbage>\n\n'
    overloaded_status = 529

    @classmethod
    def error(cls, status: int, tag: str, message: str | None = None) -> Json:
        kind, usual = _ERRORS.get(status) or _ERRORS[500 if status >= 500 else 400]
        error = {"type": kind, "message": message or usual}
        return {"type": "error", "error": error, "request_id": f"req_{tag}"}

    def whole(self, *, finished: bool = True) -> Json:
        return self._message(self.length) | {
            "content": [self._block(part, done=True) for part in self.parts],
            "stop_reason": self._stop_reason if finished else None,
        }

    def overloaded(self) -> bytes:
        return self._event(self.error(self.overloaded_status, self.tag))

    def aborted(self) -> bytes:
        return self._ending(_ABORTED)

    def whole_aborted(self) -> Json:
        return self.whole() | {"stop_reason": _ABORTED}

    def empty(self) -> bytes:
        message = self._message(0) | {"usage": {"input_tokens": 0, "output_tokens": 0}}
        return self._event({"type": "message_start", "message": message}) + self._ending(
            "end_turn", 0
        )

    def _start(self) -> bytes:
        # Anthropic already counts a token here, which catches readers that add up the usages.
        message = self._message(output_tokens=min(1, self.length))
        return self._event({"type": "message_start", "message": message}) + self._event(
            {"type": "ping"}
        )

    def _open(self, part: Part) -> bytes:
        block = self._block(part, done=False)
        return self._event(
            {"type": "content_block_start", "index": part.index, "content_block": block}
        )

    def _delta(self, part: Part, piece: str) -> bytes:
        kind, field = _DELTAS[part.kind]
        return self._block_delta(part, {"type": kind, field: piece})

    def _close(self, part: Part) -> bytes:
        stop = self._event({"type": "content_block_stop", "index": part.index})
        if part.kind != "reasoning":
            return stop
        return (
            self._block_delta(part, {"type": "signature_delta", "signature": self._signature})
            + stop
        )

    def _finish(self) -> bytes:
        return self._ending(self._stop_reason, self.length)

    def _ending(self, reason: str, output_tokens: int = 1) -> bytes:
        delta = {"stop_reason": reason, "stop_sequence": None}
        usage = {"output_tokens": output_tokens}
        return (
            self._event({"type": "message_delta", "delta": delta, "usage": usage}) + self.end_marker
        )

    def _message(self, output_tokens: int) -> Json:
        return {
            "id": f"msg_{self.tag}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {
                "input_tokens": self.input_tokens,
                "cache_creation_input_tokens": 0,
                "cache_read_input_tokens": 0,
                "output_tokens": output_tokens,
            },
        }

    def _block(self, part: Part, *, done: bool) -> Json:
        whole = part.whole if done else ""
        if part.kind == "text":
            return {"type": "text", "text": whole}
        if part.kind == "reasoning":
            signature = self._signature if done else ""
            return {"type": "thinking", "thinking": whole, "signature": signature}
        return {
            "type": "tool_use",
            "id": part.call.id or f"toolu_{self.tag}_{part.index}",
            "name": part.call.name,
            "input": part.arguments if done else {},
        }

    @property
    def _signature(self) -> str:
        return f"signed_{self.tag}"

    @property
    def _stop_reason(self) -> str:
        return "max_tokens" if self.at_limit else "tool_use" if self.has_calls else "end_turn"

    def _block_delta(self, part: Part, delta: Json) -> bytes:
        return self._event({"type": "content_block_delta", "index": part.index, "delta": delta})

    def _event(self, value: Json) -> bytes:
        return event(value)
