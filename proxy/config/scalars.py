"""Unquoted YAML values, whose type is decided by the key that they are given to."""

import math
import re
from collections.abc import Mapping

from pydantic import JsonValue

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "false": False}


class Unquoted(str):
    """A value as it was typed, so that `4.10`, `010` and `2026-10-21` can stay text."""

    __slots__ = ()


def as_json(value: object) -> JsonValue:
    """The value for a key with no type of its own, where only its spelling can tell."""
    match value:
        case Unquoted() if _INTEGER.fullmatch(value):
            return int(value)
        case Unquoted() if _FLOAT.fullmatch(value):
            return as_json(float(value))
        case Unquoted():
            return _BOOLEANS.get(value.lower(), str(value))
        case None | str() | int():
            return value
        case float() if math.isfinite(value):
            return value
        case Mapping():
            return {str(key): as_json(item) for key, item in value.items()}
        case list() | tuple():
            return [as_json(item) for item in value]
    raise ValueError("cannot be sent as JSON; put it in quotes")
