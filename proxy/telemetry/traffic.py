"""The last few minutes of traffic. It is read off the metrics, so requests pay nothing for it."""

import asyncio
from collections import Counter, defaultdict, deque
from itertools import pairwise

from msgspec import Struct
from prometheus_client import CollectorRegistry

from proxy.core.turn import Outcome
from proxy.routing.recovery import TARGETS_FAULT

_STEP_SECONDS = 10
_STEPS = 30

_REQUESTS = "backstay_requests_total"
_ATTEMPTS = "backstay_attempts_total"
_RESCUES = "backstay_rescues_total"
_FIRST_TOKEN = "backstay_time_to_first_token_seconds_bucket"

_Counts = Counter[str | float]
"""By what was counted, or by the upper bound of a bucket of times to first token."""
_Reading = defaultdict[tuple[str, str | None], _Counts]
"""By route and target. A route's own counts have no target."""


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


class RouteTraffic(Struct, frozen=True):
    """Requests that ended in the last five minutes. `failed` includes the interrupted."""

    requests: int
    failed: int
    rescues: int


class Window:
    def __init__(self, readings: list[_Reading]) -> None:
        self._readings = readings

    def route(self, route: str) -> RouteTraffic:
        counts = self._growth(route, None)
        return RouteTraffic(counts["requests"], counts["failed"], counts["rescues"])

    def target(self, route: str, target: str) -> TargetTraffic:
        counts = self._growth(route, target)
        history = [
            Step(after["ok"] - before["ok"], after["failed"] - before["failed"])
            for before, after in pairwise(each[route, target] for each in self._readings)
        ]
        median, slow = _quantile(counts, 0.5), _quantile(counts, 0.95)
        return TargetTraffic(
            counts["ok"], counts["failed"], counts["rescues"], median, slow, history
        )

    def _growth(self, route: str, target: str | None) -> _Counts:
        counts = self._readings[-1][route, target].copy()
        counts.subtract(self._readings[0][route, target])
        return counts


class Traffic:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._metrics = registry.restricted_registry([_REQUESTS, _ATTEMPTS, _RESCUES, _FIRST_TOKEN])
        self._readings = deque([self._read()] * _STEPS, maxlen=_STEPS)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_STEP_SECONDS)
            self.step()

    def step(self) -> None:
        self._readings.append(self._read())

    def window(self) -> Window:
        return Window([*self._readings, self._read()])

    def _read(self) -> _Reading:
        reading: _Reading = defaultdict(Counter)
        for family in self._metrics.collect():
            for sample in family.samples:
                for target, what in _counted_as(sample.name, sample.labels):
                    reading[sample.labels["route"], target][what] += int(sample.value)
        return reading


def _counted_as(metric: str, labels: dict[str, str]) -> list[tuple[str | None, str | float]]:
    if metric == _FIRST_TOKEN:
        return [(labels["target"], float(labels["le"]))]
    if metric == _RESCUES:
        return [(None, "rescues"), (labels["to_target"], "rescues")]
    if metric == _REQUESTS:
        failed = labels["outcome"] in (Outcome.FAILED, Outcome.INTERRUPTED)
        return [(None, "requests"), (None, "failed")] if failed else [(None, "requests")]
    if labels["result"] in TARGETS_FAULT:
        return [(labels["target"], "failed")]
    return [(labels["target"], "ok")] if labels["result"] == "ok" else []


def _quantile(counts: _Counts, share: float) -> float | None:
    """Estimated within a bucket, as Prometheus does it."""
    buckets = sorted((bound, count) for bound, count in counts.items() if isinstance(bound, float))
    if not buckets or not (rank := share * buckets[-1][1]):
        return None
    for (low, below), (high, within) in pairwise([(0.0, 0), *buckets[:-1]]):
        if within >= rank:
            return round(low + (high - low) * (rank - below) / (within - below), 4)
    return buckets[-2][0]
