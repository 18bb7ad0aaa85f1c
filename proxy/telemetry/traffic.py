"""What has gone to each route and target: since the start, and in the last five minutes."""

import asyncio
from collections import Counter, defaultdict, deque
from itertools import accumulate, pairwise

from msgspec import Struct

from proxy.config import Config
from proxy.core.admin import RouteTraffic, TargetReport
from proxy.core.clock import Clock
from proxy.core.turn import Outcome
from proxy.routing.recovery import TARGETS_FAULT
from proxy.telemetry.events import AttemptEnded
from proxy.telemetry.metrics import BUCKETS, Metrics

_STEP_SECONDS = 10
_STEPS = 30

_Counts = Counter[str | float]
"""By what was counted, or by the upper bound of a bucket of times to first token."""
_Snapshot = defaultdict[tuple[str, str | None], _Counts]
"""By route and target. A route's own counts have no target."""
Snapshot = dict[tuple[str, str | None], dict[str | float, int]]
"""The same, as it passes between processes."""


class Step(Struct, frozen=True):
    ok: int
    failed: int


class TargetTraffic(Struct, frozen=True):
    """Attempts in the last five minutes. `history` has them for each ten seconds, oldest first."""

    ok: int
    failed: int
    rescues: int
    first_token_p50: float | None
    first_token_p95: float | None
    history: list[Step]


class Window:
    def __init__(self, snapshots: list[_Snapshot]) -> None:
        self._snapshots = snapshots

    @classmethod
    def of(cls, snapshots: list[Snapshot]) -> "Window":
        counted = ({key: Counter(counts) for key, counts in each.items()} for each in snapshots)
        return cls([defaultdict(Counter, each) for each in counted])

    def snapshots(self) -> list[Snapshot]:
        return [{key: +it for key, it in each.items() if it.total()} for each in self._snapshots]

    def route(self, route: str) -> RouteTraffic:
        return _requests(self._growth(route, None))

    def total(self) -> RouteTraffic:
        routes = [route for route, target in self._snapshots[-1] if target is None]
        return _requests(sum((self._growth(route, None) for route in routes), Counter()))

    def target(self, route: str, target: str) -> TargetTraffic:
        counts = self._growth(route, target)
        history = [
            Step(after["ok"] - before["ok"], after["failed"] - before["failed"])
            for before, after in pairwise(each[route, target] for each in self._snapshots)
        ]
        median, slow = _quantile(counts, 0.5), _quantile(counts, 0.95)
        return TargetTraffic(
            counts["ok"], counts["failed"], counts["rescues"], median, slow, history
        )

    def _growth(self, route: str, target: str | None) -> _Counts:
        counts = self._snapshots[-1][route, target].copy()
        counts.subtract(self._snapshots[0][route, target])
        return counts


class Traffic:
    """Compares snapshots of the metrics' counts, so that requests pay nothing for it."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._snapshots = deque([self._snapshot()] * _STEPS, maxlen=_STEPS)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_STEP_SECONDS)
            self.step()

    def step(self) -> None:
        self._snapshots.append(self._snapshot())

    def window(self) -> Window:
        return Window([*self._snapshots, self._snapshot()])

    def _snapshot(self) -> _Snapshot:
        self._metrics.catch_up()
        snapshot: _Snapshot = defaultdict(Counter)
        for (route, _, _, outcome), count in self._metrics.requests.items():
            snapshot[route, None]["requests"] += int(count)
            if outcome in (Outcome.FAILED, Outcome.INTERRUPTED):
                snapshot[route, None]["failed"] += int(count)
            elif outcome == Outcome.REJECTED:
                snapshot[route, None]["refused"] += int(count)
        for (route,), count in self._metrics.unanswered.items():
            snapshot[route, None]["unanswered"] += int(count)
        for (route, target, result), count in self._metrics.attempts.items():
            snapshot[route, target]["failed" if result in TARGETS_FAULT else result] += int(count)
        for (route, _, target), count in self._metrics.rescues.items():
            snapshot[route, None]["rescues"] += int(count)
            snapshot[route, target]["rescues"] += int(count)
        for (route, target), buckets in self._metrics.first_token.buckets.items():
            for bound, count in zip(BUCKETS, accumulate(buckets), strict=True):
                snapshot[route, target][bound] = int(count)
        return snapshot


def _requests(counts: _Counts) -> RouteTraffic:
    return RouteTraffic(*(counts[name] for name in RouteTraffic.__struct_fields__))


def _quantile(counts: _Counts, share: float) -> float | None:
    """Estimated within a bucket, as Prometheus does it."""
    if not (rank := share * counts[BUCKETS[-1]]):
        return None
    for low, high in pairwise((0, *BUCKETS[:-1])):
        if (within := counts[high]) >= rank:
            return round(low + (high - low) * (rank - counts[low]) / (within - counts[low]), 4)
    return float(BUCKETS[-2])


class TargetReports:
    """How each target has been doing since this process started."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self._clock = clock
        self._reports: dict[tuple[str, str], TargetReport] = {}
        self.configure(config)

    def configure(self, config: Config) -> None:
        """A target that has left the config stays, as a request may still be at it."""
        for route in config.routes:
            for each in route.targets:
                new = TargetReport(route.name, each.name, each.provider, each.model)
                report = self._reports.setdefault((route.name, each.name), new)
                report.provider, report.model = each.provider, each.model

    def of(self, route: str, target: str) -> TargetReport:
        return self._reports[route, target]

    def count(self, event: AttemptEnded) -> None:
        report = self._reports[event.route, event.target]
        report.attempts += 1
        if event.result == "ok":
            report.last_success_at = self._clock()
        elif event.result in TARGETS_FAULT:
            report.last_failure_at = self._clock()
            report.failures += 1
            report.last_error = f"{event.result}: {event.error}"
