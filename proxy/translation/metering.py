"""Asking a chat target for the usage that its client did not ask for, and keeping it back."""

from dataclasses import dataclass, replace

from proxy.core.stream import Frame
from proxy.formats import json
from proxy.formats.conversion.usage import STREAM_OPTIONS, stream_options, wants_usage
from proxy.formats.streams import StreamReader
from proxy.translation.upstream_request import UpstreamRequest


def metered(variant: UpstreamRequest) -> UpstreamRequest:
    """For a streamed chat request."""
    request = variant.request
    if wants_usage(request):
        return variant
    options = stream_options(request) | {"include_usage": True}
    fields = {**request.fields, STREAM_OPTIONS: json.raw(options)}
    return _MeteredRequest(
        replace(request, body=json.join_object(fields), fields=fields), variant.dropped
    )


@dataclass(frozen=True, slots=True)
class _MeteredRequest(UpstreamRequest):
    def reader(self, *, event_limit: int, trust_end_marker: bool) -> StreamReader:
        return _Reader(self.request, event_limit=event_limit, trust_end_marker=trust_end_marker)


class _Reader(StreamReader):
    """A client that did not ask may well read `choices[0]` of every chunk."""

    def feed(self, chunk: bytes) -> list[Frame]:
        frames = super().feed(chunk)
        if self.usage is None:
            return frames
        return [it for it in frames if it.payload.get("choices") or not it.payload.get("usage")]
