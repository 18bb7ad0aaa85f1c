"""A note of each run in the state folder, by which commands find its proxy or its history."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from proxy.config.state import state_folder

_MOST_KEPT = 200


class RunNote(msgspec.Struct):
    name: str
    config: str | None
    history: str | None
    """Its file, or its database with no password."""
    url: str | None
    """Of the admin API of a proxy that is the run's own."""
    pid: int = msgspec.field(default_factory=os.getpid)
    born: float = msgspec.field(default_factory=lambda: _born(os.getpid()) or 0)

    @property
    def is_running(self) -> bool:
        born = _born(self.pid)
        return born is not None and abs(born - self.born) < 5  # The clock may have been set.

    def save(self) -> None:
        """It is only a convenience, so a folder that cannot be written is no error."""
        make_folder()
        with suppress(OSError):
            (runs_folder() / f"{self.name}.json").write_bytes(msgspec.json.encode(self))
            for old in newest_first()[_MOST_KEPT:]:
                if not old.is_running:
                    (runs_folder() / f"{old.name}.json").unlink()
                    log_file(old.name).unlink(missing_ok=True)


def runs_folder() -> Path:
    return state_folder() / "runs"


def make_folder() -> bool:
    """Returns whether it can be written."""
    with suppress(OSError):
        for folder in (state_folder(), runs_folder()):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.access(runs_folder(), os.W_OK)


def with_own_proxy() -> list[RunNote]:
    """The runs whose proxies are up, the newest first."""
    return [note for note in newest_first() if note.url and note.is_running]


def log_file(name: str) -> Path:
    return runs_folder() / f"{name}.log"


def newest_first() -> list[RunNote]:
    found = []
    for path in runs_folder().glob("*.json"):
        with suppress(OSError, ValueError):
            found.append(msgspec.json.decode(path.read_bytes(), type=RunNote))
    return sorted(found, key=lambda note: note.born, reverse=True)


def _born(pid: int) -> float | None:
    import psutil  # type: ignore[import-untyped]

    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return float(process.create_time())
    return None
