"""A target's answer, given as a provider of the client's format would have given it."""

from dataclasses import dataclass

from proxy.core.stream import End, Finish, Frame, StreamEvent
from proxy.core.usage import Usage
from proxy.formats import FORMATS, json
from proxy.formats.base import MalformedError
from proxy.formats.conversion.adapter import ResponseOptions
from proxy.formats.conversion.answer import ResponseMeta
from proxy.formats.conversion.losses import Losses
from proxy.formats.conversion.names import CallIds
from proxy.formats.replies import read_whole
from proxy.formats.streams import Filter, StreamReader, StreamStage, Whole
from proxy.providers.presets import profile_of
from proxy.translation.sequencer import PartSequencer
from proxy.translation.stops import StopSequences

_MEMORY_STEP = 64 * 1024


class ResponseTranslator:
    """Encodes one answer's neutral events in the client's format."""

    def __init__(self, translation: "Translation") -> None:
        meta, options = translation.meta, translation.options
        request, wire = meta.request, FORMATS[meta.request.endpoint.api]
        # The client may take these ids to its own vendor later, so they follow that one's rules.
        ids = CallIds(profile_of(None, wire.name), options.call_ids, salt=meta.id)
        self._encoder = wire.encode_response(meta)
        losses = Losses(translation.dropped)
        self._sequencer = PartSequencer(
            self._encoder, options, ids, translation.owner, losses, streamed=request.stream
        )
        self._stops = StopSequences(options.stops) if options.stops else None
        self._event = wire.event
        self._decode = wire.decode_response(request, False).decode
        self._end = Frame(wire.end_marker, [End()])

    def whole(self, events: list[StreamEvent]) -> bytes:
        """Raises MalformedError."""
        sequencer = self._sequencer
        for event in self._stops.filter(events) if self._stops else events:
            sequencer.add(event)
        if End() not in events:
            sequencer.conclude()
        return json.dumps(self._encoder.whole(sequencer.parts, sequencer.ending))

    def stream(self, frames: list[Frame], reader: StreamReader) -> list[Frame]:
        """All that is sound goes on, even if what follows it cannot be translated."""
        sequencer, stops = self._sequencer, self._stops
        try:
            for frame in frames:
                for each in stops.filter(frame.events) if stops else frame.events:
                    sequencer.add(each)
        except MalformedError as error:
            reader.fail_translation(error)
        event, decode = self._event, self._decode
        out = [Frame(event(each), decode(each), each) for each in sequencer.output if each]
        sequencer.output.clear()
        # In steps, so that the memory limit is not asked at every event.
        reader.pending += sequencer.kept // _MEMORY_STEP * _MEMORY_STEP
        if reader.over and reader.finished and not (out and End() in out[-1].events):
            out.append(self._end)  # In some formats the end marker is no event of the encoder's.
        return out


@dataclass(frozen=True)
class Translation(Filter):
    """Takes an answer in the target's format, and gives it in the client's."""

    meta: ResponseMeta
    options: ResponseOptions
    owner: str
    dropped: set[str]

    def stage(self) -> StreamStage:
        return ResponseTranslator(self).stream

    def whole(self, body: bytes, events: list[StreamEvent]) -> Whole:
        body = ResponseTranslator(self).whole(events)
        given = read_whole(self.meta.request.endpoint, body)
        # An answer is priced and checked by these, and the client's forms of them say less.
        own = [event for event in events if isinstance(event, Usage | Finish)]
        return body, [*(event for event in given if not isinstance(event, Usage | Finish)), *own]
