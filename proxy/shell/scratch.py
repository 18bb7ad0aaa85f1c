"""Scratch work: what is done below a temp folder harms nothing that was meant to last."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from proxy.shell import find, paths
from proxy.shell.command import Command, is_known
from proxy.shell.options import split
from proxy.shell.rules.deleting import REMOVERS
from proxy.shell.wrappers import GLOBAL_OPTIONS

EXCUSED = frozenset({"recursive-delete", "bulk-delete", "env-file", "git-lose-work", "raw-write"})
"""The rules that scratch work does not match."""

_NAME = r"[^/*?\[]+"
# A glob such as `.*` may stand for `..`.
_CLIMBS = re.compile(r"(?:\A|[/\\])\.(?:\.(?:[/\\]|\Z)|[*?\[][^/]*+/)")
_TWO_NAMES = re.compile(rf"(?:\./)*+{_NAME}/(?!\.(?:/|\Z)){_NAME}(?:/|\Z)")
_PER_USER = {
    "%TEMP%": rf"{paths.HOME}/(?i:AppData/Local/Temp)",
    **{folder: f"{folder}(?:/{_NAME}){{3}}" for folder in ("/var/folders", "/private/var/folders")},
}
"""Where each user's temp folder is, for the names that stand for them all."""
_WORKING_TREE = frozenset({"checkout", "clean", "reset", "restore", "rm", "switch"})
"""git's other commands may reach beyond the folder: a worktree shares branches and stashes."""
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


def _repository(command: Command) -> Sequence[str]:
    options = split(command.arguments, GLOBAL_OPTIONS["git"], leading=True)
    verb, *rest = options.operands or [""]
    folders = options.values("-C")
    if verb == "worktree" and not folders:
        return split(rest).operands[1:]
    if verb not in _WORKING_TREE or options.has("--git-dir --work-tree") or len(folders) > 1:
        return ()
    return () if {"-B", "-C"} & set(rest) else folders or ["."]


_TARGETS: dict[str, Callable[[Command], Sequence[str]]] = {
    **dict.fromkeys((*REMOVERS, "tee", "touch"), _operands),
    **dict.fromkeys(("cp", "rsync"), _destination),
    "dd": lambda command: [word[3:] for word in command.arguments if word.startswith("of=")],
    "find": _searched,
    "git": _repository,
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
        self._spoiled = False
        """Something of value may have been moved, linked or mounted there."""

    def note(self, command: Command) -> None:
        if command.program == "mkdir":
            self._made.update(paths.resolve(it, command.folder) for it in _operands(command))
        elif command.program in _BRINGS_IN:
            # With one operand, the link is made in the working folder.
            words = [*_operands(command), ".", "."][: max(2, len(_operands(command)))]
            *sources, target = (paths.resolve(word, command.folder) for word in words)
            if self.covers(target) or "-t" in command.arguments:
                self._spoiled |= not all(map(self.has, sources)) or not self.covers(target)
        elif command.program in _ENGINES:
            mounted = (found[1] for found in map(_MOUNT.search, command.arguments) if found)
            self._spoiled |= any(map(self.covers, mounted))

    def covers(self, path: str) -> bool:
        """Whether this resolved path is a scratch folder, or anywhere in one."""
        return self._root.match(path) is not None

    def may_be_missing(self, folder: str) -> bool:
        """Whether `cd` may fail to reach this scratch folder, and so stay in the project."""
        return self.has(folder) and folder not in self._made and not paths.is_fresh(folder)

    def has(self, path: str) -> bool:
        """Whether this resolved path is a named one below a scratch folder, or lies in one."""
        return not self._spoiled and is_known(path) and self._below.match(path) is not None

    def confines(self, command: Command, *, sure_of_folder: bool) -> bool:
        """Whether all that the command changes is scratch."""
        targets = _TARGETS[command.program](command) if command.program in _TARGETS else ()
        return bool(targets) and all(
            not _CLIMBS.search(word)
            and self.has(paths.resolve(word, command.folder))
            # After a failed `cd`, `*` or `src` is the project's. A longer path seldom is.
            and (sure_of_folder or paths.is_absolute(word) or _TWO_NAMES.match(word))
            for word in targets
        )
