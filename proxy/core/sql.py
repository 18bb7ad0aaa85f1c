"""Statements that take many values at once."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_MOST_AT_ONCE = 64
"""Each statement stays compiled, and one for 256 rows takes up to a megabyte."""


def marks(values: Sequence[object]) -> str:
    return f"({', '.join('?' * len(values))})"


def parts(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Their sizes are powers of two, so that few statements need to be compiled."""
    at = 0
    while left := len(items) - at:
        size = min(1 << (left.bit_length() - 1), _MOST_AT_ONCE)
        yield items[at : at + size]
        at += size
