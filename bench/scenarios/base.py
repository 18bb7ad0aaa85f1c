"""What a scenario is."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from statistics import median

from bench.rig import Rig


@dataclass(frozen=True, slots=True)
class Scenario:
    """One row of the table."""

    title: str
    unit: str
    measure: Callable[[Rig], Awaitable[float]]
    """One round against one gateway."""
    target: float | None = None
    """The most that backstay's figure may be, as a multiple of the relay's."""
    summarise: Callable[[Sequence[float]], float] = median
    """Makes one figure of the rounds."""
    relative: bool = True
    """Whether a ratio to the relay means anything."""
    baseline: Callable[[Rig], Awaitable[float]] | None = None
    """A round against backstay itself, to take the bare relay's place."""
