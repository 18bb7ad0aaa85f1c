"""What a scenario is."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from statistics import median

from bench.gateways import BACKSTAY, RELAY, Gateway
from bench.rig import Rig


@dataclass(frozen=True, slots=True)
class Scenario:
    """One row of the table."""

    title: str
    unit: str
    measure: Callable[[Rig], Awaitable[float]]
    """One round against one gateway."""
    target: float | None = None
    """The most that the ratio may be, or the figure itself if there is no ratio."""
    summarise: Callable[[Sequence[float]], float] = median
    """Makes one figure of the rounds."""
    relative: bool = True
    """Whether a ratio between the gateways means anything."""
    at_once: bool = False
    """For CPU time, which changes with a shared machine's speed from one turn to the next."""
    warm_up: bool = True
    """Whether a round that does not count comes first."""
    gateways: tuple[Gateway, ...] = (RELAY, BACKSTAY)
    """The last is the one on trial, and the first is its baseline."""
    baseline: Callable[[Rig], Awaitable[float]] | None = None
    """A round against backstay itself, to take the bare relay's place."""
    slack: float = 0
    """What the figure may be above `target` times its baseline, in its own unit."""
