"""A command's arguments, split into options and operands as getopt would."""

from collections.abc import Sequence
from dataclasses import dataclass, field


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
