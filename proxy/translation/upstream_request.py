"""One request as one target gets it, and the filters that its answer passes on the way back."""

from collections.abc import Collection
from dataclasses import replace

from msgspec import Struct, structs

from proxy.core.failure import Failure, FailureKind, ProviderError
from proxy.core.request import Request
from proxy.formats.replies import read_reply
from proxy.formats.streams import Filter, StreamReader, Whole

TOO_LONG = "prompt is too long"
"""Claude Code compacts its history on these words. Other agents go by the code."""


class UpstreamRequest(Struct, frozen=True):
    request: Request
    """As it is sent. If it was translated, only its body has the history, and not its fields."""
    dropped: Collection[str]
    """What a translated answer loses is added while that is read."""
    filters: tuple[Filter, ...] = ()
    is_translated: bool = False

    def with_filter(self, last: Filter) -> "UpstreamRequest":
        return structs.replace(self, filters=(*self.filters, last))

    def with_request(self, request: Request) -> "UpstreamRequest":
        return structs.replace(self, request=request)

    def reader(self, *, event_limit: int, trust_end_marker: bool) -> StreamReader:
        return StreamReader(
            self.request,
            self.filters,
            event_limit=event_limit,
            trust_end_marker=trust_end_marker,
            with_state=self.is_translated,
        )

    def whole(self, body: bytes) -> Whole:
        """An unstreamed reply for the client, and what it means. Raises MalformedError."""
        body, events = read_reply(self.request.endpoint, body, self.is_translated)
        for each in self.filters:
            if not any(type(event) is ProviderError for event in events):
                body, events = each.whole(body, events)
        return body, events

    def for_client(self, failure: Failure) -> Failure:
        """A failure as the client should get it."""
        if not self.is_translated:
            return failure
        if failure.kind is FailureKind.CONTEXT and not failure.message.startswith(TOO_LONG):
            return replace(failure, message=f"{TOO_LONG}: {failure.message}", body=b"")
        return replace(failure, body=b"")
