"""Each route as its chain of targets, with their health and their recent traffic."""

from dataclasses import dataclass

from msgspec import Struct

from proxy.config import Config, Route
from proxy.config.routes import Pool
from proxy.core.admin import Page, RouteHealth, RouteTraffic, TargetReport
from proxy.server.admin.operations import AdminRequest, Operation, Paging, page_of
from proxy.server.outlook import Outlook
from proxy.telemetry.traffic import TargetTraffic, Window


class ChainLink(Struct):
    target: TargetReport
    traffic: TargetTraffic


class Chain(Struct):
    """A step has one target, or a pool's members. `threshold` rescues pin a session."""

    name: str
    models: tuple[str, ...]
    threshold: int
    health: RouteHealth
    traffic: RouteTraffic
    steps: list[list[ChainLink]]


@dataclass(frozen=True, slots=True)
class RoutesApi:
    config: Config
    outlook: Outlook

    def operations(self) -> list[Operation]:
        return [Operation("GET", "/admin/routes", self.list_routes, Paging)]

    async def list_routes(self, request: AdminRequest[Paging]) -> Page[Chain]:
        """The routes, in order, and what has been sent along each in five minutes."""
        now, window = await self.outlook.look()
        routes = list(self.outlook.health.config.routes)  # There may have been a reload meanwhile.
        reports, health = {(it.route, it.name): it for it in now.targets}, now.routes
        page = page_of(routes, request.params, routes.index)
        chains = [self._chain(it, health[it.name], reports, window) for it in page.data]
        return Page(chains, page.next)

    def _chain(
        self,
        route: Route,
        health: RouteHealth,
        reports: dict[tuple[str, str], TargetReport],
        window: Window,
    ) -> Chain:
        steps = [
            [
                ChainLink(reports[route.name, each.name], window.target(route.name, each.name))
                for each in (step.pool if isinstance(step, Pool) else [step])
            ]
            for step in route.steps
        ]
        threshold = self.config.sticky.threshold
        return Chain(route.name, route.model, threshold, health, window.route(route.name), steps)
