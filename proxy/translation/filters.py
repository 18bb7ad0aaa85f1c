"""The filters that hide usage, tag stored responses, and notice a target that ignores a request."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string import punctuation, whitespace

from proxy.core.failure import ProviderError
from proxy.core.stream import Frame, StreamEvent
from proxy.core.usage import Usage
from proxy.formats import FORMATS, json
from proxy.formats.base import Json, members, objects, string
from proxy.formats.format import StoredResponses
from proxy.formats.streams import Check, Filter, StreamReader, StreamStage, Whole
from proxy.translation.upstream_request import TOO_LONG, UpstreamRequest

_SMALLEST_CONTEXT = 2048
_STEP = 1024
"""A cut prompt fills the context or half of it, so its count is near a multiple of this."""
_NEAR = 8
_MARGIN = 0.85

# Images and earlier reasoning are under other keys. Templates may leave both out.
_READ = ("system", "instructions", "messages", "input", "content", "text", "output")
_LONGEST_TOKEN, _SHORTEST_WORD = 12, 5
_MARKS = (punctuation + whitespace).encode()
_TO_SPACES = bytes.maketrans(_MARKS, b" " * len(_MARKS))


def metered(variant: UpstreamRequest) -> UpstreamRequest:
    """Has a stream report its usage, unseen by a client that did not ask.

    A translated request asks already, wherever its target allows.
    """
    request = variant.request
    option = FORMATS[request.endpoint.api].usage_option
    if not (option and request.stream) or variant.is_translated:
        return variant
    if (asking := option.ask(request)) is request:
        return variant
    return variant.with_request(asking).with_filter(_HideUsage(option.is_report))


@dataclass(frozen=True)
class _HideUsage(Filter):
    """A client that did not ask may well take every event for a piece of the answer."""

    is_report: Callable[[Json], bool]

    def stage(self) -> StreamStage:
        return self._frames

    def _frames(self, frames: list[Frame], reader: StreamReader) -> list[Frame]:
        if reader.usage is None:
            return frames
        return [each for each in frames if not self.is_report(each.payload)]


def tagged(variant: UpstreamRequest, tag: str) -> UpstreamRequest:
    """For a fallback. If it stores its response, the next request must find it again."""
    request = variant.request
    wire = FORMATS[request.endpoint.api]
    stored = wire.stored_responses
    if stored and request.endpoint is wire.endpoint and stored.is_stored(request):
        return variant.with_filter(_Tag(stored, tag))
    return variant


@dataclass(frozen=True)
class _Tag(Filter):
    stored: StoredResponses
    tag: str

    def stage(self) -> StreamStage:
        return lambda frames, _: [self._frame(each) for each in frames]

    def whole(self, body: bytes, events: list[StreamEvent]) -> Whole:
        return json.dumps(self._tagged(json.loads(body))), events

    def _frame(self, frame: Frame) -> Frame:
        response = self.stored.response_in(frame.payload)
        return self.stored.with_response(frame, self._tagged(response)) if response else frame

    def _tagged(self, response: Json) -> Json:
        name = string(response.get("id"))
        return {**response, "id": name + self.tag} if name else response


def call_checked(variant: UpstreamRequest) -> UpstreamRequest:
    """For a target that may ignore the `tool_choice` that forces a call, as Ollama does."""
    return metered(variant).with_filter(_ForcedCall())  # A stream is checked when its usage comes.


class _ForcedCall(Check):
    def error(self, usage: Usage, *, called: bool) -> ProviderError | None:
        message = "the model called no tool, although `tool_choice` forced a call"
        return None if called else ProviderError(message, 502)


def truncation_checked(variant: UpstreamRequest) -> UpstreamRequest:
    """For a target that may cut a long prompt and answer from the rest, as Ollama does."""
    request = variant.request
    if request.size < _SMALLEST_CONTEXT * _SHORTEST_WORD:
        return variant
    body = json.loads(request.body)
    tools = (members(each.get("function")) or each for each in objects(body.get("tools")))
    in_history = sum(map(_least_tokens, _texts(body)))
    in_tools = sum(_least_tokens(string(each.get("description"))) for each in tools)
    if in_history + in_tools <= _SMALLEST_CONTEXT:
        return variant
    return metered(variant).with_filter(_Truncation(round(in_history), round(in_tools)))


@dataclass(frozen=True)
class _Truncation(Check):
    """The only sign is the count of the prompt's tokens, which includes those that were cached."""

    in_history: int
    in_tools: int

    def error(self, usage: Usage, *, called: bool) -> ProviderError | None:
        read = usage.input + usage.cache_read + usage.cache_write
        # Some templates show the tools only on some turns, so they count only beside that sign.
        fills_context = (read + _NEAR) % _STEP <= 2 * _NEAR
        least = self.in_history + self.in_tools * fills_context
        # A few releases leave the cached tokens out, which gives a count under any context's half.
        if not _SMALLEST_CONTEXT // 2 <= read < least * _MARGIN:
            return None
        message = (
            f"{TOO_LONG}: the model read {read} tokens of at least {least}, and the rest "
            "was cut. Raise its context length (OLLAMA_CONTEXT_LENGTH)."
        )
        return ProviderError(message, 400, ("context_length_exceeded",))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict) and value.get("type") != "reasoning":
        for key in value.keys() & _READ:
            yield from _texts(value[key])


def _least_tokens(text: str) -> float:
    """Fewer than any tokenizer makes of it: one for each word, or for each part of a long one."""
    data = text.encode(errors="replace")
    words = data.translate(_TO_SPACES).split()
    return min(max(len(words), sum(map(len, words)) / _LONGEST_TOKEN), len(data) / _SHORTEST_WORD)
