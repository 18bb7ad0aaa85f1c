"""Where the proxy keeps what it remembers."""

import re
from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import ValidationInfo

from proxy.config.fields import absolute_path


def state_folder() -> Path:
    """The user's folder for backstay's state. It may not exist yet."""
    return platformdirs.user_state_path("backstay", appauthor=False).absolute()


def default_state() -> Path:
    return state_folder() / "backstay.db"


def parse_state(value: object, info: ValidationInfo) -> Path | Literal["memory"]:
    if value is None:
        return default_state()
    text = str(value).strip().lower()
    if text in ("memory", ":memory:"):
        return "memory"
    if re.match(r"[a-z][\w+.-]+://", text):
        what = "Redis" if text.startswith(("redis:", "rediss:")) else "a URL"
        raise ValueError(f"{what} is not supported; write a SQLite file's path, or memory")
    path = absolute_path(value, info)
    if text.endswith("/") or _is_folder(path):
        raise ValueError("is a folder; add a file name, such as backstay.db")
    return path


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        # A path out of this user's reach may be fine for the user that serves.
        return False
