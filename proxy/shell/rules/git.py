"""Commands of git and its kin that lose work or rewrite a remote."""

from collections.abc import Callable, Iterator

from proxy.shell import paths
from proxy.shell.command import Command, is_known
from proxy.shell.options import Options, readings, split
from proxy.shell.rules.check import Checks, asks_for_help, having, matching
from proxy.shell.wrappers import GLOBAL_OPTIONS

_SOURCE_ENDINGS = tuple(
    f".{ending}"
    for ending in [
        "c",
        "cc",
        "cpp",
        "cs",
        "css",
        "go",
        "h",
        "html",
        "java",
        "js",
        "json",
        "jsx",
        "kt",
        "lock",
        "md",
        "php",
        "py",
        "rb",
        "rs",
        "sh",
        "sql",
        "swift",
        "toml",
        "ts",
        "tsx",
        "txt",
        "vue",
        "xml",
        "yaml",
        "yml",
    ]
)


def _verb(*verbs: str) -> Callable[[Options], bool]:
    return lambda options: any(word in verbs for word in options.operands[:1])


def _checkout_discards(options: Options) -> bool:
    """Naming files overwrites them. Without the repository, only the spelling tells a file."""
    if options.has("-f --force -B"):
        return True
    if options.has("-b --orphan"):
        return False
    return len(options.operands) > 1 or any(
        word.startswith((".", ":")) or word.endswith(("/", "*", *_SOURCE_ENDINGS))
        for word in options.operands
    )


def _settles_conflict(options: Options) -> bool:
    """It takes one side in the files that it names. A whole folder may hold other work."""
    whole = any(word.endswith((".", "/", "*")) for word in options.operands)
    return options.has("--ours --theirs") and not whole and not options.has("-f --force")


def _branch_discards(options: Options) -> bool:
    """`-M NAME` is how a new repository's branch is given its name."""
    renames_other = options.operands[:-1] not in ([], ["master"])
    return options.has("-D -f --force") or (options.has("-M") and renames_other)


_LOSES_WORK: dict[str, Callable[[Options], bool]] = {
    "branch": _branch_discards,
    "checkout": _checkout_discards,
    "checkout-index": lambda o: o.has("-f --force"),
    "clean": lambda o: not o.has("-n --dry-run"),
    "filter-branch": lambda o: True,
    "filter-repo": lambda o: not o.has("--analyze --dry-run"),
    "gc": lambda o: bool({"now", "all"} & set(o.values("--prune"))),
    "prune": lambda o: not o.has("-n --dry-run"),
    "read-tree": lambda o: o.has("--reset") and o.has("-u"),
    "reflog": lambda o: _verb("expire", "delete", "drop")(o) and not o.has("-n --dry-run"),
    "reset": lambda o: o.has("--hard"),
    "restore": lambda o: o.has("-W --worktree") or not o.has("-S --staged"),
    "rm": lambda o: o.has("-f --force") and not o.has("--cached -n --dry-run"),
    "stash": _verb("drop", "clear"),
    "submodule": lambda o: _verb("deinit", "update")(o) and o.has("-f --force"),
    "switch": lambda o: o.has("-f --force --discard-changes -C"),
    "update-ref": lambda o: o.has("-d"),
    "worktree": lambda o: _verb("remove")(o) and o.has("-f --force"),
}
_FLAGS = "-p -P --paginate --bare --literal-pathspecs"
_VALUED = {
    "checkout": "-b -B",
    "clean": "-e --exclude",
    "push": "-o --push-option",
    "restore": "-s",
    "switch": "-c",
}


def _rewrites_remote(options: Options) -> bool:
    if options.has("-n --dry-run"):
        return False
    forced = options.has("-f --force --force-with-lease -d --delete --mirror --prune")
    return forced or any(refspec.startswith(("+", ":")) for refspec in options.operands)


def _git(command: Command) -> Iterator[str]:
    if asks_for_help(command):
        return
    for options in readings(command.arguments, GLOBAL_OPTIONS["git"], _FLAGS):
        if options.operands:
            yield from _subcommand(command, *options.operands)


def _git_program(command: Command) -> Iterator[str]:
    """A subcommand that is installed as a program of its own."""
    if not asks_for_help(command):
        yield from _subcommand(command, command.program.removeprefix("git-"), *command.arguments)


def _subcommand(command: Command, name: str, *arguments: str) -> Iterator[str]:
    if name in ("rm", "mv") and not (options := split(arguments)).has("--cached -n --dry-run"):
        for file in options.operands:
            yield from paths.rules_for_changing(paths.resolve(file, command.folder))
    if not is_known(name):
        yield "unreadable"
    elif name == "push":
        if _rewrites_remote(split(arguments, _VALUED[name])):
            yield "git-rewrite-remote"
    elif name in _LOSES_WORK:
        options = split(arguments, _VALUED.get(name, ""))
        names_files = name == "checkout" and "--" in arguments[:-1]
        if (names_files or _LOSES_WORK[name](options)) and not _settles_conflict(options):
            yield "git-lose-work"


CHECKS: Checks = {
    "git": _git,
    "git-filter-repo git-filter-branch": _git_program,
    "hg sl svn": matching(
        ("git-lose-work", "revert|purge|clean|strip"),
        ("git-lose-work", having("up|update|goto", "-C|--clean")),
        ("git-lose-work", having("cleanup", "--remove-unversioned")),
        unless="-n -p --print",
    ),
    "gh": matching(
        ("git-rewrite-remote", having("repo sync", "--force")),
        ("git-rewrite-remote", having("pr close", "-d|--delete-branch")),
    ),
}
