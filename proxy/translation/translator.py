"""A target's answer, given as a provider of the client's format would have given it."""

from collections.abc import Iterable
from dataclasses import dataclass

from proxy.core.request import Request
from proxy.core.stream import End, Finish, Frame, PartDelta, PartKind, StreamEvent
from proxy.core.usage import Usage
from proxy.formats import FORMATS, json
from proxy.formats.base import MalformedError, members
from proxy.formats.conversion.adapter import ResponseOptions
from proxy.formats.conversion.answer import Heard, ResponseMeta
from proxy.formats.conversion.losses import Losses
from proxy.formats.conversion.names import CallIds
from proxy.formats.replies import read_whole
from proxy.formats.streams import Filter, StreamReader, StreamStage, Whole
from proxy.providers.profiles import VENDORS
from proxy.translation.sequencer import PartSequencer
from proxy.translation.stops import Stopper

_MEMORY_STEP = 64 * 1024


class ResponseTranslator:
    """Joins the listener of the target's format to the speaker of the client's, for one answer."""

    def __init__(
        self,
        heading: ResponseMeta,
        sent: Request,
        terms: ResponseOptions,
        owner: str,
        losses: Losses,
    ) -> None:
        request = heading.request
        api = request.endpoint.api
        # The client may take these ids to its own vendor later, so they follow that one's rules.
        ids = CallIds(VENDORS[api], terms.call_ids, salt=heading.id)
        self._speaker = FORMATS[api].encode_response(heading)
        self._sequencer = PartSequencer(
            self._speaker, terms, ids, owner, losses, streamed=request.stream
        )
        ending = self._sequencer.ending
        self._listener = FORMATS[sent.endpoint.api].listener(ending, losses)
        self._stopper = Stopper(terms.stops, ending) if terms.stops else None
        self._event = FORMATS[api].event
        self._decode = FORMATS[api].decode_response(request).decode
        self._end = Frame(FORMATS[api].end_marker, [End()])
        self._flowing: int | None = None
        """The text that is streaming, of which one more piece needs no listener."""

    def whole(self, body: bytes, events: list[StreamEvent]) -> bytes:
        """Raises MalformedError."""
        self._tell(self._listener.hear(members(json.loads(body)), events))
        if End() not in events:
            self._sequencer.conclude()
        return json.dumps(self._speaker.whole(self._sequencer.passages, self._sequencer.ending))

    def stream(self, frames: list[Frame], reader: StreamReader) -> list[Frame]:
        """All that is sound goes on, even if what follows it cannot be translated."""
        sequencer, is_plain = self._sequencer, self._listener.is_plain
        try:
            for frame in frames:
                first = frame.events[0] if len(frame.events) == 1 else None
                if (
                    type(first) is PartDelta
                    and first.index == self._flowing
                    and first.text
                    and is_plain(frame.payload)
                ):
                    sequencer.piece(first)
                else:
                    self._tell(self._listener.hear(frame.payload, frame.events))
        except MalformedError as error:
            reader.fail_translation(error)
        event, decode = self._event, self._decode
        out = [Frame(event(each), decode(each), each) for each in sequencer.said]
        sequencer.said.clear()
        # In steps, so that the memory limit is not asked at every event.
        reader.pending += sequencer.kept // _MEMORY_STEP * _MEMORY_STEP
        if reader.over and reader.finished and not (out and End() in out[-1].events):
            out.append(self._end)  # In some formats the end marker is no event of the encoder's.
        return out

    def _tell(self, events: Iterable[Heard]) -> None:
        self._flowing = None
        for event in self._stopper.filter(events) if self._stopper else events:
            self._sequencer.tell(event)
            if isinstance(event, PartDelta) and event.kind is PartKind.TEXT and not self._stopper:
                self._flowing = event.index if event.text else None


@dataclass(frozen=True)
class Translation(Filter):
    """Takes an answer in the target's format, and gives it in the client's."""

    meta: ResponseMeta
    sent: Request
    options: ResponseOptions
    owner: str
    dropped: set[str]

    def stage(self) -> StreamStage:
        return self._translator().stream

    def whole(self, body: bytes, events: list[StreamEvent]) -> Whole:
        body = self._translator().whole(body, events)
        given = read_whole(self.meta.request.endpoint, body)
        # An answer is priced and checked by these, and the client's forms of them say less.
        own = [event for event in events if isinstance(event, Usage | Finish)]
        return body, [*(event for event in given if not isinstance(event, Usage | Finish)), *own]

    def _translator(self) -> ResponseTranslator:
        losses = Losses(self.dropped)
        return ResponseTranslator(self.meta, self.sent, self.options, self.owner, losses)
