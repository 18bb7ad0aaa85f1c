"""What a path points at, told from its text alone."""

import posixpath
import re
from collections.abc import Iterator

from proxy.shell.command import UNKNOWN, is_known
from proxy.shell.limits import MAX_PATH

_HOME = r"(?:/root|/var/root|/(?:home|Users)/[^/]+)"
_CONTENTS = re.compile(r"/(?:\*+|\.\*|\.\[[!^]\.\]\*|\.\?\?\*)(?:/\*+)?\Z")
_HOME_FOLDER = re.compile(rf"{_HOME}|/home|/Users")
_DISK = re.compile(
    r"/dev/(?:(?:[shv]|xv)d[a-z*?\[]|nvme|mmcblk|r?disk|md[\d/]|dm-|mapper/|loop\d|nbd\d|root\Z)"
)
_SYSTEM = re.compile(
    r"(?:/private)?/(?:etc|usr|bin|sbin|lib(?:32|64)?|boot|sys|proc|System|Library)(?:/|\Z)"
    r"|/var(?:/(?:lib|log|spool|db|run)(?:/|\Z)|\Z)|/dev/(?:k?mem|port)\Z"
    rf"|{_HOME}/\.(?:bashrc|bash_profile|bash_login|profile|zshrc|zshenv|zprofile"
    r"|config/fish/config\.fish)\Z"
)
# Containers keep the project in /usr/src.
_NOT_SYSTEM = re.compile(r"/usr/src/|/proc/self/fd/")
_CREDENTIALS = re.compile(
    r"(?:\A|/)(?:\.(?:ssh|aws|gnupg|kube|azure|config/gcloud|config/gh)(?:/|\Z)"
    r"|(?:\.netrc|\.pgpass|\.pypirc|\.git-credentials|\.vault-token|\.docker/config\.json"
    r"|authorized_keys|id_(?:rsa|dsa|ecdsa|ed25519)|\.?credentials(?:\.json|\.toml)?)\Z)"
    rf"|\A{_HOME}/\.(?:npmrc|my\.cnf)\Z|\A/etc/(?:g?shadow|sudoers)"
)
_TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist", ".defaults")


def resolve(path: str, folder: str) -> str:
    """The path without `.` and `..`: absolute if it can be told, else relative to the start."""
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


def is_disk(path: str) -> bool:
    return _DISK.match(path) is not None


def rules_for_wiping(path: str) -> Iterator[str]:
    """The rules against deleting this resolved path and all that is under it."""
    folder = _CONTENTS.sub("", path)
    if folder in ("", "/"):
        yield "wipe-root"
    elif _HOME_FOLDER.fullmatch(folder) and is_known(folder):
        yield "wipe-home"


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
