"""Letting the pages of `allowed_origins` call the proxy and read its headers."""

from aiohttp import web
from aiohttp.typedefs import Handler


def allow_origins(app: web.Application, origins: tuple[str, ...]) -> None:
    def allowed(request: web.Request) -> bool:
        return request.headers.get("origin", "").lower() in origins

    @web.middleware
    async def preflight(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method != "OPTIONS" or not allowed(request):
            return await handler(request)
        asked = request.headers.get("access-control-request-headers", "")
        headers = {
            "access-control-allow-methods": "GET, POST, DELETE",
            "access-control-allow-headers": asked if asked.isprintable() else "",
            "access-control-allow-private-network": "true",
            "access-control-max-age": "600",
        }
        return web.Response(status=204, headers=headers)

    async def expose(request: web.Request, response: web.StreamResponse) -> None:
        if allowed(request):
            names = ", ".join(name for name in response.headers if name.islower())
            response.headers["access-control-expose-headers"] = names
            response.headers["access-control-allow-origin"] = request.headers["origin"]
        response.headers.add("vary", "Origin")

    if origins:
        app.middlewares.insert(0, preflight)
        app.on_response_prepare.append(expose)
