"""OpenAI Chat Completions."""

from proxy.simulator.formats.base import OpenAIFormat
from proxy.simulator.parts import Part
from proxy.simulator.wire import DONE, Json, data

# OpenAI's own schema has no reasoning text; this is the name that most other servers give it.
_FIELDS = {"text": "content", "reasoning": "reasoning_content"}
_PLACEHOLDERS: Json = {"audio": {"data": ""}, "function_call": {"name": "", "arguments": ""}}


class Chat(OpenAIFormat):
    garbage = b'data: {"choices": [<garbage>\n\n'

    def __init__(self, tag: str, request: Json, parts: list[Part], at_limit: bool = False) -> None:
        super().__init__(tag, request, parts, at_limit)
        self._envelope = self._head("chat.completion.chunk")
        if self._wants_usage:
            self._envelope["usage"] = None
        self._call_index = -1

    def whole(self, *, finished: bool = True) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None}
        for part in self.parts:
            if part.kind == "call":
                message.setdefault("tool_calls", []).append(self._call(part, part.whole))
            else:
                message[_FIELDS[part.kind]] = part.whole
        reason = self._finish_reason if finished else None
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
        return self._head("chat.completion") | {"choices": [choice], "usage": self._usage}

    def overloaded(self) -> bytes:
        return data(self.error(self.overloaded_status, self.tag))

    def aborted(self) -> bytes:
        return self._chunk({}, "abort") + DONE

    def whole_aborted(self) -> Json:
        whole = self.whole()
        whole["choices"][0]["finish_reason"] = "abort"
        return whole

    def empty(self) -> bytes:
        return self._start() + self._chunk({}, "stop") + DONE

    def _start(self) -> bytes:
        return self._chunk({"role": "assistant", "content": "", "refusal": None})

    def _open(self, part: Part) -> bytes:
        if part.kind != "call":
            return b""
        self._call_index += 1
        return self._chunk({"tool_calls": [{"index": self._call_index, **self._call(part, "")}]})

    def _delta(self, part: Part, piece: str) -> bytes:
        if part.kind != "call":
            return self._chunk({_FIELDS[part.kind]: piece})
        kind, field = _call_fields(part)
        return self._chunk({"tool_calls": [{"index": self._call_index, kind: {field: piece}}]})

    def _finish(self) -> bytes:
        finish = self._chunk({}, self._finish_reason)
        if self._wants_usage:
            finish += data(self._envelope | {"choices": [], "usage": self._usage})
        return finish + DONE

    def _head(self, kind: str) -> Json:
        return {
            "id": f"chatcmpl-{self.tag}",
            "object": kind,
            "created": self.created,
            "model": self.model,
        }

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> bytes:
        if self.placeholders:
            delta = _PLACEHOLDERS | delta
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return data(self._envelope | {"choices": [choice]})

    def _call(self, part: Part, arguments: str) -> Json:
        kind, field = _call_fields(part)
        call = {"name": part.call.name, field: arguments}
        whole: Json = {"id": self._call_id(part), "type": kind, kind: call}
        if part.call.signed:
            whole["extra_content"] = {"google": {"thought_signature": f"signed_{self.tag}"}}
        return whole

    @property
    def _finish_reason(self) -> str:
        return "length" if self.at_limit else "tool_calls" if self.has_calls else "stop"

    @property
    def _usage(self) -> Json:
        return {
            "prompt_tokens": self.input_tokens,
            "completion_tokens": self.length,
            "total_tokens": self.input_tokens + self.length,
            "prompt_tokens_details": {"cached_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": self._reasoning_tokens},
        }


def _call_fields(part: Part) -> tuple[str, str]:
    return ("custom", "input") if part.call.custom else ("function", "arguments")
