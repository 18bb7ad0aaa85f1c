"""OpenAI's formats that hold an answer's text alone: completions, transcripts and speech."""

from proxy.simulator.formats.base import OpenAIFormat
from proxy.simulator.parts import Part
from proxy.simulator.wire import DONE, Json, data


class Plain(OpenAIFormat):
    garbage = b'data: {"text": <garbage>\n\n'

    def __init__(self, tag: str, request: Json, parts: list[Part], at_limit: bool = False) -> None:
        texts = [Part("text", 0, part.pieces) for part in parts if part.kind == "text"]
        super().__init__(tag, request, texts, at_limit)
        self._text = "".join(part.whole for part in texts)

    def whole(self, *, finished: bool = True) -> Json:
        return {"text": self._text}

    def whole_aborted(self) -> Json:
        return self.whole(finished=False)

    def overloaded(self) -> bytes:
        return data(self.error(self.overloaded_status, self.tag))

    def aborted(self) -> bytes:
        return self.end_marker

    def empty(self) -> bytes:
        return self._finish()


class Completions(Plain):
    def whole(self, *, finished: bool = True) -> Json:
        return self._completion(self._text, self._reason if finished else None) | self._usage

    def whole_aborted(self) -> Json:
        return self._completion(self._text, "abort") | self._usage

    def aborted(self) -> bytes:
        return data(self._completion("", "abort")) + DONE

    def empty(self) -> bytes:
        return data(self._completion("", "stop")) + DONE

    def _delta(self, part: Part, piece: str) -> bytes:
        return data(self._completion(piece, None))

    def _finish(self) -> bytes:
        finish = self._completion("", self._reason)
        usage = data(finish | {"choices": []} | self._usage) if self._wants_usage else b""
        return data(finish) + usage + DONE

    def _completion(self, text: str, reason: str | None) -> Json:
        return {
            "id": f"cmpl-{self.tag}",
            "object": "text_completion",
            "created": self.created,
            "model": self.model,
            "choices": [{"index": 0, "text": text, "logprobs": None, "finish_reason": reason}],
        }

    @property
    def _reason(self) -> str:
        return "length" if self.at_limit else "stop"

    @property
    def _usage(self) -> Json:
        usage = {"prompt_tokens": self.input_tokens, "completion_tokens": self.length}
        return {"usage": usage | {"total_tokens": sum(usage.values())}}


class Transcript(Plain):
    def whole(self, *, finished: bool = True) -> Json:
        usage = {"input_tokens": self.input_tokens, "output_tokens": self.length}
        total = {"type": "tokens", "total_tokens": sum(usage.values())}
        return {"text": self._text, "usage": usage | total}

    def body(self, *, finished: bool) -> tuple[bytes, str]:
        if self.request.get("response_format") in ("text", "srt", "vtt"):
            return f"{self._text}\n".encode(), "text/plain; charset=utf-8"
        return super().body(finished=finished)

    def _delta(self, part: Part, piece: str) -> bytes:
        return data({"type": "transcript.text.delta", "delta": piece})

    def _finish(self) -> bytes:
        return data({"type": "transcript.text.done", **self.whole()}) + DONE


class Speech(Plain):
    """Each piece of the text behind the two bytes that begin an MP3 frame, which are not UTF-8."""

    stream_type = "audio/mpeg"
    end_marker = b""

    def _delta(self, part: Part, piece: str) -> bytes:
        return b"\xff\xfb" + piece.encode()

    def _finish(self) -> bytes:
        return b""
