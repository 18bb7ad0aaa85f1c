"""`limits.buffered`: the bytes that all requests together may hold in memory."""

from collections.abc import Callable
from dataclasses import dataclass

from proxy.core.failure import overloaded

FULL = "backstay holds as much data as limits.buffered allows."


@dataclass(slots=True)
class MemoryLimit:
    left: int
    reclaim: Callable[["MemoryReservation"], bool] = lambda _: False
    """Frees some room for a reservation that does not fit, and tells whether it did."""


@dataclass(slots=True)
class MemoryReservation:
    """One holder's share of the limit."""

    limit: MemoryLimit
    size: int = 0

    def resize(self, size: int) -> None:
        limit = self.limit
        while size > self.size and size - self.size > limit.left:
            if not limit.reclaim(self):
                raise overloaded(FULL)
        limit.left -= size - self.size
        self.size = size

    def hold(self, size: int) -> None:
        """For an answer that is in memory already, which a refusal would only lose."""
        self.limit.left -= size - self.size
        self.size = size
