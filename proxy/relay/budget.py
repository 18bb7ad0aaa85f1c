"""`limits.buffered`: the bytes that all requests together may hold in memory."""

from dataclasses import dataclass

from proxy.model.failure import overloaded


@dataclass(slots=True)
class Budget:
    left: int


@dataclass(slots=True)
class Lease:
    """One holder's share of the budget."""

    budget: Budget
    size: int = 0

    def resize(self, size: int) -> None:
        if size - self.size > self.budget.left:
            raise overloaded("backstay holds as much data as limits.buffered allows.")
        self.budget.left -= size - self.size
        self.size = size
