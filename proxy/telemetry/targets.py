"""How each target has been doing since this process started."""

from msgspec import Struct

from proxy.config import Config
from proxy.model.clock import Clock
from proxy.policy.recovery import TARGETS_FAULT
from proxy.telemetry.events import AttemptEnded, Happening


class TargetReport(Struct):
    route: str
    name: str
    provider: str
    model: str | None
    up: bool = True
    """False if its last attempt failed through its own fault."""
    attempts: int = 0
    failures: int = 0
    last_success_at: float | None = None
    last_failure_at: float | None = None
    last_error: str | None = None


class TargetReports:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._clock = clock
        self._reports = {
            (route.name, each.name): TargetReport(route.name, each.name, each.provider, each.model)
            for route in config.routes
            for each in route.targets
        }

    def all(self) -> list[TargetReport]:
        return list(self._reports.values())

    def on_event(self, event: Happening) -> None:
        if not isinstance(event, AttemptEnded):
            return
        report = self._reports[event.route, event.target]
        report.attempts += 1
        if event.result == "ok":
            report.up, report.last_success_at = True, self._clock()
        elif event.result in TARGETS_FAULT:
            report.up, report.last_failure_at = False, self._clock()
            report.failures += 1
            report.last_error = f"{event.result}: {event.error}"
