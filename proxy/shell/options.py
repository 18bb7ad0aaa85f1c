"""A command's arguments, split into options and operands as getopt would."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from proxy.shell.limits import UnreadableError

_MOST_READINGS = 32


@dataclass(slots=True)
class Options:
    given: dict[str, list[str]] = field(default_factory=dict)
    """Each option, with its dashes, and the values that it was given."""
    operands: list[str] = field(default_factory=list)

    def has(self, names: str) -> bool:
        """Whether any of these was given. Long options may be cut short, as in `rm --rec`."""
        return any(
            name == option or (option.startswith("--") and name.startswith(option))
            for name in names.split()
            for option in self.given
        )

    def values(self, names: str) -> list[str]:
        return [value for name in names.split() for value in self.given.get(name, ())]


def split(arguments: Sequence[str], valued: str = "", *, leading: bool = False) -> Options:
    """`valued` names the options that take a value. With `leading`, options end at an operand."""
    takes_value = valued.split()
    options = Options()
    given, operands = options.given, options.operands
    rest = iter(arguments)
    for word in rest:
        if word == "--":
            operands.extend(rest)
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
            if leading:
                operands.extend(rest)
        elif word.startswith("--") or word in takes_value:
            name, equals, value = word.partition("=")
            values = given.setdefault(name, [])
            if equals or name in takes_value:
                values.append(value if equals else next(rest, ""))
        else:
            for end, letter in enumerate(word[1:], 2):
                values = given.setdefault(f"-{letter}", [])
                if f"-{letter}" in takes_value:
                    values.append(word[end:] or next(rest, ""))
                    break
    return options


def readings(arguments: Sequence[str], valued: str = "", flags: str = "") -> Iterator[Options]:
    """Each way to split off the leading options, where one that is not known may take a value.

    In the first, none does. `flags` names the options that are known to take none.
    """
    if arguments and not arguments[0].startswith("-"):
        yield Options({}, list(arguments))
        return
    given: dict[str, list[str]] = {}
    for _ in range(_MOST_READINGS):
        options = split(arguments, valued, leading=True)
        options.given = given = given | options.given
        operands = options.operands
        yield options
        last = len(arguments) - len(operands) - 1
        if len(operands) < 2 or last < 0 or not may_take_value(arguments[last], valued, flags):
            return
        arguments = operands[1:]
    raise UnreadableError("too many unknown options")


def may_take_value(word: str, valued: str = "", flags: str = "") -> bool:
    """Whether this is an option of which it is not known if the next word is its value."""
    if not word.startswith("-") or word in ("-", "--") or "=" in word or word.startswith("--no-"):
        return False
    # Of a group such as `-it`, only the last can take the next word.
    options = split([word], valued)
    name = word if word.startswith("--") else f"-{word[-1]}"
    return not any(options.given.values()) and name not in flags.split() and not name[1].isdigit()
