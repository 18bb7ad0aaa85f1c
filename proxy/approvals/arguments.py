"""Reading a call's arguments, and finding the text in them that a rule searches."""

import json
import math
from collections.abc import Iterator
from typing import Any

from proxy.formats.json import nests_deeper

_LONGEST_ARGUMENTS = 1024 * 1024
_DEEPEST = 64


def read_arguments(text: str, *, free_text: bool) -> tuple[Any, bool]:
    """The best reading, or else the text, and whether no client could read it otherwise."""
    if len(text) > _LONGEST_ARGUMENTS:
        return text, False
    if free_text:
        return text, True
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
        return text, False
    if nests_deeper(text.encode(errors="replace"), _DEEPEST):
        return text, False
    return value, not any(repeats)


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings_in([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item)


def values_at(path: str, value: object) -> Iterator[object]:
    """What `path` names, in each item of any list on the way. Free text is named `input`."""
    if isinstance(value, str):
        value = {"input": value}
    if isinstance(value, list):
        for item in value:
            yield from () if isinstance(item, str) else values_at(path, item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key == path and inner is not None:
                yield inner
            elif path.startswith(f"{key}.") and not isinstance(inner, str):
                yield from values_at(path[len(key) + 1 :], inner)


def texts_of(value: object) -> Iterator[str]:
    """A named argument may be a number or a boolean, which is searched as JSON writes it."""
    if isinstance(value, list):
        for item in value:
            yield from texts_of(item)
    else:
        yield from strings_in(value) if isinstance(value, str | dict) else [json.dumps(value)]


def _finite(text: str) -> float:
    """Any other would be shown as null, and would share its grants with every number as large."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
