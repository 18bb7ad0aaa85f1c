"""Prometheus metrics. Every label comes from the config or from a closed set."""

from collections.abc import Mapping
from functools import cache

from msgspec.structs import astuple
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from proxy.config import Config, Route
from proxy.model.approval import Decider, Decision
from proxy.model.failure import FailureKind
from proxy.model.turn import CancelCause, Outcome, Routing
from proxy.model.usage import Usage
from proxy.telemetry import events
from proxy.telemetry.tasks import TaskFailed

NONE = "none"
_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600)


class Metrics:
    def __init__(self, config: Config) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        # `labels` is slow, so each is cached. The label sets are bounded, and so are the caches.
        self._requests = cache(
            self._counter("requests", "Requests ended.", "route target routing outcome").labels
        )
        self._attempts = cache(
            self._counter("attempts", "Tries at a target.", "route target result").labels
        )
        tokens = self._counter("tokens", "Tokens, as reported.", "client route target kind")
        self._tokens = cache(
            lambda *labels: [tokens.labels(*labels, kind) for kind in Usage.__struct_fields__]
        )
        self._cost = cache(
            self._counter(
                "cost_usd", "Dollars, where prices are known.", "client route target"
            ).labels
        )
        self._first_token = cache(
            self._histogram("time_to_first_token", "From arrival to the first content.").labels
        )
        self._duration = cache(
            self._histogram("request_duration", "From arrival to the last byte.").labels
        )
        self._rescues = self._counter(
            "rescues", "Requests answered after a failure.", "route from_target to_target"
        ).labels
        self._pins = self._counter("pins", "Sessions pinned to a fallback.", "route").labels
        self._cancellations = self._counter(
            "cancellations", "Requests cancelled.", "route cause"
        ).labels
        self._dropped = self._counter(
            "hook_events_dropped", "Events that a hook did not get.", "hook"
        ).labels
        self._task_failures = self._counter("task_failures", "Errors in background tasks.", "")
        self._approvals = self._counter("approvals", "Tool calls decided.", "decision").labels
        self._pending = self._gauge("approvals_pending", "Tool calls waiting for a person.", "")
        self._up = self._gauge("target_up", "0 while its breaker is open.", "route target")
        self._pinned = self._gauge("pinned_sessions", "Sessions pinned now.", "route")
        self._in_flight = self._gauge("requests_in_flight", "Requests being served now.", "")
        self._store_up = self._gauge("store_up", "0 while the state cannot be written.", "")
        self._budget = self._gauge("budget_usd", "A client's budget for a period.", "client")
        self._spent = self._gauge("budget_spent_usd", "What it has spent this period.", "client")
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Counters go on from where they are. Gauges of what has left the config are dropped."""
        self._routes = [route.name for route in config.routes]
        for gauge in (self._up, self._pinned, self._budget, self._spent):
            gauge.clear()
        for route in config.routes:
            self._start_at_zero(route)
        for decision in (*Decision, *Decider) if config.approvals else ():
            self._approvals(decision)

    def listen_to(self, bus: events.Bus) -> None:
        bus.subscribe(self._finished, events.RequestFinished)
        bus.subscribe(self._attempted, events.AttemptEnded)
        bus.subscribe(self._charged, events.Charged)
        bus.subscribe(self._decided, events.ApprovalResolved)
        bus.subscribe(self._rescued, events.SessionRescued)
        bus.subscribe(lambda event: self._pins(event.route).inc(), events.SessionPinned)
        bus.subscribe(lambda event: self._dropped(event.hook).inc(), events.EventDropped)
        bus.subscribe(lambda _: self._task_failures.inc(), TaskFailed)

    def set_gauges(self, *, in_flight: int, pending: int, store_up: bool) -> None:
        """These are counted at each scrape, so that they cannot drift."""
        self._in_flight.set(in_flight)
        self._pending.set(pending)
        self._store_up.set(store_up)

    def set_pinned(self, pinned: Mapping[str, int]) -> None:
        for route in self._routes:
            self._pinned.labels(route).set(pinned.get(route, 0))

    def set_budget(self, client: str, usd: float, spent: float) -> None:
        self._budget.labels(client).set(usd)
        self._spent.labels(client).set(spent)

    def set_up(self, route: str, target: str, *, up: bool) -> None:
        self._up.labels(route, target).set(up)

    def _finished(self, event: events.RequestFinished) -> None:
        turn = event.turn
        route, target = turn.route or NONE, turn.target or NONE
        self._requests(route, target, turn.routing or NONE, turn.outcome).inc()
        self._duration(route, target).observe(turn.duration)
        if turn.time_to_first_token is not None:
            self._first_token(route, target).observe(turn.time_to_first_token)
        if turn.cancelled_by:
            self._cancellations(route, turn.cancelled_by).inc()

    def _attempted(self, event: events.AttemptEnded) -> None:
        self._attempts(event.route, event.target, event.result).inc()
        if event.usage:
            counters = self._tokens(event.client or NONE, event.route, event.target)
            for counter, tokens in zip(counters, astuple(event.usage), strict=True):
                if tokens:
                    counter.inc(tokens)

    def _charged(self, event: events.Charged) -> None:
        charge = event.charge
        self._cost(charge.client or NONE, charge.route, charge.target).inc(charge.usd)

    def _decided(self, event: events.ApprovalResolved) -> None:
        by = event.approval.decided_by
        self._approvals(by if isinstance(by, Decider) else event.approval.decision).inc()

    def _rescued(self, event: events.SessionRescued) -> None:
        self._rescues(event.route, event.from_target, event.to_target).inc()

    def _start_at_zero(self, route: Route) -> None:
        """`increase()` misses the event that creates a series, and these events are rare."""
        self._pins(route.name)
        for cause in CancelCause:
            self._cancellations(route.name, cause)
        self._requests(route.name, NONE, NONE, Outcome.FAILED)
        for target in route.targets:
            usual = Routing.PRIMARY if target is route.targets[0] else Routing.RESCUED
            for outcome in (Outcome.OK, Outcome.INTERRUPTED):
                self._requests(route.name, target.name, usual, outcome)
            for result in ("ok", "cancelled", *FailureKind):
                self._attempts(route.name, target.name, result)
            for other in route.targets:
                if other is not target:
                    self._rescues(route.name, target.name, other.name)

    def _counter(self, name: str, meaning: str, labels: str) -> Counter:
        return Counter(f"backstay_{name}", meaning, labels.split(), registry=self.registry)

    def _gauge(self, name: str, meaning: str, labels: str) -> Gauge:
        return Gauge(f"backstay_{name}", meaning, labels.split(), registry=self.registry)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(
            f"backstay_{name}_seconds",
            meaning,
            ("route", "target"),
            registry=self.registry,
            buckets=_SECONDS,
        )
