"""Reading a long history from its end, at a cost that does not grow with the rest of it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from proxy.formats import json

_WINDOW = 16 * 1024
_MOST_TRIES = 32
_BETWEEN_ITEMS = b", \t\r\n"
_decode = msgspec.json.Decoder().decode


def items_from_end(array: Raw) -> Iterator[Any]:
    """The items of a valid JSON array, decoded, the last first. Any other value has none."""
    taken = 0
    for item in _last_objects(memoryview(array)):
        taken += 1
        yield item
    with suppress(ValueError):
        items = json.split_array(array)
        yield from map(json.loads, reversed(items[: len(items) - taken]))


def _last_objects(array: memoryview) -> Iterator[Any]:
    """As many as are quickly found. Of the `{"` in an item, only the first parses to its end."""
    if len(array) <= _WINDOW or array[0] != ord("["):
        return
    stop, size, opening = len(array) - 1, _WINDOW, b'{"role"'
    while size <= len(array):
        offset = max(stop - size, 0)
        text = bytes(array[offset:stop]).rstrip(_BETWEEN_ITEMS)
        view, tries = memoryview(text), 0
        before = end = len(text)
        while True:
            # Items tend to open alike, so the first try seldom lands inside one.
            start = text.rfind(b'{"' if tries else opening, 0, before)
            if start < 0 and (start := text.rfind(b'{"', 0, before)) < 0:
                break
            try:
                item = _decode(view[start:end])
            except (ValueError, RecursionError):
                before, tries = start if tries else end, tries + 1
                if tries > _MOST_TRIES:
                    return
                continue
            yield item
            stop, end, tries = offset + start, start, 0
            while end and text[end - 1] in _BETWEEN_ITEMS:
                end -= 1
            before, opening = end, text[start : start + len(opening)]
        size *= 4
