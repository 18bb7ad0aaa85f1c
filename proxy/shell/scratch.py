"""Scratch work: deleting a named path below a temp folder, and changing what a call made there.

A project may live in a temp folder too, so its env files and its repository keep their guard.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from proxy.shell import find, paths
from proxy.shell.command import UNKNOWN, Command, is_known
from proxy.shell.options import split
from proxy.shell.rules.deleting import REMOVERS
from proxy.shell.wrappers import GLOBAL_OPTIONS

_EXCUSED = frozenset({"recursive-delete", "bulk-delete", "drop-database", "raw-write"})

_NAME = r"[^/*?\[]+"
# A glob such as `.*` may stand for `..`.
_CLIMBS = re.compile(r"(?:\A|[/\\])\.(?:\.(?:[/\\]|\Z)|[*?\[][^/]*+/)")
_PER_USER = {
    "%TEMP%": rf"{paths.HOME}/(?i:AppData/Local/Temp)",
    **{folder: f"{folder}(?:/{_NAME}){{3}}" for folder in ("/var/folders", "/private/var/folders")},
}
"""Where each user's temp folder is, for the names that stand for them all."""
_ENGINES = frozenset({"docker", "docker-compose", "nerdctl", "podman"})
_MOUNT = re.compile(r"(?::|,(?:target|dst|destination)=)(/[^:,]*)")
_BRINGS_IN = frozenset({"ln", "mount", "mv"})


def _operands(command: Command) -> Sequence[str]:
    return split(command.arguments).operands


def _destination(command: Command) -> Sequence[str]:
    """For a command that may have nothing after it, and may change nothing else."""
    others = ("-t", "--target", "--remove")
    if any(word.startswith(others) for word in command.arguments):
        return ()
    last = command.words[-1]
    is_local = ":" not in last or paths.is_absolute(last)
    return [last] if is_local and _operands(command)[-1:] == [last] else ()


def _searched(command: Command) -> Sequence[str]:
    follows_links = not {"-L", "-follow"}.isdisjoint(command.arguments)
    return () if follows_links else find.roots(command.arguments)


def _git(command: Command) -> tuple[str, str, list[str]]:
    """The repository's folder, the subcommand and its operands."""
    options = split(command.arguments, GLOBAL_OPTIONS["git"], leading=True)
    verb, *rest = options.operands or [""]
    folder, *further = options.values("-C") or ["."]
    elsewhere = further or options.has("--git-dir --work-tree")
    return UNKNOWN if elsewhere else folder, verb, split(rest, "-b --branch --depth").operands


def _changed_by_git(command: Command) -> Sequence[str]:
    folder, verb, operands = _git(command)
    if verb == "worktree":
        return operands[1:] if folder == "." else ()
    return [folder]


_TARGETS: dict[str, Callable[[Command], Sequence[str]]] = {
    **dict.fromkeys((*REMOVERS, "tee", "touch"), _operands),
    **dict.fromkeys(("cp", "rsync"), _destination),
    "dd": lambda command: [word[3:] for word in command.arguments if word.startswith("of=")],
    "truncate": lambda command: split(command.arguments, "-s --size -r").operands,
    "find": _searched,
    "git": _changed_by_git,
}
"""All the paths that each program changes."""


@lru_cache(8)
def _pattern(folders: tuple[str, ...]) -> str:
    patterns = (_PER_USER.get(it) or re.escape(paths.resolve(it, ".")) for it in folders)
    return "|".join(pattern.rstrip("/") for pattern in patterns) or "(?!)"


class Scratch:
    """The scratch folders, and what one call has done to them."""

    def __init__(self, folders: tuple[str, ...]) -> None:
        root = _pattern(folders)
        self._root = re.compile(f"(?:{root})(?:/|\\Z)")
        self._below = re.compile(f"(?:{root})/{_NAME}(?:/|\\Z)")
        self._made: set[str] = set()
        self._repositories: set[str] = set()
        """Those that the call has started. Any other may hold work, or share it as a worktree."""
        self._spoiled = False
        """Something of value may have been moved, linked or mounted there."""

    def note(self, command: Command) -> None:
        if command.program == "mkdir":
            self._made.update(paths.resolve(it, command.folder) for it in _operands(command))
        elif command.program == "git" and not {"init", "clone"}.isdisjoint(command.arguments):
            self._note_repository(command)
        elif command.program in _BRINGS_IN:
            # With one operand, the link is made in the working folder.
            words = [*_operands(command), ".", "."][: max(2, len(_operands(command)))]
            *sources, target = (paths.resolve(word, command.folder) for word in words)
            if self.covers(target) or "-t" in command.arguments:
                self._spoiled |= not all(map(self.has, sources)) or not self.covers(target)
        elif command.program in _ENGINES:
            mounted = (found[1] for found in map(_MOUNT.search, command.arguments) if found)
            self._spoiled |= any(map(self.covers, mounted))

    def _note_repository(self, command: Command) -> None:
        folder, verb, operands = _git(command)
        named = operands[verb == "clone" :]
        path = paths.resolve(named[0] if named else ".", paths.enter(folder, command.folder))
        if verb == "init" and named not in ([], ["."]):
            self._made.add(path)
        if verb in ("init", "clone") and self._is_new(path):
            self._repositories.add(path)

    def _is_new(self, path: str) -> bool:
        """Whether the call has made this path, or the folder that it is in."""
        return any(it in self._made or paths.is_fresh(it) for it in (path, posixpath.dirname(path)))

    def covers(self, path: str) -> bool:
        """Whether this resolved path is a scratch folder, or anywhere in one."""
        return self._root.match(path) is not None

    def may_be_missing(self, folder: str) -> bool:
        """Whether `cd` may fail to reach this scratch folder, and so stay in the project."""
        return self.has(folder) and folder not in self._made and not paths.is_fresh(folder)

    def has(self, path: str) -> bool:
        """Whether this resolved path is a named one below a scratch folder, or lies in one."""
        return not self._spoiled and is_known(path) and self._below.match(path) is not None

    def is_throwaway(self, file: str) -> bool:
        """Whether this resolved file is in no project: in a new folder, or loose in a temp one."""
        return self.has(file) and (self._is_new(file) or not self.has(posixpath.dirname(file)))

    def excuses(self, command: Command, *, sure_of_folder: bool) -> frozenset[str]:
        """The rules that do not apply, because all that the command changes is scratch."""
        program = command.program
        words = _TARGETS[program](command) if program in _TARGETS else ()
        targets = [paths.resolve(word, command.folder) for word in words]
        told = all(
            not _CLIMBS.search(w) and (sure_of_folder or paths.is_absolute(w)) for w in words
        )
        if not (targets and told and all(map(self.has, targets))):
            return frozenset()
        if program == "git":
            is_own = _git(command)[1] == "worktree" or self._repositories.issuperset(targets)
            return frozenset({"git-lose-work"} if is_own else ())
        if program in REMOVERS or all(map(self._is_new, targets)):
            return _EXCUSED | {"env-file"}
        return _EXCUSED
