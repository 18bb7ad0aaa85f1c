"""Joining another target's text to what the client has, as if one provider had sent it all."""

from collections.abc import Sequence

from proxy.core.request import Request
from proxy.core.stream import End, Finish, Frame, PartDelta, PartKind, PartStart
from proxy.core.usage import Usage
from proxy.formats.base import Json, MalformedError, members, objects
from proxy.translation.continuation.seams import SEAMS
from proxy.translation.continuation.trimmer import Trimmer


class Splicer:
    """Watches the first answer go by. From a later one it takes the text and the ending alone."""

    def __init__(self, request: Request) -> None:
        self._seam = SEAMS[request.endpoint.api](request)
        self._pieces: list[str] = []
        self._in_text = False
        self._only_words = True
        self._trimmer: Trimmer | None = None
        self._earlier = self._usage = Usage()
        self._finish = Finish(""), Frame(b"")

    @property
    def said(self) -> str:
        return "".join(self._pieces)

    @property
    def can_resume(self) -> bool:
        """Reasoning is tied to the model that began it, so it must be over."""
        return self._in_text and self._only_words and bool(self.said.strip())

    def resume(self, *, prompted: bool) -> None:
        """The frames that follow are a continuation's."""
        self._trimmer = Trimmer(self.said, prompted=prompted)
        self._earlier, self._usage = self._earlier + self._usage, Usage()

    def pass_on(self, frames: Sequence[Frame]) -> Sequence[Frame]:
        """Raises MalformedError if a continuation refuses, which would read as more text."""
        if self._trimmer:
            if any(_is_refusal(frame.payload) for frame in frames):
                raise MalformedError("its model refused to go on")
            return [out for frame in frames for out in self._spliced(frame, self._trimmer)]
        for frame in frames:
            self._watch(frame)
        return frames

    def _watch(self, frame: Frame) -> None:
        self._seam.watch(frame.payload)
        for event in frame.events:
            if isinstance(event, PartDelta | PartStart):
                self._in_text = event.kind is PartKind.TEXT
                if _is_refusal(frame.payload):
                    self._only_words = False
                elif self._in_text and isinstance(event, PartDelta):
                    self._pieces.append(event.text)
                elif event.kind in (PartKind.TOOL_CALL, PartKind.OTHER):
                    self._only_words = False
            elif isinstance(event, Usage):
                self._usage = event

    def _spliced(self, frame: Frame, trimmer: Trimmer) -> list[Frame]:
        frames: list[Frame] = []
        for event in frame.events:
            match event:
                case PartDelta(kind=PartKind.TEXT):
                    frames += self._say(trimmer.feed(event.text))
                case Usage():
                    self._usage = event
                case Finish():
                    self._finish = event, frame
                case End():  # Not at the finish, since chat sends its usage after that.
                    finish, last = self._finish
                    frames += self._say(trimmer.flush())
                    frames += self._seam.finish(finish, last.payload, self._earlier + self._usage)
        return frames

    def _say(self, text: str) -> list[Frame]:
        self._pieces.append(text)
        return self._seam.say(text) if text else []


def _is_refusal(payload: Json) -> bool:
    """It is decoded as text, but the client keeps it in a field that text cannot be added to."""
    deltas = (members(choice.get("delta")) for choice in objects(payload.get("choices")))
    return payload.get("type") == "response.refusal.delta" or any(
        it.get("refusal") for it in deltas
    )
