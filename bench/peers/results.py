"""What a run finds, and whether it meets the targets."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.drill.load import Outcome
from bench.table import number


@dataclass(frozen=True, slots=True)
class Verdict:
    ratio: float
    """backstay's figure over the peer's."""
    lead: int | None = None
    """The target: how many times lower backstay must be. With 1, a tie does not do."""

    @property
    def missed(self) -> bool:
        # A ratio that is not positive comes of noise in a subtraction, and proves nothing.
        return self.lead is not None and not (0 < self.ratio < 1 and self.ratio * self.lead <= 1)


@dataclass(frozen=True, slots=True)
class Row:
    title: str
    unit: str
    figures: Mapping[str, float]
    """By the gateway's name, like the verdicts."""
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)

    def shown(self, name: str) -> str:
        return f"{number(self.figures[name])} {self.unit}"


Drill = Mapping[str, Mapping[str, Outcome]]
"""By sickness, then by way."""
