"""Amazon Bedrock: its own Converse, and Claude's messages inside its envelope."""

import base64

from proxy.simulator import eventstream
from proxy.simulator.formats.base import Format
from proxy.simulator.formats.messages import Messages
from proxy.simulator.parts import Part
from proxy.simulator.steps import INPUT_TOKENS
from proxy.simulator.wire import Json, encode

# Status: name and message.
_ERRORS = {
    400: ("ValidationException", "The request is not valid."),
    403: ("AccessDeniedException", "You don't have access to the model with the specified ID."),
    404: ("ResourceNotFoundException", "Could not resolve the foundation model."),
    408: ("ModelTimeoutException", "Model has timed out in processing the request."),
    424: ("ModelErrorException", "The system encountered an unexpected error during processing."),
    429: ("ThrottlingException", "Too many requests, please wait before trying again."),
    500: ("InternalServerException", "The server encountered an internal error."),
    503: ("ServiceUnavailableException", "The model is overloaded. Try your request again."),
}
_ERRORS[401] = _ERRORS[403]
_ABORTED = "malformed_model_output"


class Bedrock(Format):
    request_id_header = "x-amzn-requestid"
    stream_type = eventstream.CONTENT_TYPE
    overloaded_status = 503

    @classmethod
    def error(cls, status: int, tag: str, message: str | None = None) -> Json:
        return {"message": message or _error(status)[1]}

    @classmethod
    def error_headers(cls, status: int) -> dict[str, str]:
        namespace = "http://internal.amazon.com/coral/com.amazon.bedrock/"
        return {"x-amzn-errortype": f"{_error(status)[0]}:{namespace}"}

    def overloaded(self) -> bytes:
        error = self.error(self.overloaded_status, self.tag)
        return eventstream.exception("serviceUnavailableException", error)


def _error(status: int) -> tuple[str, str]:
    return _ERRORS.get(status) or _ERRORS[500 if status >= 500 else 400]


def _chunk(value: Json) -> bytes:
    return eventstream.event("chunk", {"bytes": base64.b64encode(encode(value)).decode()})


class BedrockClaude(Bedrock, Messages):
    end_marker = _chunk({"type": "message_stop"})
    garbage = eventstream.corrupted(_chunk({"type": "ping"}))

    def _event(self, value: Json) -> bytes:
        return b"" if value["type"] == "ping" else _chunk(value)


def _totals(input_tokens: int, output_tokens: int) -> Json:
    usage = {"inputTokens": input_tokens, "outputTokens": output_tokens}
    return {"usage": usage | {"totalTokens": sum(usage.values())}, "metrics": {"latencyMs": 1}}


class Converse(Bedrock):
    end_marker = eventstream.event("metadata", _totals(INPUT_TOKENS, 1))
    garbage = eventstream.corrupted(
        eventstream.event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "?"}})
    )

    def whole(self, *, finished: bool = True) -> Json:
        message = {"role": "assistant", "content": [self._block(part) for part in self.parts]}
        stop = {"stopReason": self._stop_reason} if finished else {}
        return {"output": {"message": message}, **stop, **_totals(self.input_tokens, self.length)}

    def whole_aborted(self) -> Json:
        return self.whole() | {"stopReason": _ABORTED}

    def aborted(self) -> bytes:
        return _stop(_ABORTED) + self.end_marker

    def empty(self) -> bytes:
        return self._start() + _stop("end_turn") + eventstream.event("metadata", _totals(0, 0))

    def _start(self) -> bytes:
        return eventstream.event("messageStart", {"role": "assistant"})

    def _open(self, part: Part) -> bytes:
        if part.kind != "call":
            return b""
        return _within(part, "Start", start={"toolUse": self._call(part)})

    def _delta(self, part: Part, piece: str) -> bytes:
        deltas = {
            "text": {"text": piece},
            "reasoning": {"reasoningContent": {"text": piece}},
            "call": {"toolUse": {"input": piece}},
        }
        return _within(part, "Delta", delta=deltas[part.kind])

    def _close(self, part: Part) -> bytes:
        if part.kind != "reasoning":
            return _within(part, "Stop")
        signature = _within(part, "Delta", delta={"reasoningContent": self._signature})
        return signature + _within(part, "Stop")

    def _finish(self) -> bytes:
        totals = _totals(self.input_tokens, self.length)
        return _stop(self._stop_reason) + eventstream.event("metadata", totals)

    def _block(self, part: Part) -> Json:
        if part.kind == "text":
            return {"text": part.whole}
        if part.kind == "reasoning":
            return {"reasoningContent": {"reasoningText": {"text": part.whole} | self._signature}}
        return {"toolUse": self._call(part) | {"input": part.arguments}}

    def _call(self, part: Part) -> Json:
        call_id = part.call.id or f"tooluse_{self.tag}_{part.index}"
        return {"toolUseId": call_id, "name": part.call.name}

    @property
    def _signature(self) -> Json:
        return {"signature": f"signed_{self.tag}"}

    @property
    def _stop_reason(self) -> str:
        return "max_tokens" if self.at_limit else "tool_use" if self.has_calls else "end_turn"


def _within(part: Part, name: str, **fields: object) -> bytes:
    return eventstream.event(f"contentBlock{name}", {"contentBlockIndex": part.index, **fields})


def _stop(reason: str) -> bytes:
    return eventstream.event("messageStop", {"stopReason": reason})
