"""One simple command, as its program would receive it.

Words and streams are plain strings. Where the text does not tell a value, a mark stands in for it.
Marks are Unicode noncharacters, so they survive being read again by `sh -c` or `eval`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

UNKNOWN = "\ufdd0"
"""Some text: a variable from outside, or a program's output."""
MANY = "\ufdd1"
"""Any number of unknown words."""
FETCHED = "\ufdd2"
"""Text that was downloaded or decoded."""
ADMIN_TOKEN = f"{UNKNOWN}admin-token"
"""The unknown text that opens backstay's own admin API."""
OWN_JOB = f"{UNKNOWN}job"
"""The id of a process that the shell itself has started."""

_BLANKS = f" \t{UNKNOWN}{MANY}{FETCHED}"


def is_known(text: str) -> bool:
    return UNKNOWN not in text and MANY not in text and FETCHED not in text


def is_dynamic(program: str) -> bool:
    """A variable or a glob picks the program. One that only picks its folder does not count."""
    return not is_known(program) or "*" in program or "?" in program or "[" in program[:-1]


def told_lines(text: str) -> list[str]:
    """The lines of which something is known."""
    return [line for line in dict.fromkeys(text.split("\n")) if line.strip(_BLANKS)]


def program_of(word: str) -> str:
    """The name without its folder or Windows's ending, in lower case as macOS would take it."""
    name = word.rpartition("/")[2].rpartition("\\")[2].lower()
    return name[:-4] if name.endswith((".exe", ".cmd", ".com")) else name


@dataclass(slots=True)
class Command:
    words: Sequence[str]
    stdin: str = ""
    folder: str = "."
    repeated: bool = False
    """It runs once for each of many things: in a loop, or under `xargs` or `find`."""
    program: str = field(init=False)
    arguments: Sequence[str] = field(init=False)

    def __post_init__(self) -> None:
        self.program, self.arguments = program_of(self.words[0]), self.words[1:]
