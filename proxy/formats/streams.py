"""Reading a provider's stream, through any filters, and telling whether the answer is complete."""

from collections.abc import Callable, Sequence

from proxy.core.failure import FailureKind, ProviderError
from proxy.core.request import Request
from proxy.core.stream import (
    End,
    Finish,
    Frame,
    PartDelta,
    PartEnd,
    PartKind,
    PartStart,
    Progress,
    StreamEvent,
    is_content,
)
from proxy.core.usage import Usage
from proxy.formats import FORMATS, errors, finishes, json, sse
from proxy.formats.base import MOST_PARTS, WRONG_SHAPE, MalformedError
from proxy.formats.frames import frame_of, usual_payload

_SILENT_KINDS = (PartKind.REASONING, PartKind.OTHER)
_VAGUE_CODES = {"server_error", "failed", "unknown"}
_EVENTS_OF_OUTLINE = 4
"""The events that open and close parts may add up to this many times `limits.event`."""
_LEAST_OUTLINE = 16 * 1024**2

Whole = tuple[bytes, list[StreamEvent]]
"""An unstreamed reply, and what it means."""

StreamStage = Callable[[list[Frame], "StreamReader"], list[Frame]]
"""Takes the frames of each chunk, and gives those that go on."""


class Filter:
    """Stands between a target's answer and the client. Filters stack, in order.

    One serves every attempt with its request, so what it knows of one answer belongs in a stage.
    """

    def stage(self) -> StreamStage | None:
        """For one streamed answer. None if its frames pass as they are."""
        return None

    def whole(self, body: bytes, events: list[StreamEvent]) -> Whole:
        """For an unstreamed answer that has not failed. May raise MalformedError."""
        return body, events


class Check(Filter):
    """Alters nothing, but may fail a finished answer. A stream's finish waits for it."""

    def error(self, usage: Usage, *, called: bool) -> ProviderError | None:
        """`called` tells whether the answer has a tool call."""
        raise NotImplementedError

    def whole(self, body: bytes, events: list[StreamEvent]) -> Whole:
        usage = next((each for each in reversed(events) if type(each) is Usage), Usage())
        called = any(type(each) is PartStart and each.kind is PartKind.TOOL_CALL for each in events)
        error = self.error(usage, called=called)
        return body, [*events, error] if error else events


