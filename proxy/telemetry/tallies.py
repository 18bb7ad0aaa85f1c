"""Counters and histograms in plain numbers. The library's own take a lock for each change."""

import math
from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

Labels = tuple[str, ...]

_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600, math.inf)
_BOUNDS = [*map(floatToGoString, _SECONDS)]


class Counts(Collector):
    def __init__(self, name: str, meaning: str, labels: Labels) -> None:
        self._name, self._meaning, self._labels = name, meaning, labels
        self.of: defaultdict[Labels, float] = defaultdict(float)

    def collect(self) -> list[CounterMetricFamily]:
        family = CounterMetricFamily(self._name, self._meaning, labels=self._labels)
        for labels, count in self.of.copy().items():
            family.add_metric([*map(str, labels)], count)
        return [family]

    describe = collect


class Durations(Collector):
    def __init__(self, name: str, meaning: str, labels: Labels) -> None:
        self._name, self._meaning, self._labels = name, meaning, labels
        self._sums: defaultdict[Labels, float] = defaultdict(float)
        self._buckets: defaultdict[Labels, list[float]] = defaultdict(lambda: [0.0] * len(_SECONDS))

    def observe(self, labels: Labels, seconds: float) -> None:
        self._buckets[labels][bisect_left(_SECONDS, seconds)] += 1
        self._sums[labels] += seconds

    def collect(self) -> list[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._meaning, labels=self._labels)
        for labels, seconds in self._sums.copy().items():
            buckets = zip(_BOUNDS, accumulate(self._buckets[labels]), strict=True)
            family.add_metric(labels, [*buckets], seconds)
        return [family]

    describe = collect
