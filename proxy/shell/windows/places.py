"""Windows's variables and paths, in the form that `paths` reads."""

from proxy.shell.bash.scope import ENVIRONMENT
from proxy.shell.command import UNKNOWN

TEMP = "~/AppData/Local/Temp"
_VARIABLES = {
    **ENVIRONMENT,
    **dict.fromkeys(("HOMEPATH", "USERNAME"), "~"),
    **dict.fromkeys(("TEMP", "TMP"), TEMP),
    **dict.fromkeys(("SYSTEMROOT", "WINDIR"), "C:/Windows"),
    "APPDATA": "~/AppData/Roaming",
    "LOCALAPPDATA": "~/AppData/Local",
    "PROGRAMDATA": "C:/ProgramData",
    "PROGRAMFILES": "C:/Program Files",
    **dict.fromkeys(("HOMEDRIVE", "SYSTEMDRIVE"), "C:"),
}


def variable(name: str) -> str:
    return _VARIABLES.get(name.upper(), UNKNOWN)


def path(word: str) -> str:
    """One backslash at its start is the root of the drive."""
    word = word.removeprefix("\\\\?\\").replace("C:~", "~")
    is_rooted = word.startswith("\\") and not word.startswith("\\\\")
    return ("C:" if is_rooted else "") + word.replace("\\", "/")
