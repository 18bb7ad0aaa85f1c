"""What the formats have in common: the order of a stream, and OpenAI's errors."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from proxy.simulator.parts import Part
from proxy.simulator.steps import INPUT_TOKENS
from proxy.simulator.wire import DONE, EVENTS, JSON, Json, encode

# Status: type, code and message.
_OPENAI_ERRORS: dict[int, tuple[str, str | None, str]] = {
    400: ("invalid_request_error", None, "The request is not valid."),
    401: ("invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
    402: ("insufficient_quota", "credit_balance_exhausted", "Your credit balance is exhausted."),
    403: ("request_forbidden", "unsupported_country_region_territory", "Region not supported."),
    404: ("invalid_request_error", "model_not_found", "The model does not exist."),
    413: ("invalid_request_error", None, "The request body is too large."),
    429: ("requests", "rate_limit_exceeded", "Rate limit reached for requests."),
    500: ("server_error", None, "The server had an error while processing your request."),
    503: ("service_unavailable_error", "server_is_overloaded", "The server is overloaded."),
}


class Format(ABC):
    """Writes one answer. A stream is `opening`, each of `pieces`, then `closing`."""

    request_id_header: ClassVar[str] = "x-request-id"
    stream_type: ClassVar[str] = EVENTS
    end_marker: ClassVar[bytes] = DONE
    garbage: ClassVar[bytes]
    overloaded_status: ClassVar[int] = 503

    def __init__(self, tag: str, request: Json, parts: list[Part], at_limit: bool = False) -> None:
        self.tag = tag
        """Names the simulator and the request, and is part of every id."""
        self.request = request
        self.model = request.get("model", "simulated")
        self.parts = parts
        self.at_limit = at_limit
        self.placeholders = False
        self.input_tokens = INPUT_TOKENS
        self.length = sum(len(part.pieces) for part in parts)
        self.has_calls = any(part.kind == "call" for part in parts)

    def opening(self) -> bytes:
        """Everything that comes before the first content, an empty first block included."""
        start = self._start()
        if self.parts and self.parts[0].kind != "call":
            start += self._open(self.parts[0])
        return start

    def pieces(self) -> Iterator[bytes]:
        """Each piece of content, behind the events that lead up to it."""
        for part in self.parts:
            lead = self._close(self.parts[part.index - 1]) if part.index else b""
            if part.index or part.kind == "call":
                lead += self._open(part)
            for piece in part.pieces:
                yield lead + self._delta(part, piece)
                lead = b""

    def closing(self, *, finished: bool = True) -> bytes:
        close = self._close(self.parts[-1]) if self.parts else b""
        return close + (self._finish() if finished else self.end_marker)

    def body(self, *, finished: bool) -> tuple[bytes, str]:
        """`whole` as it is sent, and its content type."""
        return encode(self.whole(finished=finished)), JSON

    def whole_empty(self) -> Json:
        """The unstreamed form of `empty`."""
        return self.whole() | {"usage": None}

    @abstractmethod
    def whole(self, *, finished: bool = True) -> Json:
        """The unstreamed body."""

    @abstractmethod
    def overloaded(self) -> bytes:
        """How the provider gives up in the middle of a stream."""

    @abstractmethod
    def aborted(self) -> bytes:
        """How it does so with a finish, whose reason alone tells of the failure."""

    @abstractmethod
    def whole_aborted(self) -> Json:
        """The same, unstreamed."""

    @abstractmethod
    def empty(self) -> bytes:
        """A whole stream that finishes as usual, with no content and no usage."""

    @classmethod
    @abstractmethod
    def error(cls, status: int, tag: str, message: str | None = None) -> Json:
        """The body that goes with an HTTP error."""

    @classmethod
    def error_headers(cls, status: int) -> dict[str, str]:
        return {}

    def _start(self) -> bytes:
        return b""

    def _open(self, part: Part) -> bytes:
        return b""

    @abstractmethod
    def _delta(self, part: Part, piece: str) -> bytes: ...

    def _close(self, part: Part) -> bytes:
        return b""

    @abstractmethod
    def _finish(self) -> bytes: ...

    @property
    def _reasoning_tokens(self) -> int:
        return sum(len(part.pieces) for part in self.parts if part.kind == "reasoning")


class OpenAIFormat(Format):
    def __init__(self, tag: str, request: Json, parts: list[Part], at_limit: bool = False) -> None:
        super().__init__(tag, request, parts, at_limit)
        self.created = int(time.time())
        options = request.get("stream_options")
        self._wants_usage = isinstance(options, dict) and bool(options.get("include_usage"))

    @classmethod
    def error(cls, status: int, tag: str, message: str | None = None) -> Json:
        kind, code, usual = (
            _OPENAI_ERRORS.get(status) or _OPENAI_ERRORS[500 if status >= 500 else 400]
        )
        if message is not None:
            code = None  # The usual code names the usual cause, which this is not.
        return {"error": {"message": message or usual, "type": kind, "param": None, "code": code}}

    def _call_id(self, part: Part) -> str:
        return part.call.id or f"call_{self.tag}_{part.index}"
