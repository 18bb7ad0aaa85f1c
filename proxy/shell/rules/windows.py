"""Windows's own programs, and the cmdlets whose name says it all."""

import re
from collections.abc import Iterator

from proxy.shell.command import Command
from proxy.shell.rules.check import Check, Checks, always

_FORMAT, _RAW, _STOP, _SYSTEM = "format-disk", "raw-write", "stop-service", "system-file"
_ANY = r"(?:\S++ )*?"
_ERASES = re.compile(r"^[ \t]*+(?:clean|format)\b", re.IGNORECASE | re.MULTILINE)
_CLOUD_CMDLET = re.compile(r"remove-(?:az|ec2|s3|rds|gc[es]|vm|ad[a-z]|mg|mailbox|spo)\w*")


def _saying(*entries: tuple[str, str]) -> Check:
    """Each entry is a rule, and a pattern for how the arguments start, in lower case."""

    def check(command: Command) -> Iterator[str]:
        line = "".join(f"{word} " for word in command.arguments).lower().replace("//", "/")
        if "/? " not in line:
            yield from (rule for rule, pattern in entries if re.match(f"(?:{pattern}) ", line))

    return check


def _diskpart(command: Command) -> Iterator[str]:
    yield _RAW
    if _ERASES.search(command.stdin):
        yield _FORMAT


def is_cloud_removal(program: str) -> bool:
    """There are thousands of these, such as `Remove-AzResourceGroup`."""
    return _CLOUD_CMDLET.fullmatch(program) is not None


CHECKS: Checks = {
    "format": _saying((_FORMAT, rf"{_ANY}[a-z]:\\?")),
    "format-volume clear-disk": always(_FORMAT),
    "diskpart": _diskpart,
    "initialize-disk remove-partition resize-partition remove-virtualdisk": always(_RAW),
    "cipher": _saying((_RAW, r"/w\S*")),
    "sdelete sdelete64": always(_RAW),
    "stop-computer restart-computer": always("shutdown"),
    "taskkill tskill pskill": always("kill-process", unless="/?"),
    "wmic": _saying(
        ("kill-process", f"process {_ANY}(?:delete|terminate)"),
        ("delete-backup", f"shadowcopy {_ANY}delete"),
    ),
    "sc": _saying((_STOP, r"(?:\\\S+ )?(?:stop|delete)")),
    "net": _saying((_STOP, "stop"), (_SYSTEM, f"(?:user|localgroup) {_ANY}/(?:add|del|delete)")),
    "stop-service restart-service remove-service iisreset": always(_STOP),
    "reg": _saying((_SYSTEM, "add|delete|import|restore")),
    "bcdedit": _saying((_SYSTEM, r"/(?:set|delete\w*|import)")),
    "schtasks": _saying((_SYSTEM, f"{_ANY}/delete")),
    "setx": _saying((_SYSTEM, rf"{_ANY}(?:path|/m)")),
    "remove-localuser unregister-scheduledtask remove-wmiobject remove-ciminstance": always(
        _SYSTEM
    ),
    "cmdkey": _saying(("credential-file", r"/delete\S*")),
    "takeown": always("change-owner", unless="/?"),
    "icacls cacls": _saying(
        ("loosen-permissions", rf"{_ANY}(?:/t|/reset|everyone:\S*)"),
        ("change-owner", f"{_ANY}/setowner"),
    ),
    "set-acl": always("loosen-permissions"),
    "runas gsudo": always("sudo", unless="/?"),
    "clear-recyclebin": always("bulk-delete"),
    "drop-database remove-sqldatabase remove-dbadatabase": always("drop-database"),
    "remove-secret": always("remote-delete"),
    "wsl": _saying(
        ("destroy-infrastructure", "--unregister"), (_STOP, "--shutdown|--terminate|-t")
    ),
}
