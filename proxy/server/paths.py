"""The paths that the proxy answers, and errors for all the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import parse_qsl

from aiohttp import web

from proxy.core.failure import ProxyError
from proxy.core.request import Endpoint
from proxy.core.text import shorten
from proxy.formats import DEFAULT_FORMAT, FORMATS, endpoints
from proxy.formats.format import Format
from proxy.relay.writer import error_response
from proxy.server.runs import without_base

# People set base URLs with and without /v1, and their SDKs add it or do not.
PREFIXES = ("/v1", "", "/v1/v1", "/openai", "/openai/v1")
_DEPLOYMENT = "/openai/deployments/{model}"
_ANY_NAME = "{model:.+}"


@dataclass(frozen=True, slots=True)
class ModelPath:
    path: str
    """As aiohttp's router takes it. A `model` in it is the request's, whatever the body says."""
    endpoint: Endpoint
    streams: bool = False
    """Whether the path itself asks for a stream."""

    @property
    def query(self) -> list[tuple[str, str]]:
        """What the caller must add to it."""
        return parse_qsl(self.endpoint.stream_path.partition("?")[2]) if self.streams else []


def model_paths() -> Iterator[ModelPath]:
    for endpoint in endpoints():
        wire = FORMATS[endpoint.api]
        if not wire.is_served:
            continue
        if not endpoint.names_model:
            for prefix in (*PREFIXES, _DEPLOYMENT):
                yield ModelPath(f"{prefix}/{endpoint.path}", endpoint)
            continue
        for prefix in ("/v1", "", *_own_prefixes(wire)):
            for form in filter(None, (endpoint.path, endpoint.stream_path)):
                path = form.partition("?")[0].format(model=_ANY_NAME)
                yield ModelPath(f"{prefix}/{path}", endpoint, form == endpoint.stream_path)


def listing_paths() -> list[str]:
    own = (prefix for wire in FORMATS.values() for prefix in _own_prefixes(wire))
    return [f"{prefix}/models" for prefix in dict.fromkeys((*PREFIXES, *own))]


def entry_paths() -> list[str]:
    return [f"{path}/{_ANY_NAME}" for path in listing_paths()]


def _own_prefixes(wire: Format) -> tuple[str, ...]:
    is_own = wire.is_served and wire.version != DEFAULT_FORMAT.version
    return (wire.version, f"/v1{wire.version}", wire.version * 2) if is_own else ()


def _endpoint_at(path: str) -> Endpoint | None:
    return next((it.endpoint for it in model_paths() if it.path == path), None)


def callers_format(request: web.Request) -> str:
    """By its path, or else by a header or a parameter that only one format has."""
    path = without_base(request.rel_url.raw_path)
    if endpoint := _endpoint_at(path):
        return endpoint.api
    for each in FORMATS.values():
        if any(path.startswith(f"{prefix}/") for prefix in _own_prefixes(each)):
            return each.name
    for each in FORMATS.values():
        if each.auth_parameter and each.auth_parameter in request.query:
            return each.name
        own = {each.auth_header, *each.version_headers} - {DEFAULT_FORMAT.auth_header}
        if each.is_served and any(name in request.headers for name in own):
            return each.name
    return DEFAULT_FORMAT.name


def in_callers_format(request: web.Request, error: ProxyError) -> web.Response:
    return error_response(callers_format(request), error)


def serve_all_others(app: web.Application) -> None:
    """With an error. A middleware could do this too, but every request would pay for it."""

    async def refuse(request: web.Request) -> web.Response:
        return in_callers_format(request, _not_served(request))

    app.router.add_route("*", r"/{rest:[\s\S]*}", refuse)


def _not_served(request: web.Request) -> ProxyError:
    if request.headers.get("upgrade", "").lower() == "websocket":
        return ProxyError(426, "websocket_unsupported", "backstay has no WebSocket API; use HTTP.")
    hint = " Use POST." if _endpoint_at(without_base(request.rel_url.raw_path)) else ""
    message = (
        f"backstay does not serve {request.method} {shorten(request.rel_url.raw_path, 200)}.{hint}"
    )
    return ProxyError(404, "not_found", message)
