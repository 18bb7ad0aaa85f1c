"""Taking out of a continuation what the client has already read."""

import re

_LOOK_BACK = 2000
# Anything shorter, such as "a", is too often the start of something new.
_LEAST_OVERLAP = 3
_WORD_START = re.compile(r"(?<!\S)\S")
_NEEDS_SPACE = re.compile(r"[,;:!?][A-Za-z]|\.[A-Z]")


class Trimmer:
    """Holds the new text back only for as long as it could still be a repeat."""

    def __init__(self, said: str, *, prompted: bool) -> None:
        self._said = said
        self._prompted = prompted
        self._held: str | None = ""
        whole = said.strip()
        # After a prefill, some servers say it again. A prompted model may start at any word.
        starts = _WORD_START.finditer(whole, max(len(whole) - _LOOK_BACK, 1)) if prompted else ()
        tails = (whole[each.start() :] for each in starts)
        self._repeats = [whole, *(tail for tail in tails if len(tail) >= _LEAST_OVERLAP)]
        """What it might begin with, the longest first."""

    def feed(self, piece: str) -> str:
        if self._held is None:
            return piece
        self._held += piece
        new = self._held.lstrip()
        self._repeats = [it for it in self._repeats if it.startswith(new) or new.startswith(it)]
        undecided = not new or (self._repeats and len(self._repeats[0]) >= len(new))
        return "" if undecided else self.flush()

    def flush(self) -> str:
        held, self._held = self._held or "", None
        new = held.lstrip()
        repeat = next((each for each in self._repeats if new.startswith(each)), "")
        rest = new[len(repeat) :] if repeat else held
        if gap := self._said[len(self._said.rstrip()) :]:
            return rest.removeprefix(gap) if rest.startswith(gap) else rest.removeprefix(" ")
        # A model that starts a new message leaves out the space that it stopped before.
        if self._prompted and not repeat and _NEEDS_SPACE.match(self._said[-1:] + rest[:1]):
            return f" {rest}"
        return rest
