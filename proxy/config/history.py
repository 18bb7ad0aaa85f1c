"""What is remembered of requests and decisions, and where."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, PlainValidator, ValidationInfo, WithJsonSchema

from proxy.config.extras import require_extra
from proxy.config.fields import Section, one_of
from proxy.config.state import database_path
from proxy.config.units import Duration, Size
from proxy.config.urls import passwords_in

_SMALLEST = 1024 * 1024


@dataclass(frozen=True, slots=True)
class PostgresUrl:
    """As text it has no credentials."""

    place: str
    whole: str = field(repr=False)
    passwords: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        return f"postgresql://{self.place}"


def _store(value: object, info: ValidationInfo) -> Path | PostgresUrl | None:
    if value is None or not (text := str(value).strip()):
        return None
    if text.lower().startswith(("postgresql:", "postgres:")):
        return _postgres_url(text)
    if re.match(r"(?i)[a-z][\w+.-]+://|:?memory:?$", text):
        raise ValueError(
            "is not supported; write a postgresql:// URL or a SQLite file's path, "
            "or keep none with `history: null`"
        )
    return database_path(value, info)


def _postgres_url(text: str) -> PostgresUrl:
    """No error quotes the text, since any part of a mistyped URL may be its password."""
    try:
        parts = urlsplit(text)
    except ValueError:
        parts = None
    if parts is None or "://" not in text or text.count("@") != int("@" in parts.netloc):
        raise ValueError(
            "not a PostgreSQL URL; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "and percent-encode any / ? # @ in the password"
        )
    require_extra("postgres")
    passwords = passwords_in(parts) or [os.environ.get("PGPASSWORD", "")]
    options = (value for name, value in parse_qsl(parts.query) if "password" in name)
    return PostgresUrl(
        parts.netloc.rpartition("@")[2] + parts.path,
        f"postgresql://{text.partition('://')[2]}",
        tuple(filter(None, (*passwords, *options))),
    )


def _roomy(size: int) -> int:
    if size < _SMALLEST:
        raise ValueError("must be at least 1MiB; raise it, or keep none with `history: null`")
    return size


class History(Section):
    """The record of requests, decisions and admin actions. null keeps none."""

    store: Annotated[
        Path | PostgresUrl | None,
        PlainValidator(_store),
        WithJsonSchema({"type": ["string", "null"]}),
    ] = None
    """A SQLite file's path, or a postgresql:// URL. Default: a file beside the state file."""
    retention: Duration = 30 * 86400.0
    """How long a record is kept."""
    max_size: Annotated[Size, AfterValidator(_roomy)] = 2 * 1024**3
    """The size of a SQLite file at which the oldest records go."""
    tool_calls: Annotated[
        Literal["none", "held", "all"], one_of("choice", ("none", "held", "all"))
    ] = "held"
    """Whose arguments are kept, with secrets masked: none, held or all."""
