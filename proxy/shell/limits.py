"""The bounds that keep a review's time and memory linear in its input."""

from contextlib import AbstractContextManager

MAX_LENGTH = 1_000_000
"""Characters of text in one call."""
MAX_WORK = 3 * MAX_LENGTH
"""Characters read in all, counting nested scripts and what variables and braces expand to."""
MAX_DEPTH = 64
"""Levels of nesting: blocks, substitutions, wrappers and scripts within scripts, together."""
MAX_BRACE_WORDS = 256
"""Words that braces may make of one word."""
MAX_PATH = 1024
"""Characters of a working folder. A longer one counts as unknown."""


class UnreadableError(Exception):
    """Reading cannot go on."""


class WorkLimit:
    """What one review may still spend."""

    def __init__(self) -> None:
        self._work = MAX_WORK
        self._nesting = _Nesting()

    def spend(self, characters: int) -> None:
        self._work -= characters
        if self._work < 0:
            raise UnreadableError("too much to read")

    def deeper(self) -> AbstractContextManager[None]:
        return self._nesting


class _Nesting:
    """A class, since it is entered at every bracket and `contextmanager` is slow."""

    def __init__(self) -> None:
        self._left = MAX_DEPTH

    def __enter__(self) -> None:
        if not self._left:
            raise UnreadableError("nested too deeply")
        self._left -= 1

    def __exit__(self, *_: object) -> None:
        self._left += 1
