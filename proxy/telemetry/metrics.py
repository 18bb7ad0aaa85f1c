"""Prometheus metrics. Every label comes from the config or from a closed set."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from proxy.config import Config, Route
from proxy.core.admin import RouteHealth, TargetReport
from proxy.core.approval import Decider, Decision
from proxy.core.failure import FailureKind
from proxy.core.turn import CancelCause, Outcome, Routing
from proxy.telemetry import events
from proxy.telemetry.deferred import Deferred
from proxy.telemetry.tasks import TaskFailed

Labels = tuple[str, ...]
Counts = dict[str, dict[Labels, float]]
"""Every counter and histogram, by name."""

NONE = "none"
OTHER = "other"
"""Stands for all the clients that are made at run time, which have no bound."""
BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600, math.inf)
"""The upper bounds of a histogram's buckets, in seconds."""
_BOUNDS = [*map(floatToGoString, BUCKETS)]
_SUM = "sum"


class Metrics:
    def __init__(self, config: Config) -> None:
        self.registry = CollectorRegistry()
        self._process = _Process(registry=self.registry)
        self._counted: dict[str, _Counter | _Histogram] = {}
        self._client_labels: dict[str | None, str] = {None: NONE}
        self._new_requests = Deferred(self._finished)
        self._new_attempts = Deferred(self._attempted)
        self._new_charges = Deferred(self._charged)

        self.requests = self._counter("requests", "Requests ended.", "route target routing outcome")
        self.unanswered = self._counter(
            "requests_unanswered", "Requests whose client left before any answer.", "route"
        )
        self.attempts = self._counter("attempts", "Tries at a target.", "route target result")
        self._tokens = self._counter("tokens", "Tokens, as reported.", "client route target kind")
        self._cost = self._counter(
            "cost_usd", "Dollars, where prices are known.", "client route target"
        )
        self.first_token = self._histogram(
            "time_to_first_token", "From arrival to the first content."
        )
        self._duration = self._histogram("request_duration", "From arrival to the last byte.")
        self.rescues = self._counter(
            "rescues", "Requests answered after a failure.", "route from_target to_target"
        )
        self._pins = self._counter("pins", "Sessions pinned to a fallback.", "route")
        self.cancellations = self._counter("cancellations", "Requests cancelled.", "route cause")
        self._dropped = self._counter(
            "hook_events_dropped", "Events that a hook did not get.", "hook"
        )
        self._task_failures = self._counter("task_failures", "Errors in background tasks.", "")
        self._task_failures[()] = 0.0
        self._history_dropped = self._counter("history_dropped", "Records not written.", "")
        self._history_dropped[()] = 0.0
        self._history_up = self._gauge("history_up", "0 while history cannot be written.", "")
        self._approvals = self._counter("approvals", "Tool calls decided.", "decision")
        self._pending = self._gauge("approvals_pending", "Tool calls waiting for a person.", "")
        self._up = self._gauge("target_up", "0 while its breaker is open.", "route target")
        self._route_up = self._gauge("route_up", "0 while it is judged to be down.", "route")
        self._disabled = self._gauge("provider_disabled", "1 while it is disabled.", "provider")
        self._differ = self._gauge("replicas_differ", "1 while replicas disagree.", "what")
        self._pinned = self._gauge("pinned_sessions", "Sessions pinned now.", "route")
        self._in_flight = self._gauge("requests_in_flight", "Requests being served now.", "")
        self._store_up = self._gauge("store_up", "0 while the state cannot be written.", "")
        self._budget = self._gauge("budget_usd", "A client's budget for a period.", "client")
        self._spent = self._gauge("budget_spent_usd", "What it has spent this period.", "client")
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Counters go on from where they are. Gauges of what has left the config are dropped."""
        self.catch_up()
        self._routes = [route.name for route in config.routes]
        self._client_labels |= {name: name for name in config.clients}
        for gauge in (self._up, self._route_up, self._pinned, self._budget, self._spent):
            gauge.clear()
        for route in config.routes:
            self._start_at_zero(route)
        for decision in (*Decision, *Decider) if config.holds_calls else ():
            self._approvals[(decision,)] += 0

    def subscribe(self, bus: events.Bus) -> None:
        bus.subscribe(self._new_requests.add, events.RequestFinished)
        bus.subscribe(self._new_attempts.add, events.AttemptEnded)
        bus.subscribe(self._new_charges.add, events.Charged)
        bus.subscribe(self._decided, events.ApprovalResolved)
        bus.subscribe(self._rescued, events.SessionRescued)
        bus.subscribe(self._session_pinned, events.SessionPinned)
        bus.subscribe(self._event_dropped, events.EventDropped)
        bus.subscribe(self._task_failed, TaskFailed)
        bus.subscribe(self._history_changed, events.HistoryChanged)

    def catch_up(self) -> None:
        """Requests are counted in batches, so this comes before any reading."""
        for waiting in (self._new_requests, self._new_attempts, self._new_charges):
            waiting.catch_up()

    def set_gauges(self, *, in_flight: int, pending: int, store_up: bool, history_up: bool) -> None:
        """These are counted at each scrape, so that they cannot drift."""
        self._in_flight.set(in_flight)
        self._pending.set(pending)
        self._store_up.set(store_up)
        self._history_up.set(history_up)

    def counts(self) -> Counts:
        self.catch_up()
        return {name: each.counts() for name, each in self._counted.items()}

    def add(self, name: str, rises: Mapping[Labels, float]) -> None:
        self._counted[name].add(rises)

    def process(self) -> dict[str, float]:
        return self._process.values()

    def show(self, counts: Counts, process: Mapping[str, float]) -> None:
        """A scrape gets these in place of this process's own."""
        self._process.shown = process
        for name, each in self._counted.items():
            each.shown = counts.get(name)

    def set_disabled(self, providers: Mapping[str, bool]) -> None:
        self._disabled.clear()
        for provider, is_disabled in providers.items():
            self._disabled.labels(provider).set(is_disabled)

    def set_differences(self, differences: Mapping[str, bool]) -> None:
        for what, differs in differences.items():
            self._differ.labels(what).set(differs)

    def set_pinned(self, pinned: Mapping[str, int]) -> None:
        for route in self._routes:
            self._pinned.labels(route).set(pinned.get(route, 0))

    def set_budget(self, client: str, usd: float, spent: float) -> None:
        self._budget.labels(client).set(usd)
        self._spent.labels(client).set(spent)

    def set_health(self, targets: list[TargetReport], routes: Mapping[str, RouteHealth]) -> None:
        for target in targets:
            self._up.labels(target.route, target.name).set(target.up)
        for route, health in routes.items():
            self._route_up.labels(route).set(health != "down")

    def _finished(self, event: events.RequestFinished) -> None:
        turn = event.turn
        route, target = turn.route or NONE, turn.target or NONE
        self.requests[route, target, turn.routing or NONE, str(turn.outcome)] += 1
        self._duration.observe((route, target), turn.duration)
        if turn.time_to_first_token is not None:
            self.first_token.observe((route, target), turn.time_to_first_token)
        if turn.cancelled_by:
            self.cancellations[route, turn.cancelled_by] += 1
            self.unanswered[(route,)] += turn.unanswered

    def _attempted(self, event: events.AttemptEnded) -> None:
        client, route, target = (
            self._client_labels.get(event.client, OTHER),
            event.route,
            event.target,
        )
        self.attempts[route, target, event.result] += 1
        if usage := event.usage:
            self._tokens[client, route, target, "input"] += usage.input
            self._tokens[client, route, target, "output"] += usage.output
            self._tokens[client, route, target, "cache_read"] += usage.cache_read
            self._tokens[client, route, target, "cache_write"] += usage.cache_write

    def _charged(self, event: events.Charged) -> None:
        charge = event.charge
        client = self._client_labels.get(charge.client, OTHER)
        self._cost[client, charge.route, charge.target] += charge.usd

    def _decided(self, event: events.ApprovalResolved) -> None:
        by = event.approval.decided_by
        self._approvals[(str(by if isinstance(by, Decider) else event.approval.decision),)] += 1

    def _rescued(self, event: events.SessionRescued) -> None:
        self.rescues[event.route, event.from_target, event.to_target] += 1

    def _session_pinned(self, event: events.SessionPinned) -> None:
        self._pins[(event.route,)] += 1

    def _event_dropped(self, event: events.EventDropped) -> None:
        self._dropped[(event.hook,)] += event.count

    def _history_changed(self, event: events.HistoryChanged) -> None:
        self._history_dropped[()] += event.dropped

    def _task_failed(self, _: TaskFailed) -> None:
        self._task_failures[()] += 1

    def _start_at_zero(self, route: Route) -> None:
        """`increase()` misses the event that creates a series, and these events are rare."""
        self._pins[(route.name,)] += 0
        self.unanswered[(route.name,)] += 0
        for cause in CancelCause:
            self.cancellations[route.name, cause] += 0
        self.requests[route.name, NONE, NONE, Outcome.FAILED] += 0
        for target in route.targets:
            usual = Routing.PRIMARY if target is route.targets[0] else Routing.RESCUED
            for outcome in (Outcome.OK, Outcome.INTERRUPTED):
                self.requests[route.name, target.name, usual, outcome] += 0
            for result in ("ok", "cancelled", *FailureKind):
                self.attempts[route.name, target.name, result] += 0
            for other in route.targets:
                if other is not target:
                    self.rescues[route.name, target.name, other.name] += 0

    def _counter(self, name: str, meaning: str, labels: str) -> defaultdict[Labels, float]:
        self.registry.register(counter := _Counter(f"backstay_{name}", meaning, (*labels.split(),)))
        self._counted[name] = counter
        return counter.values

    def _gauge(self, name: str, meaning: str, labels: str) -> Gauge:
        return Gauge(f"backstay_{name}", meaning, labels.split(), registry=self.registry)

    def _histogram(self, name: str, meaning: str) -> "_Histogram":
        histogram = _Histogram(f"backstay_{name}_seconds", meaning, ("route", "target"))
        self.registry.register(histogram)
        self._counted[name] = histogram
        return histogram


