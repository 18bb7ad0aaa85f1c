"""What a script has said so far about its working folder and its variables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from proxy.policy.shell import paths
from proxy.policy.shell.command import FETCHED, UNKNOWN
from proxy.policy.shell.options import split

_NAME = re.compile(r"[A-Za-z_]\w*")
_SETTERS = frozenset({"read", "mapfile", "readarray", "getopts", "unset", "let"})


@dataclass(slots=True)
class Scope:
    folder: str = "."
    variables: dict[str, str] = field(default_factory=dict)
    repeated: bool = False

    def value(self, name: str) -> str:
        if name == "PWD":
            return self.folder
        return self.variables.get(name, "~" if name == "HOME" else UNKNOWN)

    def assign(self, name: str, value: str) -> None:
        """Branches are not followed, so a variable that is given two values has neither."""
        earlier = self.variables.get(name, value)
        if earlier != value:
            value = FETCHED if FETCHED in earlier or FETCHED in value else UNKNOWN
        self.variables[name] = value

    def follow(self, words: Sequence[str], stdin: str) -> None:
        """Take note of a built-in that changes the folder or sets variables."""
        if words[0] in ("builtin", "command") and len(words) > 1:
            words = words[1:]
        program = words[0]
        if program in ("cd", "pushd"):
            operands = split(words[1:]).operands
            self.folder = paths.enter(operands[0] if operands else "~", self.folder)
        elif program == "popd":
            self.folder = UNKNOWN
        elif program in _SETTERS or (program == "printf" and "-v" in words[1:2]):
            for name in filter(None, map(_NAME.match, words[1:])):
                self.assign(name[0], FETCHED if FETCHED in stdin else UNKNOWN)
