"""The frames that wait for commit, which in `whole` delivery are all of an answer."""

import pickle
from collections import deque

from proxy.core.stream import Frame

_BATCH = 256
_MOST_UNPACKED = 8192
"""Packing doubles the cost of an event, so an answer of a usual length is spared it."""


class FrameBuffer:
    """A very long answer is packed: decoded, it takes far more room and stalls the collector."""

    __slots__ = ("_earlier", "count", "latest")

    def __init__(self) -> None:
        self._earlier: deque[bytes | list[Frame]] = deque()
        self.latest: list[Frame] = []
        self.count = 0

    def add(self, frames: list[Frame]) -> None:
        self.latest += frames
        self.count += len(frames)
        if len(self.latest) >= _BATCH:
            is_long = self.count > _MOST_UNPACKED
            self._earlier.append(_packed(self.latest) if is_long else self.latest)
            self.latest = []

    def take_earlier(self) -> list[Frame]:
        """The oldest batch, or nothing once only `latest` is left."""
        batch = self._earlier.popleft() if self._earlier else []
        frames: list[Frame] = pickle.loads(batch) if isinstance(batch, bytes) else batch
        return frames


def _packed(frames: list[Frame]) -> bytes | list[Frame]:
    try:
        return pickle.dumps(frames)
    except RecursionError:  # JSON can nest deeper than pickle goes.
        return frames
