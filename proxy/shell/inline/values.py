"""What the calls that build paths and commands would return."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from proxy.shell import paths
from proxy.shell.command import FETCHED, UNKNOWN

Value = Sequence[str]
"""One string, or the strings of a list."""
UNTOLD: Value = (UNKNOWN,)


@dataclass(slots=True)
class Arguments:
    values: list[Value] = field(default_factory=list)
    named: dict[str, Value] = field(default_factory=dict)
    """Keyword arguments, and the fields of any object among the arguments."""
    mentions: set[str] = field(default_factory=set)
    """Dotted names that are passed, and not called."""

    @property
    def first(self) -> Value:
        return self.values[0] if self.values else ()

    @property
    def words(self) -> list[str]:
        return [word for value in self.values for word in value]


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    """All the names that lead to it, as in `User.objects.all.delete`."""
    receiver: Value
    arguments: Arguments


def ending(names: str) -> re.Pattern[str]:
    """Matches a dotted name that ends in one of these."""
    return re.compile(rf"(?:\A|\.)(?:{names})\Z")


_CONSTANTS: Mapping[re.Pattern[str], str] = {
    ending(r"(?:Path|Dir)\.home|homedir|(?:env|ENV|environ|_SERVER)\.(?:HOME|USERPROFILE)"): "~",
    ending(r"\$(?:ENV|_SERVER)\.HOME"): "~",
    ending("gettempdir|tmpdir|sys_get_temp_dir"): "/tmp",
    ending(
        r"mk[ds]temp|mktmpdir|temp(?:dir|nam)|(?:Named)?Temporary\w+|makeTemp\w+"
    ): f"/tmp/{paths.FRESH}",
    ending("cwd|getcwd|pwd"): ".",
    ending(r"sys\.executable"): "python",
    ending(r"process\.execPath"): "node",
    ending(
        r"urlopen|(?:requests|httpx|HTTP)\.get|fetch|b64decode|atob|(?:base64_decode|decode_base64)"
    ): FETCHED,
}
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
    return (FETCHED,) if any(FETCHED in word for it in values for word in it) else UNTOLD


def joined(parts: Sequence[str]) -> str:
    """As a path. Languages differ on what an absolute part does to those before it."""
    return UNKNOWN if any(map(paths.is_absolute, parts[1:])) else "/".join(parts)


def filled(template: str, values: Value) -> Value:
    rest = iter(values)
    return [_PLACEHOLDER.sub(lambda _: next(rest, UNKNOWN), template)]


def constant(name: str) -> Value | None:
    return next(([it] for pattern, it in _CONSTANTS.items() if pattern.search(name)), None)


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
