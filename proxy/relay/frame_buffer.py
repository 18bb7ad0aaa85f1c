"""The frames that wait for commit, which in `whole` delivery are all of an answer."""

from proxy.core.stream import Frame, PartDelta
from proxy.formats import json, sse

_BATCH = 256
_MOST_DECODED = 8192
"""Decoding again doubles the cost of an event, so an answer of a usual length is spared it."""

_Held = Frame | tuple[bytes, PartDelta]


class FrameBuffer:
    """A very long answer waits as bytes: decoded, it takes more room and stalls the collector."""

    __slots__ = ("_earlier", "count", "latest")

    def __init__(self) -> None:
        self._earlier: list[list[_Held]] = []
        self.latest: list[Frame] = []
        self.count = 0

    def add(self, frames: list[Frame]) -> None:
        self.latest += frames
        self.count += len(frames)
        if len(self.latest) >= _BATCH:
            is_long = self.count > _MOST_DECODED
            self._earlier.append([*map(_undecoded, self.latest)] if is_long else [*self.latest])
            self.latest = []

    def take_earlier(self) -> list[Frame]:
        """The oldest batch, or nothing once only `latest` is left."""
        if not self._earlier:
            return []
        return [it if isinstance(it, Frame) else _decoded(*it) for it in self._earlier.pop(0)]


def _undecoded(frame: Frame) -> _Held:
    piece = frame.events[0] if len(frame.events) == 1 else None
    return (frame.raw, piece) if frame.raw and type(piece) is PartDelta else frame


def _decoded(raw: bytes, piece: PartDelta) -> Frame:
    return Frame(raw, [piece], json.loads(sse.parse(raw)[1] or b"{}"))
