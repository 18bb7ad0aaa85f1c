"""What the calls that build paths and commands would return."""

import re
from collections.abc import Sequence

from msgspec import Struct

from proxy.shell import paths
from proxy.shell.command import FETCHED, UNKNOWN

Value = Sequence[str]
"""One string, or the strings of a list."""
UNTOLD: Value = (UNKNOWN,)


class Arguments(Struct):
    values: list[Value] = []
    named: dict[str, Value] = {}
    """Keyword arguments, and the fields of any object among the arguments."""
    mentions: set[str] = set()
    """Dotted names that are passed, and not called."""

    @property
    def first(self) -> Value:
        return self.values[0] if self.values else ()

    @property
    def words(self) -> list[str]:
        return [word for value in self.values for word in value]


class Call(Struct, frozen=True):
    name: str
    """All the names that lead to it, as in `User.objects.all.delete`."""
    receiver: Value
    arguments: Arguments


def ending(names: str) -> re.Pattern[str]:
    """Matches a dotted name that ends in one of these."""
    return re.compile(rf"(?:\A|\.)(?:{names})\Z")


_CONSTANTS = {
    "~": r"(?:Path|Dir)\.home|homedir|(?:env|ENV|environ|_SERVER)\.(?:HOME|USERPROFILE)"
    r"|\$(?:ENV|_SERVER)\.HOME",
    "/tmp": "gettempdir|tmpdir|sys_get_temp_dir",
    f"/tmp/{paths.FRESH}": r"mk[ds]temp|mktmpdir|temp(?:dir|nam)|(?:Named)?Temporary\w+"
    r"|makeTemp\w+",
    ".": "cwd|getcwd|pwd",
    "python": r"sys\.executable",
    "node": r"process\.execPath",
    FETCHED: r"urlopen|(?:requests|httpx|HTTP)\.get|fetch|b64decode|atob|base64_decode"
    "|decode_base64",
}
"""Each value, and the names that have it."""
_CONSTANT = ending("|".join(f"({names})" for names in _CONSTANTS.values()))
_ENVIRONMENT = ending(r"getenv|(?:environ|env)\.get|ENV\.fetch")
_SAME = ending(
    r"(?:Pure)?Path|Pathname(?:\.new)?|str|String|expand(?:user|_path)|(?:abs|real|norm)path"
    r"|resolve|absolute|(?:path|File)\.join|joinpath|to_s|toString|list|sorted|glob|globSync|Dir"
    r"|Bun\.file|text|\Ajoin"
)
_TEMPORARY = ending(r"mkdtemp(?:Sync)?")
_WITHIN = ending("iterdir|rglob|children")
_PLACEHOLDER = re.compile(r"%[sdr]|\{\w*\}")


def one(value: Value) -> str:
    if len(value) == 1:
        return value[0]
    return FETCHED if any(FETCHED in word for word in value) else UNKNOWN


def untold(*values: Value) -> Value:
    """What is made of a download is one too."""
    for value in values:
        for word in value:
            if FETCHED in word:
                return (FETCHED,)
    return UNTOLD


def joined(parts: Sequence[str]) -> str:
    """As a path. Languages differ on what an absolute part does to those before it."""
    return UNKNOWN if any(map(paths.is_absolute, parts[1:])) else "/".join(parts)


def filled(template: str, values: Value) -> Value:
    rest = iter(values)
    return [_PLACEHOLDER.sub(lambda _: next(rest, UNKNOWN), template)]


def constant(name: str) -> Value | None:
    if not (found := _CONSTANT.search(name)):
        return None
    return [value for value, named in zip(_CONSTANTS, found.groups(), strict=True) if named]


def returned(call: Call) -> Value:
    name, first = call.name, call.arguments.first
    receiver = () if call.receiver == UNTOLD else call.receiver
    if _TEMPORARY.search(name) and first:
        return [one(first) + paths.FRESH]
    if known := constant(name):
        return known
    if _ENVIRONMENT.search(name):
        return constant(f"env.{one(first)}") or UNTOLD
    if name.endswith(".split") and len(words := receiver or first) == 1:
        return words[0].split() or UNTOLD
    if name.endswith(".format") and receiver:
        return filled(one(receiver), call.arguments.words)
    if _WITHIN.search(name):
        return [f"{one(call.receiver)}/?*"]
    if _SAME.search(name):
        # Where the receiver is unknown, it may be a path or only a module.
        on_path = name.endswith((".glob", ".joinpath")) and not name.startswith(("glob.", "Dir."))
        parts = [*(call.receiver if on_path else receiver), *map(one, call.arguments.values)]
        return [joined(parts)] if parts else UNTOLD
    return untold(call.receiver, call.arguments.words)
