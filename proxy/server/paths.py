"""The paths that the proxy answers, and errors for all the others."""

from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.core.api import ENDPOINTS, Api
from proxy.core.failure import ProxyError
from proxy.core.text import shorten
from proxy.relay.writer import error_response

# People set base URLs with and without /v1, and their SDKs add it or do not.
PREFIXES = ("/v1", "", "/v1/v1")
MODEL_PATHS = {f"{prefix}/{each.path}": each for prefix in PREFIXES for each in ENDPOINTS}
LISTING_PATHS = tuple(f"{prefix}/models" for prefix in PREFIXES)


def callers_format(request: web.Request) -> Api:
    if endpoint := MODEL_PATHS.get(request.path):
        return endpoint.api
    anthropic = "anthropic-version" in request.headers or "x-api-key" in request.headers
    return Api.MESSAGES if anthropic else Api.CHAT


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
    hint = " Use POST." if request.path in MODEL_PATHS else ""
    message = (
        f"backstay does not serve {request.method} {shorten(request.rel_url.raw_path, 200)}.{hint}"
    )
    return ProxyError(404, "not_found", message)
