"""What `find` would find, as far as its arguments tell."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from proxy.shell.command import UNKNOWN
from proxy.shell.limits import UnreadableError

_MOST_NAMES = 64
_SPARE_NOTHING = frozenset(
    {"-delete", "-exec", "-execdir", "-print", "-print0"}
    | {"-depth", "-maxdepth", "-mindepth", "-mount", "-type", "-xdev"}
)


def roots(arguments: Sequence[str]) -> list[str]:
    words = (word for word in arguments if word not in ("-H", "-L", "-P"))
    return [*takewhile(lambda word: not word.startswith(("-", "(", "!")), words)] or ["."]


def found(arguments: Sequence[str]) -> list[str]:
    """Paths that stand for the files: the names that it looks for, or all under its roots."""
    # A test is a word such as `-name`; a short one such as `-rf` belongs to `rm`.
    tests = {
        word
        for word, value in pairwise([*arguments, ""])
        if len(word) > 4 and word[0] == "-" != word[1] and value != "*"
    }
    if tests <= _SPARE_NOTHING:
        paths = {f"{root}/*" for root in roots(arguments)}
    else:
        words = ["", *arguments, "", ""]
        paths = {
            f"{UNKNOWN}/{words[at + 1]}"
            for at, word in enumerate(words)
            if word in ("-name", "-iname")
            and words[at - 1] not in ("!", "-not")
            and words[at + 2] != "-prune"
        }
    if len(paths) > _MOST_NAMES:
        raise UnreadableError("too many names to find")
    return sorted(paths)
