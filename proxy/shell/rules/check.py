"""What a check is."""

from collections.abc import Callable, Iterable

from proxy.shell.command import Command

Check = Callable[[Command], Iterable[str]]
Checks = dict[str, Check]
"""A check for each group of programs, whose names are separated by spaces."""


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
