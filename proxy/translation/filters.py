"""Noticing that a target cut a long prompt and answered from the rest, as Ollama does.

The only sign is its count of the prompt's tokens, which includes those that it had cached.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from string import punctuation, whitespace

from proxy.core.api import Api
from proxy.core.failure import Failure, ProviderError
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import members, objects, string
from proxy.formats.streams import StreamReader
from proxy.translation.metering import metered
from proxy.translation.upstream_request import TOO_LONG, UpstreamRequest, Whole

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


def watched(variant: UpstreamRequest) -> UpstreamRequest:
    """The very same leg if its prompt is too short to show a cut."""
    request = variant.request
    if len(request.body) < _SMALLEST_CONTEXT * _SHORTEST_WORD:
        return variant
    body = json.loads(request.body)
    tools = (members(each.get("function")) or each for each in objects(body.get("tools")))
    in_history = sum(map(_least_tokens, _texts(body)))
    in_tools = sum(_least_tokens(string(each.get("description"))) for each in tools)
    if in_history + in_tools <= _SMALLEST_CONTEXT:
        return variant
    if request.stream and request.endpoint.api is Api.CHAT:
        variant = metered(variant)
    return _WatchedRequest(
        variant.request, variant.dropped, variant, round(in_history), round(in_tools)
    )


@dataclass(frozen=True, slots=True)
class _WatchedRequest(UpstreamRequest):
    inner: UpstreamRequest
    in_history: int
    in_tools: int

    def reader(self, *, event_limit: int, trust_end_marker: bool) -> StreamReader:
        reader = self.inner.reader(event_limit=event_limit, trust_end_marker=trust_end_marker)
        reader.vet = self._vet
        return reader

    def whole(self, body: bytes) -> Whole:
        body, events = self.inner.whole(body)
        errors = (self._vet(event) for event in events if isinstance(event, Usage))
        return body, [*events, *filter(None, errors)]

    def retold(self, failure: Failure) -> Failure:
        return self.inner.retold(failure)

    def _vet(self, usage: Usage) -> ProviderError | None:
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
