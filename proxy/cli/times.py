"""The options that take a time."""

import re
import time
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Annotated

import typer

_AGO = re.compile(r"(\d+(\.\d+)?[smhd])+")


def as_typed(text: str) -> str:
    """For what is counted in days of UTC."""
    if not _AGO.fullmatch(text := text.strip()):
        _moment(text)
    return text


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise typer.BadParameter("write 12h, 2026-11-05 or 2026-11-05T22:00") from None


def _since(text: str) -> str:
    """In this machine's zone, as times are printed."""
    return text if _AGO.fullmatch(text := text.strip()) else _moment(text).isoformat()


def _until(text: str) -> str:
    with suppress(ValueError, OverflowError):
        text = str(date.fromisoformat(text.strip()) + timedelta(days=1))
    return _since(text)


def _expiry(text: str) -> float:
    from proxy.config.units import parse_duration

    try:
        if text.strip().lower().endswith(tuple("smhd")):
            return time.time() + parse_duration(text)
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise typer.BadParameter("write 30d, 2027-11-05 or 2027-11-05T22:00") from None


Expires = Annotated[
    float | None, typer.Option(metavar="TIME", parser=_expiry, help="30d, a date or a timestamp.")
]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", parser=_since, help="12h, a local date or a timestamp."),
]
Until = Annotated[
    str | None, typer.Option(metavar="TIME", parser=_until, help="Likewise; a date is included.")
]
