"""Disks, processes, privileges and power."""

import re
from collections.abc import Iterator

from proxy.shell import paths
from proxy.shell.command import OWN_JOB, Command
from proxy.shell.options import split
from proxy.shell.rules.check import Checks, always, asks_for_help

_SIGNAL = re.compile(r"-(?:\d+|[A-Za-z][A-Za-z\d]*)")
_JOB = re.compile(rf"%[\w%+-]*|-?{OWN_JOB}")


def _format(command: Command) -> Iterator[str]:
    """A file system made in an image file is only asked about."""
    if asks_for_help(command):
        return
    yield "raw-write"
    if any(paths.resolve(word, command.folder).startswith("/dev/") for word in command.arguments):
        yield "format-disk"


def _wipefs(command: Command) -> Iterator[str]:
    options = split(command.arguments)
    if options.has("-a --all -o --offset") and not options.has("-n --no-act"):
        yield from _format(command)


def _partition(command: Command) -> Iterator[str]:
    words = set(command.arguments)
    if words & {"mklabel", "mktable", "--zap-all", "--zap", "-Z", "--clear"}:
        yield from _format(command)
    elif words & {"rm", "mkpart"} or not words & {"-l", "--list", "print", "-p", "--help"}:
        yield "raw-write"


def _kill(command: Command) -> Iterator[str]:
    arguments = list(command.arguments)
    # Signal 0 only asks whether a process exists.
    harmless = arguments[:1] in (["-0"], ["-l"], ["-L"]) or arguments[:2] == ["-s", "0"]
    if not (harmless or asks_for_help(command) or _ends_own_jobs(command)):
        yield "kill-process"


def _ends_own_jobs(command: Command) -> bool:
    words = list(command.arguments)
    if words and _SIGNAL.fullmatch(words[0]):
        del words[: 2 if words[0] in ("-s", "-n") else 1]
    targets = [word for word in words if word != "--"]
    return command.program == "kill" and bool(targets) and all(map(_JOB.fullmatch, targets))


def _fuser(command: Command) -> Iterator[str]:
    if split(command.arguments).has("-k --kill"):
        yield "kill-process"


def _crontab(command: Command) -> Iterator[str]:
    if not split(command.arguments, "-u").has("-l"):
        yield "system-file"


CHECKS: Checks = {
    "mkfs mke2fs mkswap mkdosfs mkntfs newfs blkdiscard": _format,
    "wipefs": _wipefs,
    "fdisk sfdisk cfdisk gdisk sgdisk parted": _partition,
    "lvremove vgremove pvremove pvcreate lvreduce": always("raw-write"),
    "shutdown reboot poweroff halt": always("shutdown", unless="-c --show /a -a /?"),
    "kill pkill killall killall5 skill kill-port": _kill,
    "fuser": _fuser,
    "sudo sudoedit doas su pkexec runuser run0": always("sudo"),
    "crontab": _crontab,
    "useradd userdel usermod adduser deluser groupdel visudo": always("system-file"),
    "passwd chpasswd": always("credential-file"),
}
