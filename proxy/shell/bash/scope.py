"""What a script has said so far about its working folder, its variables and its functions."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from proxy.shell import paths
from proxy.shell.bash import words
from proxy.shell.command import ADMIN_TOKEN, FETCHED, MANY, OWN_JOB, UNKNOWN, told_lines
from proxy.shell.limits import WorkLimit
from proxy.shell.options import split

_NAME = re.compile(r"[A-Za-z_]\w*")
_SETTERS = frozenset({"read", "mapfile", "readarray", "getopts", "unset", "let"})
ENVIRONMENT = {
    **dict.fromkeys(("HOME", "USERPROFILE"), "~"),
    "!": OWN_JOB,
    # The start of `$env:NAME`, in a string that is meant for PowerShell.
    "env": f"{UNKNOWN}env",
    "XDG_STATE_HOME": "~/.local/state",
    "BACKSTAY_ADMIN_TOKEN": ADMIN_TOKEN,
    **dict.fromkeys(
        ("BACKSTAY_URL", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), f"{UNKNOWN}backstay"
    ),
}
_MOST_EARLIER_VALUES = 8

Function = Callable[[Sequence[str], str, "Scope"], str]
"""Takes a call's words, its input and its caller's scope, and returns what it would print."""


@dataclass(slots=True)
class Scope:
    folder: str = "."
    parameters: Sequence[str] = ()
    """`$0`, `$1` and so on."""
    repeated: bool = False
    functions: dict[str, Function] = field(default_factory=dict)
    undefined: frozenset[str] = frozenset()
    """The functions whose definitions have yet to be reached."""
    branching: bool = False
    """What is being read may not run at all."""
    sure_of_folder: bool = True
    """No `cd` on the way here may have failed or been skipped."""
    exits_on_error: bool = False
    _variables: dict[str, str] = field(default_factory=dict)
    _choices: dict[str, list[str]] = field(default_factory=dict)
    """What a variable that has no one value is known to hold at times."""
    _ways: int = 0
    """The most choices of any variable that the command being read has used."""
    way: int | None = None
    """Which of its choices each variable stands for, while a command is read again."""

    def value(self, name: str) -> str:
        if name in self._choices:
            return self.one_of(self._choices[name], self._variables[name])
        if name == "PWD":
            return self.folder if self.sure_of_folder else self.one_of([self.folder])
        if name in ("@", "*"):
            return words.listed(self.parameters[1:]) or UNKNOWN
        if name.isdecimal():
            return self.parameters[at] if (at := int(name[:9])) < len(self.parameters) else UNKNOWN
        return self._variables.get(name, ENVIRONMENT.get(name, UNKNOWN))

    def one_of(self, choices: Sequence[str], unknown: str = UNKNOWN) -> str:
        if self.way is not None:
            return choices[self.way % len(choices)]
        self._ways = max(self._ways, len(choices))
        return unknown

    def each_way(self, read: Callable[[], str | None], size: int, limit: WorkLimit) -> str:
        """Reads one command, and again for each choice of its variables. Joins what they print."""
        if self.way is not None:
            return read() or ""
        outer, self._ways = self._ways, 0
        printed = read() or ""
        ways, self._ways = self._ways, outer
        if not ways:
            return printed
        outputs, folder = [printed], self.folder
        for way in range(ways):
            limit.spend(size)
            self.way = way
            outputs.append(read() or "")
            self.folder = folder
        self.way = None
        return "".join(dict.fromkeys(outputs))

    def assign(self, name: str, value: str, *, maybe: bool = False) -> None:
        """Branches are not followed, so a variable that is given two values has only choices."""
        if self.way is not None:
            if name in self._variables and value != self._variables[name]:
                self.offer(name, [value], also=True)
            return
        earlier = self._variables.setdefault(name, value)
        if earlier == value and name not in self._choices:
            return
        self._variables[name] = FETCHED if FETCHED in earlier or FETCHED in value else UNKNOWN
        kept = self._choices.get(name, [earlier]) if maybe or self.branching else []
        # A path is often built up from `~` or `/`, and an earlier value must not cause a denial.
        kept = [it for it in kept[-_MOST_EARLIER_VALUES:] if not paths.is_top(it, self.folder)]
        self.offer(name, [*kept, value])

    def offer(self, name: str, choices: Iterable[str], *, also: bool = False) -> None:
        # No rule turns on a number.
        told = [it for it in dict.fromkeys(choices) if it.strip(f"0123456789{UNKNOWN}{MANY}")]
        if not also:
            self._choices.pop(name, None)
        if told:
            self._variables.setdefault(name, UNKNOWN)
            self._choices.setdefault(name, []).extend(told)

    def follow(self, command: Sequence[str], stdin: str) -> None:
        """Take note of a built-in that changes the folder or sets variables."""
        if command[0] in ("builtin", "command") and len(command) > 1:
            command = command[1:]
        program = command[0]
        if program in ("cd", "pushd"):
            operands = split(command[1:]).operands
            self.enter(operands[0] if operands else "~")
        elif program == "popd":
            self.folder = UNKNOWN
        elif program == "shift":
            self._shift("".join(command[1:]) or "1")
        elif program == "set":
            self._set(command[1:])
        elif program in _SETTERS or (program == "printf" and "-v" in command[1:2]):
            names = [name[0] for name in map(_NAME.match, command[1:]) if name]
            for name in names:
                self.assign(name, FETCHED if FETCHED in stdin else UNKNOWN)
            if program == "read" and len(names) == 1:
                self.offer(names[0], told_lines(stdin))

    def enter(self, path: str) -> None:
        left, self.folder = self.folder, paths.enter(path, self.folder)
        self.sure_of_folder |= paths.is_absolute(path) and self.folder != left

    def _set(self, arguments: Sequence[str]) -> None:
        options = split(arguments, "-o +o")
        if "+e" in arguments or options.has("-e"):
            self.exits_on_error = "+e" not in arguments and not self.branching
        if options.operands:
            self.parameters = () if self.branching else [UNKNOWN, *options.operands]

    def _shift(self, count: str) -> None:
        certain = count.isdecimal() and not self.branching
        self.parameters = self.parameters[int(count[:9]) :] if certain else ()
