"""What a path points at, told from its text alone."""

import posixpath
import re
from collections.abc import Iterator

from proxy.shell.command import UNKNOWN, is_known
from proxy.shell.limits import MAX_PATH

# Windows's `C:`, as `resolve`, Git Bash, WSL and Cygwin spell it.
_DRIVE = r"(?:/[A-Z]:|/[cd]|/(?:mnt|cygdrive)/[a-z])"
HOME = rf"(?:/root|/var/root|/(?:home|Users)/[^/]+|{_DRIVE}/(?i:users)/[^/]+)"
FRESH = "tmp.XXXXXXXXXX"
"""Stands for the name of a temporary file or folder that has just been made."""

_ON_DRIVE = re.compile(r"(?:\\\\\?\\)?([A-Za-z]):(?=[/\\*]|\Z)")
_ROOT_FOLDER = re.compile(rf"/?|{_DRIVE}")
_CONTENTS = re.compile(r"/(?:\*+|\.\*|\.\[[!^]\.\]\*|\.\?\?\*)(?:/\*+)?\Z|/\*\.\*\Z")
_HOME_FOLDER = re.compile(rf"{HOME}|/home|/Users|{_DRIVE}/(?i:users)")
_DISK = re.compile(
    r"/dev/(?:(?:[shv]|xv)d[a-z*?\[]|nvme|mmcblk|r?disk|md[\d/]|dm-|mapper/|loop\d|nbd\d|root\Z)"
)
_SYSTEM = re.compile(
    r"(?:/private)?/(?:etc|usr|bin|sbin|lib(?:32|64)?|boot|sys|proc|System|Library)(?:/|\Z)"
    r"|/var(?:/(?:lib|log|spool|db|run)(?:/|\Z)|\Z)|/dev/(?:k?mem|port)\Z"
    rf"|{_DRIVE}/(?i:windows(?!/temp/)|program files(?: \(x86\))?|programdata)(?:/|\Z)"
    r"|.*/(?i:(?:windows)?powershell/(?:\w+\.\w+_)?profile\.ps1)\Z"
    rf"|{HOME}/\.(?:bashrc|bash_profile|bash_login|profile|zshrc|zshenv|zprofile"
    r"|config/fish/config\.fish)\Z"
)
# Containers keep the project in /usr/src.
_NOT_SYSTEM = re.compile(r"/usr/src/|/proc/self/fd/")
_CREDENTIALS = re.compile(
    r"(?:\A|/)(?:\.(?:ssh|aws|gnupg|kube|azure|config/gcloud|config/gh)(?:/|\Z)"
    r"|(?:\.netrc|\.pgpass|\.pypirc|\.git-credentials|\.vault-token|\.docker/config\.json"
    r"|authorized_keys|id_(?:rsa|dsa|ecdsa|ed25519)|\.?credentials(?:\.json|\.toml)?)\Z)"
    rf"|\A{HOME}/\.(?:npmrc|my\.cnf)\Z|\A/etc/(?:g?shadow|sudoers)"
)
_TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist", ".defaults")


def resolve(path: str, folder: str) -> str:
    """The path without `.` and `..`: absolute if it can be told, else relative to the start."""
    if drive := _ON_DRIVE.match(path):
        root = f"/{drive[1].upper()}:"
        return root + resolve(f"/{path[drive.end() :]}", "/").rstrip("/")
    path = path[:1] + path[1:].replace("\\", "/")
    if path.startswith("~"):
        user, _, rest = path[1:].partition("/")
        path = f"{UNKNOWN}/{rest}" if user in ("+", "-") else f"/home/{user or '~'}/{rest}"
    elif not path.startswith("/") and is_known(path[:1]):
        path = f"{folder}/{path}"
    path = posixpath.normpath(path)
    return path[1:] if path.startswith("//") else path


def enter(path: str, folder: str) -> str:
    """The working folder after `cd path`."""
    entered = resolve(path, folder)
    return UNKNOWN if path == "-" or len(entered) > MAX_PATH else entered


def is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or _ON_DRIVE.match(path) is not None


def is_fresh(path: str) -> bool:
    return path.endswith("XXX")


def is_disk(path: str) -> bool:
    return _DISK.match(path) is not None


def rules_for_wiping(path: str) -> Iterator[str]:
    """The rules against deleting this resolved path and all that is under it."""
    folder = _CONTENTS.sub("", path)
    if _ROOT_FOLDER.fullmatch(folder):
        yield "wipe-root"
    elif _HOME_FOLDER.fullmatch(folder) and is_known(folder):
        yield "wipe-home"


def is_top(path: str, folder: str) -> bool:
    return any(rules_for_wiping(resolve(path, folder)))


def rules_for_changing(path: str) -> Iterator[str]:
    """The rules against replacing, moving or deleting this resolved path."""
    if _SYSTEM.match(path) and not _NOT_SYSTEM.match(path):
        yield "system-file"
    if _CREDENTIALS.search(path):
        yield "credential-file"
    name = path.rpartition("/")[2]
    is_env = name == ".envrc" or name.startswith((".env.", ".env*")) or name.endswith(".env")
    if is_env and not name.endswith(_TEMPLATE_ENDINGS):
        yield "env-file"


def rules_for_writing(path: str) -> Iterator[str]:
    """The rules against writing into this resolved path."""
    if is_disk(path):
        yield from ("overwrite-disk", "raw-write")
    if path == "/proc/sysrq-trigger":
        yield "shutdown"
    yield from rules_for_changing(path)
