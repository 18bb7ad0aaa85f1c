"""What a check is, and the two common kinds: by program alone, and by subcommand."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from proxy.config.patterns import linear_pattern
from proxy.shell.command import Command, is_known
from proxy.shell.limits import MAX_PATH
from proxy.shell.options import may_take_value, split
from proxy.shell.wrappers import GLOBAL_OPTIONS

Check = Callable[[Command], Iterable[str]]
Checks = dict[str, Check]
"""A check for each group of programs, whose names are separated by spaces."""
ANYWHERE = r"(?:\S+ )*"
"""Any number of words, in a pattern."""

_REHEARSALS = frozenset(
    {"--dry-run", "--dryrun", "-dry-run", "--dry-run=client", "--dry-run=server", "--dry-run=true"}
)
# In the line that patterns see, a tab follows each word that may be no operand.
_DOUBTFUL = r"(?:\S+\t)*"


def asks_for_help(command: Command) -> bool:
    return command.words[-1] in ("--help", "--version") and "--" not in command.words


def always(*rules: str, unless: str = "") -> Check:
    """Matches whatever the arguments, but for a request for help or a word in `unless`."""
    harmless = frozenset(unless.split())

    def check(command: Command) -> Iterable[str]:
        return (
            rules if harmless.isdisjoint(command.arguments) and not asks_for_help(command) else ()
        )

    return check


def having(subcommand: str, option: str) -> str:
    """The pattern for a subcommand with this option or operand anywhere after it."""
    return rf"(?:{subcommand}) {ANYWHERE}(?:{option})"


def matching(*entries: tuple[str, str], unless: str = "") -> Check:
    """Matches a subcommand, among options that may or may not take the next word.

    Each entry is a rule and a pattern. Patterns see the operands, a `|`, then the options.
    Nothing matches in a dry run, or with a word in `unless`.
    """
    harmless = _REHEARSALS.union(unless.split())
    patterns = [
        (rule, _DOUBTFUL + f"(?:{pattern}) ".replace(" ", rf"\s{_DOUBTFUL}"))
        for rule, pattern in entries
    ]

    def check(command: Command) -> Iterator[str]:
        words = list(command.arguments)
        # What follows `--` is for another program, unless there is no subcommand before it.
        if "--" in words and split(words[: words.index("--")]).operands:
            del words[words.index("--") :]
        # As in `--dry-run false`.
        flags = (word for word, value in zip_longest(words, words[1:]) if value != "false")
        if asks_for_help(command) or words[-1:] == ["-h"] or not harmless.isdisjoint(flags):
            return
        line = _line(words, GLOBAL_OPTIONS.get(command.program, "")).encode(errors="replace")
        yield from (rule for rule, pattern in patterns if linear_pattern(pattern).match(line))

    return check


def _line(arguments: Sequence[str], valued: str) -> str:
    operands, options = [], []
    takes_value, doubtful = valued.split(), False
    rest = ("_".join(word[:MAX_PATH].split()) or "_" for word in arguments)
    for word in rest:
        if not word.startswith("-"):
            # An unknown value may hold options, or nothing.
            operands.append(word + ("\t" if doubtful or not is_known(word) else " "))
            doubtful = False
            continue
        options += [word] if word.startswith("--") else [word, *split([word], valued).given]
        doubtful = may_take_value(word, valued)
        if word in takes_value:
            next(rest, "")
    return "".join(operands) + " ".join(["|", *options, ""])
