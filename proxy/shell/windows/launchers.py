"""The Windows programs that run other commands."""

import base64
import binascii
import re
from collections.abc import Sequence
from dataclasses import replace

from proxy.shell import paths
from proxy.shell.command import UNKNOWN, Command
from proxy.shell.dialects import Dialect
from proxy.shell.windows import places
from proxy.shell.wrapping import Inner, InnerScript

_SWITCH = re.compile(r"//?([A-Za-z?][\w-]*+(?::.*)?)")
_RUNS = re.compile(r"(?://?[adqsu]|//?[a-z]:\w++)*+//?[ckr](.*)", re.IGNORECASE | re.DOTALL)
"""cmd needs no space between its switches, nor before its command."""
_POWERSHELL_VALUED = (
    "executionpolicy",
    "ep",
    "windowstyle",
    "workingdirectory",
    "wd",
    "inputformat",
    "outputformat",
    "if",
    "of",
    "configurationname",
    "settingsfile",
    "version",
)


def switches(arguments: Sequence[str]) -> tuple[set[str], list[str]]:
    """Those such as `/s`, in lower case, and the other words. Git Bash needs `//s`."""
    found = [_SWITCH.fullmatch(word) for word in arguments]
    others = [word for word, switch in zip(arguments, found, strict=True) if not switch]
    return {switch[1].lower() for switch in found if switch}, others


def powershell(command: Command, arguments: Sequence[str]) -> Inner:
    """Any start of a parameter's name stands for it."""
    rest = iter(arguments)
    script = command.stdin
    for word in rest:
        name = word.lstrip("-/").lower()
        if not word.startswith("-") and not _SWITCH.fullmatch(word):
            script = " ".join([word, *rest])
        elif name and "command".startswith(name):
            script = " ".join(rest)
        elif name and ("encodedcommand".startswith(name) or name == "ec"):
            script = _decoded(next(rest, ""))
        elif name and "file".startswith(name):
            file = places.path(next(rest, "-"))
            if file != "-":
                yield replace(command, words=[file if "/" in file else f"./{file}", *rest])
                return
        elif name and any(each.startswith(name) for each in _POWERSHELL_VALUED):
            next(rest, "")
    text = command.stdin if script == "-" else script
    yield InnerScript(text, command.folder, dialect=Dialect.POWERSHELL)


def _decoded(text: str) -> str:
    try:
        return base64.b64decode(text.encode(), validate=True).decode("utf-16-le")
    except (binascii.Error, UnicodeError):
        return UNKNOWN


def cmd(command: Command, arguments: Sequence[str]) -> Inner:
    text = command.stdin
    for at, word in enumerate(arguments):
        if found := _RUNS.fullmatch(word):
            words = [*filter(None, [found[1]]), *arguments[at + 1 :]]
            quoted = (f'"{it}"' if " " in it or not it else it for it in words)
            text = " ".join(quoted if len(words) > 1 else words)
            break
    yield InnerScript(text, command.folder, dialect=Dialect.CMD)


def forfiles(command: Command, arguments: Sequence[str]) -> Inner:
    for at, word in enumerate(arguments[:-1]):
        if word.lower() in ("/c", "-c"):
            line = re.sub("(?i)@(?:path|file|relpath)", "*", arguments[at + 1])
            yield InnerScript(line, UNKNOWN, dialect=Dialect.CMD)


def robocopy(command: Command, arguments: Sequence[str]) -> Inner:
    """As the rsync that would do the same."""
    given, words = switches(arguments)
    if len(words) < 2 or "l" in given:
        return
    folders = map(places.path, words[:2])
    source, target = (paths.resolve(it, ".") if paths.is_absolute(it) else it for it in folders)
    deletes = ["--delete"] if given & {"mir", "purge"} else []
    moves = ["--remove-source-files"] if given & {"mov", "move"} else []
    yield replace(command, words=["rsync", *deletes, *moves, f"{source}/", target])
