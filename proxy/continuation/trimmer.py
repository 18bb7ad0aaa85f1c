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
        self._gap = said[len(said.rstrip()) :][-_LOOK_BACK:]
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
        new = self._held.strip()
        self._repeats = [it for it in self._repeats if it.startswith(new) or new.startswith(it)]
        undecided = not new or (self._repeats and len(self._repeats[0]) >= len(new))
        return "" if undecided else self.flush()

    def flush(self) -> str:
        held, self._held = self._held or "", None
        repeat = next((each for each in self._repeats if self._is_repeated(each, held)), "")
        rest = held.lstrip().removeprefix(repeat) if repeat else held
        if self._gap:
            return self._without_gap(rest)
        # A model that starts a new message leaves out the space that it stopped before.
        if self._prompted and not repeat and _NEEDS_SPACE.match(self._said[-1:] + rest[:1]):
            return f" {rest}"
        return rest

    def _is_repeated(self, words: str, held: str) -> bool:
        new = held.lstrip()
        if self._gap and new[len(words) : len(words) + 1].isalnum():
            return False  # The last word was complete, so a longer one is another word.
        if not self._prompted and self._said.rstrip() == words.split()[0]:
            new = held  # After a prefill of "The", " Theory" is the next word and no echo.
        return new.startswith(words)

    def _without_gap(self, rest: str) -> str:
        """The client has the white space before the seam. Any more is an indent, and is kept."""
        ends = (self._gap[at:] for at in range(len(self._gap)))
        if again := next(filter(rest.startswith, ends), ""):
            return rest.removeprefix(again)
        return rest if rest.startswith("  ") else rest.removeprefix(" ")