class _Process(ProcessCollector):
    shown: Mapping[str, float] = {}

    def values(self) -> dict[str, float]:
        return {it.name: it.value for family in super().collect() for it in family.samples}

    def collect(self) -> Iterable[Metric]:
        for family in super().collect():
            family.samples = [
                it._replace(value=self.shown.get(it.name, it.value)) for it in family.samples
            ]
            yield family


class _Counter(Collector):
    """In plain numbers, since the library's own counters take a lock for each change."""

    def __init__(self, name: str, meaning: str, labels: Labels) -> None:
        self._name, self._meaning, self._labels = name, meaning, labels
        self.values: defaultdict[Labels, float] = defaultdict(float)
        self.shown: Mapping[Labels, float] | None = None

    def counts(self) -> dict[Labels, float]:
        return dict(self.values)

    def add(self, rises: Mapping[Labels, float]) -> None:
        for labels, rise in rises.items():
            self.values[labels] += rise

    def collect(self) -> list[CounterMetricFamily]:
        family = CounterMetricFamily(self._name, self._meaning, labels=self._labels)
        for labels, count in (self.shown or self.counts()).items():
            family.add_metric([*map(str, labels)], count)
        return [family]

    describe = collect


class _Histogram(Collector):
    def __init__(self, name: str, meaning: str, labels: Labels) -> None:
        self._name, self._meaning, self._labels = name, meaning, labels
        self._sums: defaultdict[Labels, float] = defaultdict(float)
        self.buckets: defaultdict[Labels, list[float]] = defaultdict(lambda: [0.0] * len(BUCKETS))
        self.shown: Mapping[Labels, float] | None = None

    def observe(self, labels: Labels, seconds: float) -> None:
        self.buckets[labels][bisect_left(BUCKETS, seconds)] += 1
        self._sums[labels] += seconds

    def counts(self) -> dict[Labels, float]:
        """The last label is a bucket's bound, or `sum`."""
        return {
            (*labels, part): count
            for labels, seconds in self._sums.copy().items()
            for part, count in zip((*_BOUNDS, _SUM), (*self.buckets[labels], seconds), strict=True)
        }

    def add(self, rises: Mapping[Labels, float]) -> None:
        for key, rise in rises.items():
            if key[-1] == _SUM:
                self._sums[key[:-1]] += rise
            else:
                self.buckets[key[:-1]][_BOUNDS.index(key[-1])] += rise

    def collect(self) -> list[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._meaning, labels=self._labels)
        counts = self.shown or self.counts()
        for labels in (key[:-1] for key in counts if key[-1] == _SUM):
            within = accumulate(counts[*labels, bound] for bound in _BOUNDS)
            family.add_metric(labels, [*zip(_BOUNDS, within, strict=True)], counts[*labels, _SUM])
        return [family]

    describe = collect
