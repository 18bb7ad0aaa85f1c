"""How each target has been doing since this process started."""

from msgspec import Struct

from proxy.config import Config
from proxy.core.clock import Clock
from proxy.routing.recovery import TARGETS_FAULT
from proxy.telemetry.events import AttemptEnded


class TargetReport(Struct):
    route: str
    name: str
    provider: str
    model: str | None
    up: bool = True
    """False while its breaker is open."""
    down_until: float | None = None
    """When a trial request is next let through."""
    in_flight: int = 0
    """At its provider, from all routes."""
    attempts: int = 0
    failures: int = 0
    last_success_at: float | None = None
    last_failure_at: float | None = None
    last_error: str | None = None


class TargetReports:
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
