"""Where the proxy keeps what it remembers."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl, unquote, urlsplit

import platformdirs
from pydantic import ValidationInfo

from proxy.config.extras import require_extra
from proxy.config.fields import absolute_path


@dataclass(frozen=True, slots=True)
class RedisUrl:
    """As text it has no credentials."""

    host: str
    port: int
    database: int
    tls: bool
    ca_file: str | None
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"redis{'s' * self.tls}://{host}:{self.port}/{self.database}"


def state_folder() -> Path:
    """The user's folder for backstay's state. It may not exist yet."""
    return platformdirs.user_state_path("backstay", appauthor=False).absolute()


def default_state() -> Path:
    return state_folder() / "backstay.db"


def parse_state(value: object, info: ValidationInfo) -> Path | RedisUrl | Literal["memory"]:
    if value is None:
        return default_state()
    text = str(value).strip().lower()
    if text in ("memory", ":memory:"):
        return "memory"
    if text.startswith(("redis:", "rediss:")):
        return _redis_url(str(value).strip(), info)
    if re.match(r"[a-z][\w+.-]+://", text):
        raise ValueError(
            "this kind of URL is not supported; write a redis:// or rediss:// one, "
            "a SQLite file's path, or memory"
        )
    return database_path(value, info)


def database_path(value: object, info: ValidationInfo) -> Path:
    path = absolute_path(value, info)
    if str(value).strip().endswith("/") or _is_folder(path):
        raise ValueError("is a folder; add a file name, such as backstay.db")
    return path


def _redis_url(text: str, info: ValidationInfo) -> RedisUrl:
    """No error quotes the text, since any part of a mistyped URL may be its password."""
    try:
        parts = urlsplit(text)
        port, database = parts.port, re.fullmatch(r"/?([0-9]{0,5})", parts.path)
    except ValueError:
        database = None
    if database is None or not parts.hostname or parts.fragment or "@" in parts.query:
        raise ValueError(
            "not a Redis URL; write redis://[USER]:PASSWORD@HOST:PORT/DATABASE, "
            "and percent-encode any / ? # in the password"
        )
    tls, options = parts.scheme == "rediss", dict(parse_qsl(parts.query, keep_blank_values=True))
    if options.keys() - ({"ca_file"} if tls else set()):
        raise ValueError("has an unknown option; the only one is ?ca_file=PATH, after rediss://")
    ca_file = absolute_path(options["ca_file"], info) if options else None
    if ca_file and not ca_file.is_file():
        raise ValueError("its ca_file is not a file; check the path")
    require_extra("redis")
    return RedisUrl(
        parts.hostname,
        6379 if port is None else port,
        int(database[1] or 0),
        tls,
        str(ca_file) if ca_file else None,
        unquote(parts.username or "") or None,
        unquote(parts.password or "") or None,
    )


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        # A path out of this user's reach may be fine for the user that serves.
        return False
