"""`GET /v1/models` and `/v1/models/{id}`, in the shape that the caller's SDK reads."""

import asyncio
from collections.abc import Container

from aiohttp import web

from proxy.clients.access import Access
from proxy.config import Config, Route, is_glob
from proxy.core.clock import Clock
from proxy.core.request import Caller
from proxy.formats import FORMATS, json
from proxy.formats.base import Json
from proxy.formats.listing import Model
from proxy.server.paths import callers_format
from proxy.server.phases import no_route
from proxy.transport.provider import Upstreams

_FRESH_FOR = 300.0
_FAILED_FOR = 15.0


class Catalogue:
    def __init__(
        self,
        config: Config,
        access: Access,
        upstreams: Upstreams,
        clock: Clock,
        disabled: Container[str],
    ) -> None:
        self._disabled = disabled
        self._config = config
        self._access = access
        self._upstreams = upstreams
        self._clock = clock
        self._cache: dict[str, tuple[float, list[str]]] = {}
        self._locks = {name: asyncio.Lock() for name in config.providers}

    async def list_models(self, http: web.Request) -> web.Response:
        caller = self._access.identify(http)
        routes = [route for route in self._config.routes if caller.may_use(route.name)]
        found = await asyncio.gather(*(self._names(route, caller) for route in routes))
        named = {name: route for route, names in zip(routes, found, strict=True) for name in names}
        models = [_model(name, route) for name, route in named.items()]
        return _response(FORMATS[callers_format(http)].model_listing(models))

    async def describe_model(self, http: web.Request) -> web.Response:
        """Any name that a route takes, whether or not its provider lists it."""
        caller, name = self._access.identify(http), http.match_info["model"]
        route = self._config.route_for(name) if name.isprintable() else None
        if not (route and caller.may_use(route.name)):
            raise no_route(name)
        return _response(FORMATS[callers_format(http)].model_entry(_model(name, route)))

    async def _names(self, route: Route, caller: Caller) -> list[str]:
        names = [pattern for pattern in route.model if not is_glob(pattern)]
        enabled = [it.provider for it in route.targets if it.provider not in self._disabled]
        if enabled and len(names) < len(route.model):
            names += await self._listed_by(enabled[0], caller)
        return [name for name in names if self._config.route_for(name) is route]

    async def _listed_by(self, provider: str, caller: Caller) -> list[str]:
        settings = self._config.providers[provider]
        if settings.forward_auth or settings.forward_headers:
            return await self._fetch(provider, caller)  # One caller's models are not another's.
        async with self._locks[provider]:
            until, names = self._cache.get(provider, (0.0, []))
            if self._clock() >= until:
                names = await self._fetch(provider, caller)
                until = self._clock() + (_FRESH_FOR if names else _FAILED_FOR)
                self._cache[provider] = until, names
            return names

    async def _fetch(self, provider: str, caller: Caller) -> list[str]:
        return await self._upstreams[provider].model_names(caller, self._config.timeouts.connect)


def _model(name: str, route: Route) -> Model:
    primary = route.targets[0]
    return Model(name, primary.context_window, primary.max_output_tokens)


def _response(body: Json) -> web.Response:
    return web.Response(body=json.dumps(body), content_type="application/json")