class StreamReader:
    """Turns a provider's bytes into frames, up to the end of the answer or its first fault.

    The frames that it returns are all fit to send: an error is kept for `error` instead.
    """

    def __init__(
        self,
        request: Request,
        filters: Sequence[Filter] = (),
        *,
        event_limit: int,
        trust_end_marker: bool,
        with_state: bool = False,
    ) -> None:
        self._stages: list[StreamStage] = []
        self.checks: list[Check] = []
        """They run when the answer ends, since its usage may follow the finish."""
        for each in filters:
            if isinstance(each, Check):
                self.checks.append(each)
            elif stage := each.stage():
                self._stages.append(stage)
        wire = FORMATS[request.endpoint.api]
        self._decoder = wire.decode_response(request, with_state)
        self._normalizer = wire.normalizer(request)
        self._format = wire
        self._framer = sse.Framer()
        self._event_limit = event_limit
        self._trusted = trust_end_marker
        self._first = True
        self._parts = 0
        self._outline = 0
        self._room = max(_EVENTS_OF_OUTLINE * event_limit, _LEAST_OUTLINE)
        self._has_content = False
        self._finish: Finish | None = None
        self._fault: ProviderError | MalformedError | None = None
        self.pieces = 0
        """How many pieces of content have arrived."""
        self.reports = 0
        """How many times the provider has said that it is at work."""
        self.length = 0
        """How many characters they had."""
        self.kept = 0
        """How many characters of calls are remembered, to normalize them."""
        self.pending = 0
        """The same, with the size of the event that is still arriving."""
        self.usage: Usage | None = None
        self.called = False
        """Whether a tool call has begun."""
        self.thinking = False
        """Whether reasoning or a hosted tool is open, where pings may be all that is sent."""
        self.finished = False
        self.failed = False
        """Set at an error. Its cause or its usage may still follow."""
        self.over = False

    @property
    def is_whole(self) -> bool:
        return self.over and self.finished

    @property
    def blank(self) -> FailureKind | None:
        """For a finished answer with no content: the failure that it amounts to, if any."""
        if self._has_content or not (self.finished and self._finish):
            return None
        # Usage shows that an answer was meant to be empty, unless an error follows it.
        return finishes.blank([self._finish, (not self.failed and self.usage) or Usage()])

    @property
    def filtered(self) -> bool:
        return self.finished and self._finish is not None and finishes.is_filtered(self._finish)

    def error(self) -> ProviderError | None:
        """The error that ended the stream, if one did. Raises MalformedError if it just broke."""
        if isinstance(self._fault, MalformedError):
            raise self._fault
        return self._fault

    def feed(self, chunk: bytes) -> list[Frame]:
        """An empty chunk means that no more will come."""
        self.pending = 0
        frames: list[Frame] = []
        if not chunk:
            self._close(frames)
            return self._staged(frames)
        try:
            for raw in self._framer.feed(chunk):
                if len(raw) > self._event_limit:
                    raise self._too_large()
                if not (payload := usual_payload(raw)):
                    self._read(raw, frames)
                elif (
                    self._has_content
                    and not (self.failed or self._normalizer.has_calls)
                    and (piece := self._decoder.piece(payload))
                ):
                    self.pieces += 1
                    self.length += len(piece.text)
                    frames.append(Frame(raw, [piece], payload))
                else:
                    self._first = False
                    self._accept(self._normalizer.feed(Frame(raw, [], payload)), frames)
                if self.over:
                    break
            else:
                if (kept := self._normalizer.kept) != self.kept:
                    self.kept = kept
                    self.pieces += 1
                self.pending = kept + (arriving := self._framer.pending)
                if arriving > self._event_limit:
                    raise self._too_large()
        except MalformedError as error:
            self._stop(self._fault or error, frames)
        except WRONG_SHAPE:
            self._stop(self._fault or MalformedError("an event has the wrong shape"), frames)
        return self._staged(frames) if self._stages else frames

    def fail_translation(self, error: MalformedError) -> None:
        """The answer is billed all the same, so its usage is still waited for."""
        self.finished, self.failed, self._fault = False, True, error

    def _staged(self, frames: list[Frame]) -> list[Frame]:
        for stage in self._stages:
            frames = stage(frames, self)
        return frames

    def _close(self, frames: list[Frame]) -> None:
        rest = self._framer.flush()
        try:
            # An event that lacks only its blank line is whole, if its JSON is.
            if sse.parse(rest)[1]:
                self._read(sse.closed(rest), frames)
            elif error := errors.inside(json.loads(rest)):
                self._stop(error, frames)
        except (MalformedError, ValueError, *WRONG_SHAPE):
            pass
        if not self.over:
            cut = MalformedError("the stream ended with no finish reason")
            self._stop(self._fault or cut, frames)

    def _too_large(self) -> MalformedError:
        return MalformedError(f"an event is over limits.event ({self._event_limit} bytes)")

    def _read(self, raw: bytes, frames: list[Frame]) -> None:
        if self._first:
            raw, self._first = sse.without_bom(raw), False
        if (frame := frame_of(raw, self._format)) is None:
            return
        if not frame.events:
            self._accept(self._normalizer.feed(frame), frames)
            return
        if (
            self._normalizer.has_calls
            and not self.failed
            and (self.finished or End() in frame.events)
        ):
            self._accept(self._normalizer.flush(), frames)
        self._accept([frame], frames)

    def _accept(self, normalized: list[Frame], frames: list[Frame]) -> None:
        for frame in normalized:
            events = frame.events
            if frame.payload:
                events += self._decoder.decode(frame.payload)
            for event in events:
                if self.failed:
                    self._note_after_error(event, frames)
                elif type(event) is PartDelta:
                    self.pieces += 1
                    self.length += len(event.text)
                    self._has_content = True
                else:
                    self._note(event, frame, frames)
            if not self.failed:
                frames.append(frame)

    def _note(self, event: StreamEvent, frame: Frame, frames: list[Frame]) -> None:
        if type(event) is PartEnd:
            self._count_part(event, len(frame.raw) // len(frame.events))
            self.thinking = False
        elif type(event) is PartStart:
            self._count_part(event, len(frame.raw) // len(frame.events))
            self.thinking = event.kind in _SILENT_KINDS
            if is_content(event):
                self.called = self.called or event.kind is PartKind.TOOL_CALL
                self.pieces += 1
                # Some providers finish after each tool call, and then begin another.
                self._has_content, self.finished = True, False
        elif type(event) is Usage:
            self.usage = event
        elif type(event) is Progress:
            self.reports += 1
        elif type(event) is Finish:
            self.pieces += 1
            self._finish, self.finished = event, True
        elif type(event) is End:
            if not self.finished:
                frames += self._conclude()
            self._end()
        elif type(event) is ProviderError:
            self.failed, self._fault = True, event
            # A request that was refused outright has cost nothing, so no usage is waited for.
            if not (frame.payload or self.pieces or self.reports):
                self._stop(event, frames)

    def _note_after_error(self, event: StreamEvent, frames: list[Frame]) -> None:
        if isinstance(event, Usage):
            self.usage = event
        elif isinstance(event, ProviderError) and not _names_a_cause(self._fault):
            self._fault = event if event.codes or event.status else self._fault
        elif isinstance(event, End) and self._fault:
            self._stop(self._fault, frames)

    def _count_part(self, event: PartStart | PartEnd, size: int) -> None:
        """Parts are remembered until the answer ends, even those with no content to count."""
        self._parts += type(event) is PartStart
        self._outline += size
        if self._parts > MOST_PARTS:
            raise MalformedError(f"the answer has more than {MOST_PARTS} parts")
        if self._outline > (room := self._room):
            raise MalformedError(
                f"the events that open and close parts are over {room} bytes; raise limits.event"
            )

    def _conclude(self) -> list[Frame]:
        if self._trusted and not self._has_content:
            raise MalformedError("the stream is empty")
        if not (finish := self._decoder.conclude(self._trusted)):
            raise MalformedError(
                "the stream ended in the middle of a tool call"
                if self._trusted
                else "the stream has an end marker but no finish reason; "
                "if this provider never sends one, set trust_end_marker"
            )
        if any(isinstance(event, ProviderError) for event in finish[-1].events):
            raise MalformedError("the stream has an error, and no finish reason")
        self.pieces += 1
        self.finished = True
        return finish

    def _end(self) -> None:
        self.over = True
        for check in self.checks:
            if self.usage and (error := check.error(self.usage, called=self.called)):
                self.finished, self.failed, self._fault = False, True, error
                return

    def _stop(self, fault: ProviderError | MalformedError, frames: list[Frame]) -> None:
        """A fault that comes after the finish takes nothing from the answer."""
        if self.finished and not self.failed:
            try:
                self._accept(self._normalizer.flush(), frames)  # Another call may have begun since.
            except (MalformedError, *WRONG_SHAPE):
                self.finished = False
        if self.finished:
            self._fault = None
            self._end()
        else:
            self.over, self._fault = True, fault
        if self.finished:
            frames.append(Frame(self._format.end_marker, [End()]))


def _names_a_cause(fault: ProviderError | MalformedError | None) -> bool:
    if not isinstance(fault, ProviderError):
        return True
    return bool(fault.status or {*fault.codes} - _VAGUE_CODES)
