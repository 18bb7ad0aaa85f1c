"""The checks, by program. Each takes one command and yields the names of the rules it matches."""

from collections.abc import Sequence

from proxy.shell.rules import backstay, databases, deleting, files, git, machine, subcommands
from proxy.shell.rules.check import Check

_CHECKS: dict[str, list[Check]] = {}
for _module in (backstay, databases, deleting, files, git, machine, subcommands):
    for _programs, _check in _module.CHECKS.items():
        for _program in _programs.split():
            _CHECKS.setdefault(_program, []).append(_check)


def checks_for(program: str) -> Sequence[Check]:
    """`mkfs.ext4` counts as `mkfs`, and `python3.12` as `python3`."""
    return _CHECKS.get(program.partition(".")[0], ())
