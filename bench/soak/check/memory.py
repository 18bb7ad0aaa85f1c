"""Memory levels off: in the second half of the last life it grows only where it has a bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from bench.soak.records import KEPT_DECISIONS, Round

# Two things fill up to a bound that a short run does not reach, and are allowed for in blocks.
_PER_APPROVAL = 3
_PER_CLIENT = 65  # And a client that is deleted leaves a record, and its usage.
_PER_SAMPLE = 14  # A metric's series is made at its first use.

_SPARE_BLOCKS = 5000
"""What the sessions that are kept hold differs from one moment to the next."""
# An allocator keeps what its busiest moment needed.
_SPARE_BYTES, _BYTES_PER_REQUEST = 16 * 2**20, 50


@dataclass(frozen=True, slots=True)
class Level:
    """At one quiet point. The counts are since the process began."""

    requests: int
    approvals: int
    clients: int
    samples: int
    blocks: int
    rss: int

    @classmethod
    def after(cls, played: Round, last: Self | None) -> Self:
        assert played.census
        records = [it for it in played.records() if it.place.life == played.life]
        return cls(
            (last.requests if last else 0) + len(records),
            (last.approvals if last else 0) + sum(len(record.rulings) for record in records),
            (last.clients if last else 0) + sum(bool(it.issue) for it in played.stories),
            [*played.metrics.values()][-1].count("\n"),
            played.census.blocks,
            played.census.rss,
        )

    @property
    def bounded_blocks(self) -> int:
        approvals = min(self.approvals, KEPT_DECISIONS)
        return _PER_APPROVAL * approvals + _PER_CLIENT * self.clients + _PER_SAMPLE * self.samples


class Growth:
    def __init__(self, life: Sequence[Level]) -> None:
        then, now = life[(len(life) - 1) // 2], life[-1]
        self.requests = now.requests - then.requests
        self.blocks, self.rss = now.blocks - then.blocks, now.rss - then.rss
        self.most_blocks = _SPARE_BLOCKS + now.bounded_blocks - then.bounded_blocks
        self.most_rss = _SPARE_BYTES + _BYTES_PER_REQUEST * self.requests

    @property
    def levelled_off(self) -> bool:
        return self.blocks <= self.most_blocks and self.rss <= self.most_rss

    def __str__(self) -> str:
        return (
            f"{self.blocks:+,} blocks ({self.most_blocks:,} allowed) and {self.rss / 2**20:+.1f} "
            f"MiB ({self.most_rss / 2**20:.0f} allowed) over the last {self.requests:,} requests"
        )
