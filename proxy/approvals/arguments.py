"""Reading a tool call's arguments so strictly that no client could read them otherwise."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from proxy.formats.json import nests_deeper

LONGEST = 1024 * 1024
DEEPEST = 64


@dataclass(frozen=True, slots=True)
class Arguments:
    value: Any
    """The best reading, or the text itself if there is none."""
    certain: bool


def read(text: str, *, free_text: bool) -> Arguments:
    if len(text) > LONGEST:
        return Arguments(text, certain=False)
    if free_text:
        return Arguments(text, certain=True)
    repeats = []

    def to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        repeats.append(len(members) < len(pairs))
        return members

    try:
        value = json.loads(
            text.strip() or "{}",
            object_pairs_hook=to_object,
            parse_float=_finite,
            parse_constant=_finite,
        )
    except (ValueError, RecursionError):
        return Arguments(text, certain=False)
    if nests_deeper(text.encode(errors="replace"), DEEPEST):
        return Arguments(text, certain=False)
    return Arguments(value, certain=not any(repeats))


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings_in([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item)


def _finite(text: str) -> float:
    """Any other would be shown as null, and would share its grants with every number as large."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
