"""The phases that only the endpoints under a route's `endpoints` have."""

from proxy.config import Route, is_glob
from proxy.core.failure import ProxyError
from proxy.formats import json
from proxy.formats.conversion.editing import with_fields
from proxy.relay.context import RequestContext
from proxy.relay.offload import offload


def refuse_everywhere(context: RequestContext) -> None:
    """Where no route has opened it, no upload is waited for."""
    raise _closed(context, "No route serves", "a route's")


def require_open(context: RequestContext) -> None:
    if _group(context) not in context.route.endpoints:
        raise _closed(context, f"Route '{context.route.name}' does not serve", "its")


async def name_model(context: RequestContext) -> None:
    """With no `model`, and no route for the default one, it asks for the first that would do."""
    config, request, group = context.services.config, context.request, _group(context)

    def serves(route: Route | None) -> bool:
        return bool(route and group in route.endpoints and context.caller.may_use(route.name))

    if json.field(request.fields, "model") or serves(config.route_for(request.model)):
        return
    names = (it for route in filter(serves, config.routes) for it in route.model if not is_glob(it))
    if name := next((it for it in names if serves(config.route_for(it))), None):
        named = await offload(len(request.body), with_fields, request, {"model": name})
        context.request, context.body, context.turn.model = named, named.body, name


def _group(context: RequestContext) -> str:
    assert context.endpoint.extra
    return context.endpoint.extra.group


def _closed(context: RequestContext, who: str, whose: str) -> ProxyError:
    message = f"{who} /{context.endpoint.path}. Add `{_group(context)}` to {whose} `endpoints`."
    return ProxyError(404, "not_found", message)
