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
        self._decided = False
        self._held: list[str] = []
        self._blank: list[str] = []
        """The white space after what is held. It decides nothing until a word follows."""
        self._compared = 0
        whole = said.strip()
        # After a prefill, some servers say it again. A prompted model may start at any word.
        starts = _WORD_START.finditer(whole, max(len(whole) - _LOOK_BACK, 1)) if prompted else ()
        tails = (whole[each.start() :] for each in starts)
        self._repeats = [whole, *(tail for tail in tails if len(tail) >= _LEAST_OVERLAP)]
        """What it might begin with, the longest first."""

    def feed(self, piece: str) -> str:
        """Only what is new is compared, since a repeat may be as long as the whole answer."""
        if self._decided:
            return piece
        if not (words := piece.rstrip()):
            self._blank.append(piece)
            return ""
        new, self._blank = "".join(self._blank) + words, [piece[len(words) :]]
        self._held.append(new)
        start = self._compared
        new = new if start else new.lstrip()
        self._compared = end = start + len(new)
        self._repeats = [it for it in self._repeats if new.startswith(it[start:end])]
        return "" if self._repeats and len(self._repeats[0]) >= end else self.flush()

    def flush(self) -> str:
        held = "".join(self._held + self._blank)
        self._decided, self._held, self._blank = True, [], []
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
        if not self._prompted and self._said.rstrip() == words.split(maxsplit=1)[0]:
            new = held  # After a prefill of "The", " Theory" is the next word and no echo.
        return new.startswith(words)

    def _without_gap(self, rest: str) -> str:
        """The client has the white space before the seam. Any more is an indent, and is kept."""
        ends = (self._gap[at:] for at in range(len(self._gap)))
        if again := next(filter(rest.startswith, ends), ""):
            return rest.removeprefix(again)
        return rest if rest.startswith("  ") else rest.removeprefix(" ")
