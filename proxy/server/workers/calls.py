"""What the supervisor and its workers tell each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from msgspec import Struct

from proxy.server.outlook import Condition
from proxy.telemetry.metrics import Counts
from proxy.telemetry.traffic import Snapshot


class Word(IntEnum):
    """One byte on a worker's line. Unlike a call, it arrives even if descriptors have run out."""

    # From the supervisor. The first two come with a connection.
    PUBLIC = 0
    ADMIN = 1
    PING = 2
    SIGHUP = 3
    SIGINT = 4
    SIGTERM = 5
    # From the worker.
    READY = 6
    TAKEN = 7
    DRAINING = 8
    PONG = 9


class Source(Struct, frozen=True):
    """A config file as it was read."""

    text: str
    read_at: float


@dataclass(frozen=True, slots=True)
class Brief:
    """All that a worker is started with."""

    group: str
    slot: int
    line: int
    """The descriptor down which its connections come."""
    inbox: int
    """The descriptor on which it is called. Its replacement gets the same."""
    supervisor: int
    siblings: Sequence[int]
    """The descriptors by which it calls the others."""
    file: Path
    source: Source
    fixed: Mapping[str, object]
    """The values of the keys that need a restart, as they were when `serve` began."""
    terminal: bool


class Step(Struct):
    """An operator's change to the store, through the worker in `slot`. The clock is monotonic."""

    slot: int
    began_at: float


class Figures(Struct):
    """One worker's, or those of all together."""

    condition: Condition
    counts: Counts
    process: dict[str, float]


class Totals(Struct):
    figures: Figures
    traffic: list[Snapshot]
