"""The checks, by program. Each takes one command and yields the names of the rules it matches."""

from collections.abc import Sequence

from proxy.shell.rules import (
    backstay,
    databases,
    deleting,
    files,
    git,
    http,
    machine,
    publishing,
    stores,
    subcommands,
    windows,
)
from proxy.shell.rules.check import Check, always

_MODULES = (backstay, databases, deleting, files, git, http, machine, subcommands, windows)
_CHECKS: dict[str, list[Check]] = {}
for _table in (*(it.CHECKS for it in _MODULES), *publishing.TABLES, *stores.TABLES):
    for _programs, _check in _table.items():
        for _program in _programs.split():
            _CHECKS.setdefault(_program, []).append(_check)


def checks_for(program: str) -> Sequence[Check]:
    """`mkfs.ext4` counts as `mkfs`, and `python3.12` as `python3`."""
    if windows.is_cloud_removal(program):
        return [always("destroy-infrastructure")]
    return _CHECKS.get(program.partition(".")[0], ())
