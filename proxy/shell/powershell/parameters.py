"""A cmdlet's arguments, bound to its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field

Value = Sequence[str]
"""The strings in an array, or the paths of the files that come down a pipeline."""

_SWITCHES = ("recurse", "force", "whatif", "confirm", "directory", "file", "usebasicparsing")
_VALUED = (
    *("path", "literalpath", "filepath", "childpath", "destination", "newname", "name", "value"),
    *("filter", "include", "exclude", "depth", "itemtype", "encoding", "inputobject", "width"),
    *("method", "uri", "outfile", "body", "headers", "contenttype", "timeoutsec"),
    *("argumentlist", "verb", "workingdirectory", "windowstyle", "command"),
    *("erroraction", "errorvariable", "warningaction"),
)
_ALIASES = {
    "args": "argumentlist",
    "custommethod": "method",
    "ea": "erroraction",
    "lp": "literalpath",
    "type": "itemtype",
    "w": "w",  # PowerShell finds it ambiguous, and to a program it is no dry run.
    "wi": "whatif",
}
_DASHES = ("-", "\N{EN DASH}", "\N{EM DASH}", "\N{HORIZONTAL BAR}")


@dataclass(slots=True)
class Bound:
    named: dict[str, Value] = field(default_factory=dict)
    """By full name, in lower case. A switch that is off is left out."""
    positional: list[Value] = field(default_factory=list)

    def take(self, names: str) -> Value:
        """The value of one of these, or else the next that was given by position."""
        given = [word for name in names.split() for word in self.named.get(name, ())]
        return given or (self.positional.pop(0) if self.positional else ())


def _full_name(start: str) -> str:
    """Any start of a name stands for it."""
    names = (name for name in (*_SWITCHES, *_VALUED) if name.startswith(start))
    return _ALIASES.get(start) or next(names, start)


def _is_on(switch: str, value: Value) -> bool:
    """One that is in doubt is taken in the way that does more harm."""
    return set(value) == {"True"} if switch == "whatif" else set(value) != {"False"}


def bind(arguments: Sequence[Value]) -> Bound:
    bound = Bound()
    rest = iter(arguments)
    for value in rest:
        if not (value and value[0].startswith(_DASHES) and value[0][1:2].isalpha()):
            bound.positional.append(value)
            continue
        start, colon, attached = value[0][1:].partition(":")
        name = _full_name(start.lower())
        if name in _VALUED:
            bound.named[name] = [attached, *value[1:]] if attached else next(rest, ())
        elif not colon or _is_on(name, [attached, *value[1:]]):
            bound.named[name] = ()
    return bound
