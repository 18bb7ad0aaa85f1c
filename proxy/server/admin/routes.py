"""Each route as its chain of targets, with their health and their recent traffic."""

from dataclasses import dataclass

from msgspec import Struct

from proxy.config import Config, Route
from proxy.config.routes import Pool
from proxy.core.admin import Page, TargetReport
from proxy.relay.health import Health
from proxy.server.admin.operations import AdminRequest, Operation, Paging, page_of
from proxy.telemetry.traffic import RouteTraffic, TargetTraffic, Traffic, Window


class ChainLink(Struct):
    target: TargetReport
    traffic: TargetTraffic


class Chain(Struct):
    """A step has one target, or a pool's members. `threshold` rescues pin a session."""

    name: str
    models: tuple[str, ...]
    threshold: int
    traffic: RouteTraffic
    steps: list[list[ChainLink]]


@dataclass(frozen=True, slots=True)
class RoutesApi:
    config: Config
    health: Health
    traffic: Traffic

    def operations(self) -> list[Operation]:
        return [Operation("GET", "/admin/routes", self.list_routes, Paging)]

    async def list_routes(self, request: AdminRequest[Paging]) -> Page[Chain]:
        """The routes, in order, and what this process has sent along each in five minutes."""
        routes, window = list(self.config.routes), self.traffic.window()
        reports = {(each.route, each.name): each for each in self.health.reports()}
        page = page_of(routes, request.params, routes.index)
        return Page([self._chain(route, reports, window) for route in page.data], page.next)

    def _chain(
        self, route: Route, reports: dict[tuple[str, str], TargetReport], window: Window
    ) -> Chain:
        steps = [
            [
                ChainLink(reports[route.name, each.name], window.target(route.name, each.name))
                for each in (step.pool if isinstance(step, Pool) else [step])
            ]
            for step in route.steps
        ]
        threshold = self.config.sticky.threshold
        return Chain(route.name, route.model, threshold, window.route(route.name), steps)
