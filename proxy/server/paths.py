"""The paths that the proxy answers, and errors for all the others."""

from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.core.failure import ProxyError
from proxy.core.request import Endpoint
from proxy.core.text import shorten
from proxy.formats import DEFAULT_FORMAT, FORMATS, endpoints
from proxy.relay.writer import error_response

# People set base URLs with and without /v1, and their SDKs add it or do not.
PREFIXES = ("/v1", "", "/v1/v1")
LISTING_PATHS = tuple(f"{prefix}/models" for prefix in PREFIXES)


def model_paths() -> dict[str, Endpoint]:
    return {f"{prefix}/{each.path}": each for prefix in PREFIXES for each in endpoints()}


def callers_format(request: web.Request) -> str:
    """By its path, or else by a header that only one format has."""
    if endpoint := model_paths().get(request.path):
        return endpoint.api
    for each in FORMATS.values():
        own = {each.auth_header, *each.version_headers} - {DEFAULT_FORMAT.auth_header}
        if any(name in request.headers for name in own):
            return each.name
    return DEFAULT_FORMAT.name


@web.middleware
async def errors_in_callers_format(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        if request.match_info.http_exception:
            raise _not_served(request)
        return await handler(request)
    except ProxyError as error:
        return error_response(callers_format(request), error)


def _not_served(request: web.Request) -> ProxyError:
    if request.headers.get("upgrade", "").lower() == "websocket":
        return ProxyError(426, "websocket_unsupported", "backstay has no WebSocket API; use HTTP.")
    hint = " Use POST." if request.path in model_paths() else ""
    message = (
        f"backstay does not serve {request.method} {shorten(request.rel_url.raw_path, 200)}.{hint}"
    )
    return ProxyError(404, "not_found", message)
