"""A target's answer, given as a provider of the client's format would have given it."""

from collections.abc import Iterable

from proxy.core.request import Request
from proxy.core.stream import End, Frame, PartDelta, PartKind, StreamEvent
from proxy.formats import DIALECTS, json
from proxy.formats.base import MalformedError, members
from proxy.formats.conversion.adapter import ResponseOptions
from proxy.formats.conversion.answer import Heard, ResponseMeta
from proxy.formats.conversion.losses import Losses
from proxy.formats.conversion.names import CallIds
from proxy.formats.streams import StreamReader
from proxy.providers.profiles import VENDORS
from proxy.translation.formats import FORMATS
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
        self._speaker = FORMATS[api].speaker(heading)
        self._sequencer = PartSequencer(
            self._speaker, terms, ids, owner, losses, streamed=request.stream
        )
        ending = self._sequencer.ending
        self._listener = FORMATS[sent.endpoint.api].listener(ending, losses)
        self._stopper = Stopper(terms.stops, ending) if terms.stops else None
        self._event = FORMATS[api].event
        self._decode = DIALECTS[api].decoder(request).decode
        self._end = Frame(DIALECTS[api].end_marker, [End()])
        self._flowing: int | None = None
        """The text that is streaming, of which one more piece needs no listener."""

    @property
    def kept(self) -> int:
        return self._sequencer.kept

    def whole(self, body: bytes, events: list[StreamEvent]) -> bytes:
        """Raises MalformedError."""
        self._tell(self._listener.hear(members(json.loads(body)), events))
        if End() not in events:
            self._sequencer.conclude()
        return json.dumps(self._speaker.whole(self._sequencer.passages, self._sequencer.ending))

    def stream(self, heard: list[Frame], said: list[Frame]) -> None:
        """Adds to `said`, which holds all that is sound even if this raises MalformedError."""
        sequencer, is_plain = self._sequencer, self._listener.is_plain
        try:
            for frame in heard:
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
        finally:
            event, decode = self._event, self._decode
            said += [Frame(event(each), decode(each), each) for each in sequencer.said]
            sequencer.said.clear()

    def end(self, said: list[Frame]) -> None:
        """Adds the end marker, in the format where that is no event of the speaker's."""
        if not (said and End() in said[-1].events):
            said.append(self._end)

    def _tell(self, events: Iterable[Heard]) -> None:
        self._flowing = None
        for event in self._stopper.filter(events) if self._stopper else events:
            self._sequencer.tell(event)
            if isinstance(event, PartDelta) and event.kind is PartKind.TEXT and not self._stopper:
                self._flowing = event.index if event.text else None


class TranslatingReader(StreamReader):
    """Reads a stream in the target's format, and returns frames in the client's."""

    def __init__(
        self,
        sent: Request,
        translator: ResponseTranslator,
        *,
        event_limit: int,
        trust_end_marker: bool,
    ) -> None:
        super().__init__(sent, event_limit=event_limit, trust_end_marker=trust_end_marker)
        self._translator = translator

    def feed(self, chunk: bytes) -> list[Frame]:
        said: list[Frame] = []
        try:
            self._translator.stream(super().feed(chunk), said)
        except MalformedError as error:
            # It is billed all the same, so its usage is waited for.
            self.finished, self.failed, self._fault = False, True, error
            self.untranslatable = True
        # In steps, so that the budget for memory is not asked at every event.
        self.pending += self._translator.kept // _MEMORY_STEP * _MEMORY_STEP
        if self.over and self.finished:
            self._translator.end(said)
        return said
