"""One request as one target gets it, and the way back for that target's answer."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from proxy.core.failure import Failure, FailureKind, ProviderError
from proxy.core.request import Request
from proxy.core.stream import Finish, StreamEvent
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.conversion.adapter import ResponseOptions
from proxy.formats.conversion.answer import ResponseMeta
from proxy.formats.conversion.losses import Losses
from proxy.formats.replies import read_reply, read_whole
from proxy.formats.streams import StreamReader
from proxy.translation import stored
from proxy.translation.translator import ResponseTranslator, TranslatingReader

Whole = tuple[bytes, list[StreamEvent]]

TOO_LONG = "prompt is too long"
"""Claude Code compacts its history on these words. Other agents go by the code."""


@dataclass(frozen=True, slots=True)
class UpstreamRequest:
    """To a target of the client's own format, whose answer passes as it is."""

    request: Request
    """As it is sent. If it was translated, only its body has the history, and not its fields."""
    dropped: Collection[str]

    def reader(self, *, event_limit: int, trust_end_marker: bool) -> StreamReader:
        return StreamReader(
            self.request, event_limit=event_limit, trust_end_marker=trust_end_marker
        )

    def whole(self, body: bytes) -> Whole:
        """An unstreamed reply for the client, and what it means. Raises MalformedError."""
        return read_reply(self.request.endpoint, body)

    def retold(self, failure: Failure) -> Failure:
        """A failure as the client should hear it."""
        return failure


@dataclass(frozen=True, slots=True)
class TaggedRequest(UpstreamRequest):
    """To a fallback that stores its response, so that the next request must find it again."""

    tag: str

    def reader(self, *, event_limit: int, trust_end_marker: bool) -> StreamReader:
        return stored.TaggingReader(
            self.request, self.tag, event_limit=event_limit, trust_end_marker=trust_end_marker
        )

    def whole(self, body: bytes) -> Whole:
        body, events = read_reply(self.request.endpoint, body)
        if not _failed(events):
            body = json.dumps(stored.tagged(json.loads(body), self.tag))
        return body, events


@dataclass(frozen=True, slots=True)
class TranslatedRequest(UpstreamRequest):
    dropped: set[str]
    """What its answer loses is added while that is read."""
    heading: ResponseMeta
    terms: ResponseOptions
    owner: str

    def reader(self, *, event_limit: int, trust_end_marker: bool) -> StreamReader:
        translator = self._translator()
        return TranslatingReader(
            self.request, translator, event_limit=event_limit, trust_end_marker=trust_end_marker
        )

    def whole(self, body: bytes) -> Whole:
        body, events = read_reply(self.request.endpoint, body)
        if _failed(events):
            return body, events
        body = self._translator().whole(body, events)
        told = read_whole(self.heading.request.endpoint, body)
        # An answer is priced and judged by these, and the client's forms of them say less.
        own = [event for event in events if isinstance(event, Usage | Finish)]
        return body, [*(event for event in told if not isinstance(event, Usage | Finish)), *own]

    def retold(self, failure: Failure) -> Failure:
        if failure.kind is FailureKind.CONTEXT and not failure.message.startswith(TOO_LONG):
            return replace(failure, message=f"{TOO_LONG}: {failure.message}", body=b"")
        return replace(failure, body=b"")

    def _translator(self) -> ResponseTranslator:
        return ResponseTranslator(
            self.heading, self.request, self.terms, self.owner, Losses(self.dropped)
        )


def _failed(events: list[StreamEvent]) -> bool:
    return any(isinstance(event, ProviderError) for event in events)
