"""Taking a provider out for maintenance, and putting it back."""

from dataclasses import dataclass

from proxy.config import Config
from proxy.config.providers import ProviderLimits
from proxy.core.admin import Page
from proxy.core.failure import ProxyError
from proxy.core.fleet import ProviderView
from proxy.core.text import shorten
from proxy.routing.plan import is_stranded
from proxy.server.admin.operations import AdminRequest, NoParams, Operation, Paging, page_of
from proxy.server.outlook import Outlook
from proxy.store.fleet import Providers


@dataclass(frozen=True, slots=True)
class ProvidersApi:
    config: Config
    providers: Providers
    outlook: Outlook

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/admin/providers", self.list_providers, Paging),
            Operation("POST", "/admin/providers/{name}/disable", self.disable_provider),
            Operation("POST", "/admin/providers/{name}/enable", self.enable_provider),
        ]

    async def list_providers(self, request: AdminRequest[Paging]) -> Page[ProviderView]:
        """The config's providers, and then any that left it while disabled."""
        names = self._names()
        page = page_of(names, request.params, names.index)
        return Page(await self._views(*page.data), page.next)

    async def disable_provider(self, request: AdminRequest[NoParams]) -> ProviderView:
        """No replica sends it a new request until it is enabled. Those in flight finish."""
        await self.providers.disable(self._known(request.id), request.operator.name)
        return (await self._views(request.id))[0]

    async def enable_provider(self, request: AdminRequest[NoParams]) -> ProviderView:
        """Send it requests again."""
        await self.providers.enable(self._known(request.id))
        return (await self._views(request.id))[0]

    def _names(self) -> list[str]:
        return [*dict.fromkeys([*self.config.providers, *sorted(self.providers.disabled)])]

    def _known(self, name: str) -> str:
        if name not in self._names():
            message = f"There is no provider '{shorten(name, 200)}' in the config."
            raise ProxyError(404, "provider_not_found", message)
        return name

    async def _views(self, *names: str) -> list[ProviderView]:
        now, _ = await self.outlook.look()
        return [self._view(name, now.busy.get(name, 0)) for name in names]

    def _view(self, name: str, in_flight: int) -> ProviderView:
        disabled, settings = self.providers.disabled, self.config.providers.get(name)
        limits = settings.limits if settings else ProviderLimits()
        routes = [it for it in self.config.routes if any(t.provider == name for t in it.targets)]
        return ProviderView(
            name,
            disabled.get(name),
            in_flight,
            [route.name for route in routes],
            [route.name for route in routes if is_stranded(route, {name, *disabled})],
            [route.name for route in routes if is_stranded(route, disabled)],
            limits.requests_per_minute,
            limits.tokens_per_minute,
        )
