"""Stop sequences, for a target that does not take them."""

import re
from collections.abc import Iterable, Iterator

from proxy.core.stream import (
    Finish,
    OpaqueState,
    PartDelta,
    PartEnd,
    PartKind,
    PartStart,
    StreamEvent,
)

_ENDS_THE_TEXT = (PartStart, PartDelta, PartEnd, OpaqueState, Finish)


class StopSequences:
    """Ends the answer at the first sequence. The target's stream goes on, for its usage."""

    def __init__(self, sequences: list[str]) -> None:
        self._search = re.compile("|".join(map(re.escape, sequences))).search
        self._longest = max(map(len, sequences))
        self._tail = PartDelta(0, PartKind.TEXT)
        """The last of the text, held back since a sequence may begin in it."""
        self._found: str | None = None

    def filter(self, events: Iterable[StreamEvent]) -> Iterator[StreamEvent]:
        for event in events:
            if not isinstance(event, _ENDS_THE_TEXT):
                yield event
            elif self._found is not None:
                if isinstance(event, Finish):
                    yield Finish("stop_sequence", sequence=self._found)
            elif isinstance(event, PartDelta) and event.kind is PartKind.TEXT and not event.refusal:
                yield self._scan(event)
            else:
                yield self._tail
                self._tail = PartDelta(0, PartKind.TEXT)
                yield event

    def _scan(self, delta: PartDelta) -> PartDelta:
        text = self._tail.text + delta.text
        if found := self._search(text):
            self._found = found[0]
            return PartDelta(delta.index, delta.kind, text[: found.start()])
        safe = max(len(text) - self._longest + 1, 0)
        self._tail = PartDelta(delta.index, delta.kind, text[safe:])
        return PartDelta(delta.index, delta.kind, text[:safe])
