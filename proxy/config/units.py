"""Durations and sizes, as people write them."""

import math
import re
from typing import Annotated

from pydantic import AfterValidator, PlainValidator, WithJsonSchema

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES: dict[str, int] = {
    "": 1,
    "b": 1,
    **{f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)},
}

_NUMBER = r"(\d{1,15}(?:\.\d*)?|\.\d+)"
_DURATION_PART = re.compile(rf"{_NUMBER} *(ms|s|m|h|d) *")
_DURATION = re.compile(rf"(?:{_DURATION_PART.pattern})+")
_SIZE = re.compile(rf"{_NUMBER} *([a-z]*)")


def parse_duration(value: object) -> float:
    """Seconds, from a number or from text such as `250ms` or `1h30m`."""
    text = str(value).strip().lower()
    if _DURATION.fullmatch(text):
        return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError("not a duration; write seconds, or 250ms, 90s, 15m, 1h30m or 7d")
    return seconds


def parse_size(value: object) -> int:
    """Bytes, from a number or from text such as `64MiB` or `64MB`."""
    match = _SIZE.fullmatch(str(value).strip().lower())
    if not match or match[2] not in _BYTES:
        raise ValueError("not a size; write bytes, or 512KiB, 64MiB, 64MB or 1GiB")
    return round(float(match[1]) * _BYTES[match[2]])


def _parse_lifetime(value: object) -> float | None:
    if str(value).strip().lower() == "never":
        return None
    try:
        return _above_zero(parse_duration(value))
    except ValueError:
        raise ValueError("not a lifetime; write a duration such as 1h, or never") from None


def _above_zero(amount: float) -> float:
    if amount <= 0:
        raise ValueError("must be more than zero; raise it, or leave it out for the default")
    return amount


_NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"], "minimum": 0})

Delay = Annotated[float, PlainValidator(parse_duration), _NUMBER_OR_TEXT]
"""A duration that may be zero."""
Duration = Annotated[Delay, AfterValidator(_above_zero)]
Lifetime = Annotated[float | None, PlainValidator(_parse_lifetime), _NUMBER_OR_TEXT]
"""A duration, or None for `never`."""
Size = Annotated[int, PlainValidator(parse_size), AfterValidator(_above_zero), _NUMBER_OR_TEXT]
