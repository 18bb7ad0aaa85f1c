"""The workers' figures, added up. What a worker has reported stays counted when it is gone."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import get_args

from msgspec.structs import replace

from proxy.config import Config
from proxy.core.admin import RouteHealth, TargetHealth, TargetReport
from proxy.server.outlook import Condition
from proxy.server.workers.calls import Figures, Totals
from proxy.telemetry.metrics import Metrics
from proxy.telemetry.traffic import Traffic

_CPU, _START = "process_cpu_seconds_total", "process_start_time_seconds"
_WORST_FIRST: tuple[TargetHealth, ...] = (
    "down",
    "silent",
    "failing",
    "untried",
    "up",
    "unused",
    "disabled",
)


class Tally:
    def __init__(self, config: Config) -> None:
        self._metrics = Metrics(config)
        self.traffic = Traffic(self._metrics)
        self._latest: dict[Hashable, Figures] = {}
        self._targets_of_the_gone: list[TargetReport] = []
        self._cpu = 0.0

    def note(self, worker: Hashable, figures: Figures) -> None:
        """Only rises are added, so no total can go back, not even by a rounding."""
        before = self._latest.get(worker)
        for name, counts in figures.counts.items():
            known = before.counts[name] if before else {}
            rises = {}
            for labels, count in counts.items():
                if (earlier := known.get(labels)) is None or count > earlier:
                    rises[labels] = count - (earlier or 0)
                else:
                    counts[labels] = earlier  # Two answers may cross.
            self._metrics.add(name, rises)
            counts.update({labels: known[labels] for labels in known.keys() - counts.keys()})
        cpu_before = before.process.get(_CPU, 0) if before else 0
        self._cpu += max(0, figures.process.get(_CPU, 0) - cpu_before)
        self._latest[worker] = figures

    def retire(self, worker: Hashable) -> None:
        if figures := self._latest.pop(worker, None):
            past = (_only_its_past(each) for each in figures.condition.targets)
            self._targets_of_the_gone = _targets([*self._targets_of_the_gone, *past])

    def totals(self) -> Totals:
        living = [each.condition for each in self._latest.values()]
        reports = (report for each in living for report in each.targets)
        condition = Condition(
            sum(each.in_flight for each in living),
            sum((Counter(each.busy) for each in living), Counter()),
            sum(each.holding for each in living),
            all(each.store_up for each in living),
            all(each.history_up for each in living),
            sorted({task for each in living for task in each.failing_tasks}),
            _targets([*reports, *self._targets_of_the_gone]),
            {route: _route(route, living) for each in living for route in each.routes},
        )
        figures = Figures(condition, self._metrics.counts(), self._process())
        return Totals(figures, self.traffic.window().snapshots())

    def _process(self) -> dict[str, float]:
        """The supervisor's start, everyone's CPU, and the workers' memory and files."""
        own, workers = self._metrics.process(), [each.process for each in self._latest.values()]
        sums = {name: sum(each.get(name, 0) for each in workers) for name in own}
        return sums and {**sums, _CPU: own[_CPU] + self._cpu, _START: own[_START]}


def _only_its_past(report: TargetReport) -> TargetReport:
    return replace(
        report, in_flight=0, health="unused", up=True, down_until=None, sick_models=[], unanswered=0
    )


def _targets(reports: Iterable[TargetReport]) -> list[TargetReport]:
    by_target = defaultdict(list)
    for report in reports:
        by_target[report.route, report.name].append(report)
    return [*map(_target, by_target.values())]


def _target(reports: Sequence[TargetReport]) -> TargetReport:
    """The worst that a worker has found since the target last answered any of them."""
    success_at = max(each.last_success_at or 0 for each in reports)
    current = [each for each in reports if _heard_at(each) >= success_at]
    worst = min(current, key=lambda each: _WORST_FIRST.index(each.health or "unused"))
    failed_last = max(reports, key=lambda each: each.last_failure_at or 0)
    return replace(
        worst,
        health="up" if success_at and worst.health == "unused" else worst.health,
        in_flight=sum(each.in_flight for each in reports),
        attempts=sum(each.attempts for each in reports),
        failures=sum(each.failures for each in reports),
        last_success_at=success_at or None,
        last_failure_at=failed_last.last_failure_at,
        last_error=failed_last.last_error,
        tried_at=max(each.tried_at or 0 for each in reports) or None,
        unanswered=sum(each.unanswered for each in current),
    )


def _route(name: str, workers: Sequence[Condition]) -> RouteHealth:
    """Likewise, since a worker that is sent no more requests never changes its mind."""
    views = [
        (each.routes[name], [report for report in each.targets if report.route == name])
        for each in workers
        if name in each.routes
    ]
    success_at = max(it.last_success_at or 0 for _, targets in views for it in targets)
    current = (health for health, targets in views if max(map(_heard_at, targets)) >= success_at)
    return max(current, key=get_args(RouteHealth).index)


def _heard_at(report: TargetReport) -> float:
    return max(report.tried_at or 0, report.last_success_at or 0)
