"""How the proxy is doing, as the admin API and the metrics show it."""

from collections.abc import AsyncIterator, Awaitable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass

from msgspec import Struct

from proxy.approvals.pending import PendingApprovals
from proxy.core.admin import RouteHealth, TargetReport
from proxy.core.turn import CallStatus, CancelCause
from proxy.history import History
from proxy.hooks.feed import Feed, Subscription
from proxy.relay.health import Health
from proxy.server.active import ActiveRequests
from proxy.store import Store
from proxy.telemetry.metrics import Metrics
from proxy.telemetry.tasks import TaskHealth
from proxy.telemetry.traffic import Traffic, Window


class Condition(Struct):
    in_flight: int
    busy: dict[str, int]
    """The requests at each provider."""
    holding: int
    """The calls that wait for a person."""
    store_up: bool
    history_up: bool
    failing_tasks: list[str]
    targets: list[TargetReport]
    routes: dict[str, RouteHealth]


@dataclass(frozen=True)
class Outlook:
    """Of this process. A worker has one that takes in the other workers."""

    store: Store
    history: History | None
    active_requests: ActiveRequests
    approvals: PendingApprovals
    health: Health
    feed: Feed
    tasks: TaskHealth
    metrics: Metrics
    traffic: Traffic

    def own_condition(self) -> Condition:
        return Condition(
            len(self.active_requests),
            self.health.busy,
            len(self.approvals.pending()),
            self.store.up,
            self.history is None or self.history.status().up,
            self.tasks.failing(),
            targets := self.health.reports(),
            self.health.routes(targets),
        )

    async def look(self) -> tuple[Condition, Window]:
        """It also brings up to date the counts that `metrics` shows."""
        return self.own_condition(), self.traffic.window()

    @asynccontextmanager
    async def events(self, types: Collection[str]) -> AsyncIterator[Subscription]:
        with self.feed.subscribed("admin", types) as subscription:
            yield subscription

    async def ended_by(self, step: Awaitable[object]) -> int:
        """Waits for those requests to end, so that whatever the caller reads next shows it."""
        live = [each for each in self.active_requests if not each.cause]
        await step
        await self.active_requests.settled()
        return sum(each.cause in (CancelCause.CANCEL, CancelCause.STOP) for each in live)

    async def delivering(self) -> set[str]:
        """The sessions with a request in flight that has given its client a tool call."""
        return {
            each.turn.session
            for each in self.active_requests
            for call in each.writer.transcript.tool_calls()
            if each.turn.session and call.status is CallStatus.DELIVERED
        }

    async def history_written(self) -> None:
        if self.history:
            await self.history.flush()
