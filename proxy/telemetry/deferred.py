"""Bookkeeping that is done for many requests in a row.

Between one request's other steps its code has left the processor's caches, and it costs several
times as much.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import structlog

T = TypeVar("T")

_MOST_WAITING = 64

log = structlog.get_logger()


class Deferred(Generic[T]):
    """`work` gets each item, in order. Whoever reads its results must call `catch_up` first."""

    def __init__(self, work: Callable[[T], None]) -> None:
        self._work = work
        self._waiting: list[T] = []

    def add(self, item: T) -> None:
        self._waiting.append(item)
        if len(self._waiting) >= _MOST_WAITING:
            self.catch_up()

    def catch_up(self) -> None:
        items, self._waiting = self._waiting, []
        for item in items:
            try:
                self._work(item)
            except Exception:  # It is not the fault of the request that happens to be here.
                log.exception("listener.failed")
