"""Deleting files: by name, by search, or by making one folder like another."""

import re
from collections.abc import Iterator

from proxy.shell import find, wrappers, wrapping
from proxy.shell.command import FETCHED, MANY, Command, is_known
from proxy.shell.options import split
from proxy.shell.rules.check import Checks
from proxy.shell.rules.files import changing, copied, emptying, wiping

_SEVERAL = re.compile(f"[*?[{MANY}{FETCHED}]")
_RECURSIVE = ("rimraf", "del", "del-cli", "premove", "trash-cli")
REMOVERS = ("rm", "unlink", "srm", *_RECURSIVE)
_EVERYTHING = frozenset({"*", "**", "/*"})
_RSYNC_VALUED = (
    "-e --rsh --exclude --include --filter -f --exclude-from --include-from --files-from -B -M -T"
    " --backup-dir --bwlimit --chmod --chown --link-dest --log-file --max-delete --max-size"
    " --min-size --out-format --port --rsync-path --suffix --temp-dir --timeout --info"
)
_DELETES_UNMATCHED = frozenset({"-d", "--delete", "--delete-unmatched-destination-objects"})
_RCLONE_LIMITS = frozenset({"-n", "--dry-run", "--include", "--files-from", "--min-age"})


def _remove(command: Command) -> Iterator[str]:
    options = split(command.arguments)
    targets = options.operands
    if command.program in _RECURSIVE or options.has("-r -R --recursive"):
        yield "recursive-delete"
        yield from wiping(command, targets)
    if any(_SEVERAL.search(t) or (command.repeated and not is_known(t)) for t in targets):
        yield "bulk-delete"
    yield from changing(command, targets)
    yield from emptying(command, targets)


def _runs_remover(command: Command) -> bool:
    programs = (inner.program for inner in wrappers.inner(command) if isinstance(inner, Command))
    return any(program in ("rm", "unlink", "shred") for program in programs)


def _fd(command: Command) -> Iterator[str]:
    """Its first operand is a pattern, and the rest are where it looks."""
    starts = (at for at, word in enumerate(command.arguments) if word in wrapping.FD_STARTERS)
    options = split(command.arguments[: next(starts, 0)], "-t --type -d --max-depth -e -E -S")
    unfiltered = options.operands[:1] in ([], ["."], [""]) and not options.has("-e -S")
    if unfiltered and _runs_remover(command):
        yield from wiping(command, options.operands[1:] or ["."])


def _find(command: Command) -> Iterator[str]:
    if "-delete" in command.arguments or _runs_remover(command):
        yield "bulk-delete"
        found = find.found(command.arguments)
        yield from changing(command, [*find.roots(command.arguments), *found])
        yield from wiping(command, found)


def _rsync(command: Command) -> Iterator[str]:
    options = split(command.arguments, _RSYNC_VALUED)
    if options.has("-n --dry-run --list-only"):
        return
    *sources, target = [_on_its_host(word) for word in options.operands] or [""]
    emptied = []
    if any(name.startswith("--del") and name != "--delay-updates" for name in options.given):
        yield "bulk-delete"
        # Without the slash, the source becomes a folder of its own inside the target.
        emptied += [target for each in sources if each.rpartition("/")[2] in ("", ".", "..")]
    if any(name.startswith("--remove-s") for name in options.given):
        yield "bulk-delete"
        emptied += sources
    if not options.has("--files-from") and _EVERYTHING.isdisjoint(options.values("--exclude")):
        yield from wiping(command, emptied)
    yield from copied(command, options.operands)


def _on_its_host(word: str) -> str:
    """`host:path`, where a relative path starts at home."""
    host, colon, path = word.partition(":")
    if not colon or "/" in host or path.startswith((":", "//")):
        return word
    return path if path.startswith(("/", "~")) or not is_known(path[:1]) else f"~/{path}"


def _rclone(command: Command) -> Iterator[str]:
    options = split(command.arguments)
    verb, *places = options.operands or [""]
    if verb in ("sync", "purge", "delete") and not options.given.keys() & _RCLONE_LIMITS:
        yield from wiping(command, places[verb == "sync" :][:1])


def _cloud_sync(command: Command) -> Iterator[str]:
    options = split(command.arguments, "--exclude --include --profile --region -x")
    given, words = options.given.keys(), options.operands
    syncs = "sync" in words or "rsync" in words
    if syncs and given & _DELETES_UNMATCHED and not given & {"-n", "--dryrun", "--dry-run"}:
        yield from wiping(command, words[-1:])


CHECKS: Checks = {
    " ".join(REMOVERS): _remove,
    "find": _find,
    "fd": _fd,
    "rsync": _rsync,
    "rclone": _rclone,
    "aws gcloud gsutil": _cloud_sync,
}
