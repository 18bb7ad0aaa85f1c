"""Noticing that a target ignored the `tool_choice` that forced a call, as Ollama does."""

from dataclasses import dataclass

from proxy.core.api import Api
from proxy.core.failure import ProviderError
from proxy.core.stream import PartKind, PartStart
from proxy.formats.streams import StreamReader
from proxy.translation.metering import metered
from proxy.translation.upstream_request import UpstreamRequest, Whole

_IGNORED = "the model called no tool, although `tool_choice` forced a call"


def watched(variant: UpstreamRequest) -> UpstreamRequest:
    if variant.request.stream and variant.request.endpoint.api is Api.CHAT:
        variant = metered(variant)  # A stream is judged when its usage comes.
    return _ForcedLeg(variant.request, variant.dropped, variant)


@dataclass(frozen=True, slots=True)
class _ForcedLeg(UpstreamRequest):
    inner: UpstreamRequest

    def reader(self, *, event_limit: int, trust_end_marker: bool) -> StreamReader:
        reader = self.inner.reader(event_limit=event_limit, trust_end_marker=trust_end_marker)
        first = reader.vet
        reader.vet = lambda usage: (first(usage) if first else None) or _error(reader.called)
        return reader

    def whole(self, body: bytes) -> Whole:
        body, events = self.inner.whole(body)
        if any(isinstance(event, ProviderError) for event in events):
            return body, events
        called = any(isinstance(it, PartStart) and it.kind is PartKind.TOOL_CALL for it in events)
        return body, [*events, *filter(None, [_error(called)])]


def _error(called: bool) -> ProviderError | None:
    return None if called else ProviderError(_IGNORED, 502)
