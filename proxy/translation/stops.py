"""Stop sequences, for a target that does not take them."""

import re
from collections.abc import Iterable, Iterator

from proxy.core.stream import Finish, PartDelta, PartEnd, PartKind, PartStart
from proxy.formats.conversion.answer import Ending, Heard, Refused, State, Stop

_ENDS_THE_TEXT = (PartStart, PartDelta, PartEnd, State, Refused, Finish)


class Stopper:
    """Ends the answer at the first sequence. The target goes on unheard, for its usage."""

    def __init__(self, sequences: list[str], ending: Ending) -> None:
        self._search = re.compile("|".join(map(re.escape, sequences))).search
        self._longest = max(map(len, sequences))
        self._ending = ending
        self._tail = PartDelta(0, PartKind.TEXT)
        """The last of the text, held back since a sequence may begin in it."""
        self._found: str | None = None

    def filter(self, events: Iterable[Heard]) -> Iterator[Heard]:
        for event in events:
            if not isinstance(event, _ENDS_THE_TEXT):
                yield event
            elif self._found is not None:
                if isinstance(event, Finish):
                    self._ending.stop, self._ending.sequence = Stop.SEQUENCE, self._found
                    yield event
            elif isinstance(event, PartDelta) and event.kind is PartKind.TEXT:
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
