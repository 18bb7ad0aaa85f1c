"""Writing to files that matter, and changing permissions."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from proxy.shell import paths
from proxy.shell.command import Command, is_known
from proxy.shell.options import split
from proxy.shell.rules.check import Check, Checks, always

_SYMBOLIC_MODE = re.compile(r"([ugoa]*)((?:[-+=][rwxXstugo]*)+)")
_TAKES_AWAY = re.compile("-[rwxXst]")
_GRANTED = re.compile(r"[+=]([rwxXstugo]*)")
# A file's name in Codex's own format of patch, or in a unified diff.
_PATCHED = re.compile(
    r"^(?:[ \t]*+\*\*\* (?:(?:Add|Update|Delete) File|Move to):|---|\+\+\+) ([^\t\n]++)",
    re.MULTILINE,
)
_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".tfstate")
_DISPOSABLE = re.compile(r"(?<![a-z])(?:test|te?mp(?![a-z])|cache|thumbs)", re.IGNORECASE)
_BEFORE_SCRIPT = re.compile(r"|\.bak|\.orig|~|e|eval|ea|eval-all")


def _resolved(command: Command, words: Iterable[str]) -> list[str]:
    return [paths.resolve(word, command.folder) for word in words if word]


def changing(command: Command, words: Iterable[str]) -> Iterator[str]:
    for path in _resolved(command, words):
        yield from paths.rules_for_changing(path)


def _writing(command: Command, words: Iterable[str]) -> Iterator[str]:
    for path in _resolved(command, words):
        yield from paths.rules_for_writing(path)


def emptying(command: Command, words: Iterable[str]) -> Iterator[str]:
    """A database may be one file, which git seldom has."""
    names = (path.rpartition("/")[2] for path in _resolved(command, words))
    if any(name.endswith(_DATABASES) and not _DISPOSABLE.search(name) for name in names):
        yield "drop-database"


def wiping(command: Command, words: Iterable[str]) -> Iterator[str]:
    for path in _resolved(command, words):
        yield from paths.rules_for_wiping(path)


def copied(command: Command, operands: list[str]) -> Iterator[str]:
    """The last operand may be the new file or its folder, so both are checked."""
    if len(operands) < 2:
        return
    *sources, target = operands
    if not paths.is_absolute(target):
        target = target.rpartition(":")[2] or "."
    yield from _writing(command, [target])
    if target.endswith(("/", ".", "~")) or len(sources) > 1:
        inside = replace(command, folder=paths.enter(target, command.folder))
        yield from changing(inside, (f"./{each.rpartition('/')[2]}" for each in sources))


def _copy(command: Command) -> Iterator[str]:
    valued = {"install": "-m --mode -o -g", "scp": "-i -P -o -F -J"}.get(command.program, "")
    options = split(command.arguments, f"-t --target-directory {valued}")
    operands = options.operands + [f"{path}/" for path in options.values("-t --target-directory")]
    is_backup = len(operands) == 2 and operands[1].startswith(f"{operands[0]}.ba")
    rules = copied(command, operands)
    yield from (rule for rule in rules if not (is_backup and rule == "env-file"))
    if command.program == "mv":
        yield from changing(command, operands[:-1])
        if operands[-1:] == ["/dev/null"] or any(wiping(command, operands[:-1])):
            yield "recursive-delete"
    if command.program == "install":
        if any(map(_is_loose, options.values("-m --mode"))):
            yield "loosen-permissions"
        if options.has("-d"):
            yield from changing(command, operands)


def _writes_operands(valued: str = "") -> Check:
    return lambda command: _writing(command, split(command.arguments, valued).operands)


def _writes_values(names: str) -> Check:
    return lambda command: _writing(command, split(command.arguments, names).values(names))


def _truncate(command: Command) -> Iterator[str]:
    files = split(command.arguments, "-s --size -r -n").operands
    yield from _writing(command, files)
    yield from emptying(command, files)


def _keygen(command: Command) -> Iterator[str]:
    options = split(command.arguments, "-f -t -b -C -N -P -E -F")
    if not options.has("-l -y -F -e -L"):
        yield from _writing(command, options.values("-f"))


def _edit_in_place(command: Command) -> Iterator[str]:
    scripts = "-e --expression -f --file" + (" -E" if command.program == "perl" else "")
    options = split(command.arguments, f"{scripts} -M -I")
    if options.has("-i --in-place --inplace"):
        files = options.operands
        # BSD's `-i` takes a suffix as a word of its own, and yq a verb.
        extra = len(files) > 2 and _BEFORE_SCRIPT.fullmatch(files[0]) is not None
        yield from _writing(command, files if options.values(scripts) else files[1 + extra :])


def _awk(command: Command) -> Iterator[str]:
    options = split(command.arguments, "-i --include -f --file -F -v")
    if "inplace" in options.values("-i --include"):
        yield from _writing(command, options.operands[not options.has("-f --file") :])


def _sd(command: Command) -> Iterator[str]:
    options = split(command.arguments, "-f --flags -n")
    if not options.has("-p --preview"):
        yield from _writing(command, options.operands[2:])


def applies_patch(command: Command) -> bool:
    """Whether an argument may be a file that holds one."""
    return command.program == "patch" or (command.program == "git" and "apply" in command.arguments)


def _patch(command: Command) -> Iterator[str]:
    if command.program == "git" and not applies_patch(command):
        return
    if {"--check", "--dry-run", "--stat", "--cached"}.isdisjoint(command.arguments):
        for text in (command.stdin, *command.arguments):
            yield from _writing(command, (name.strip() for name in _PATCHED.findall(text)))
        if command.program == "patch":
            yield from _writing(command, split(command.arguments, "-p -i -d").operands[:1])


def _tar(command: Command) -> Iterator[str]:
    words = list(command.arguments)
    if words and not words[0].startswith("-"):
        words[0] = f"-{words[0]}"
    options = split(words, "-C --directory -f --file")
    if options.has("-x --extract"):
        yield from changing(command, options.values("-C --directory") or ["."])
    elif options.has("-c --create"):
        yield from _writing(command, options.values("-f --file"))
    if "--remove-files" in options.given:
        yield "bulk-delete"
        yield from wiping(command, options.operands if not options.has("-C --directory") else ())


def _dd(command: Command) -> Iterator[str]:
    targets = [word[3:] for word in command.arguments if word.startswith("of=")]
    if not {"/dev/null", "/dev/stdout", "/dev/stderr"}.issuperset(targets):
        yield "raw-write"
        yield from _writing(command, targets)


def _is_loose(mode: str) -> bool:
    """It lets everyone write, or makes a program run as its owner."""
    if re.fullmatch("[0-7]+", mode):
        return bool(int(mode, 8) & 0o6002)
    for clause in filter(None, map(_SYMBOLIC_MODE.fullmatch, mode.split(","))):
        granted = "".join(_GRANTED.findall(clause[2]))
        if "s" in granted or (set(granted) & set("wug") and set(clause[1]) & set("oa")):
            return True
    return not is_known(mode)


def _chmod(command: Command) -> Iterator[str]:
    # In `chmod -x FILE`, what looks like an option is the mode.
    options = split([f"a{it}" if _TAKES_AWAY.match(it) else it for it in command.arguments])
    mode, *files = options.operands or [""]
    if options.has("-R --recursive") or _is_loose(mode):
        yield "loosen-permissions"
    # Keeping a key to its owner is what ssh asks for.
    if not re.fullmatch(r"0?[4-7]00|(?:go|og)-\w+", mode):
        yield from changing(command, files)


CHECKS: Checks = {
    "apply_patch applypatch patch git": _patch,
    "cp mv install ln scp": _copy,
    "tee sponge touch sudoedit vi vim nvim nano ed": _writes_operands("-r"),
    "truncate shred": _truncate,
    "shred": always("raw-write"),
    "sort": _writes_values("-o --output"),
    "unzip": _writes_values("-d"),
    "ssh-keygen": _keygen,
    "wget": _writes_values("-P --directory-prefix"),
    "sed gsed perl ruby yq": _edit_in_place,
    "awk gawk": _awk,
    "sd": _sd,
    "tar": _tar,
    "dd": _dd,
    "chmod": _chmod,
    "setfacl setcap chattr": always("loosen-permissions"),
    "chown chgrp": always("change-owner"),
}
