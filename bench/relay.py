"""The baseline: the least that a proxy on aiohttp and uvloop can do.

It copies bytes as they arrive, over pooled connections, with no routing, parsing or logging. Its
allocator and collector are set as backstay's are.

    python -m bench.relay PORT UPSTREAM_URL
"""

import sys
from collections.abc import AsyncIterator, Mapping

import aiohttp
import uvloop
from aiohttp import web

from proxy.server import runtime

_CLIENT = web.AppKey("client", aiohttp.ClientSession)
_PER_HOP = frozenset({"host", "connection", "keep-alive", "transfer-encoding"})


def create_app(upstream: str) -> web.Application:
    async def pool(app: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            upstream,
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
        ) as app[_CLIENT]:
            yield

    app = web.Application(client_max_size=64 * 1024**2)
    app.cleanup_ctx.append(pool)
    app.router.add_post("/{path:.*}", _relay)
    return app


async def _relay(request: web.Request) -> web.StreamResponse:
    body, headers = await request.read(), _end_to_end(request.headers)
    async with request.app[_CLIENT].post(request.rel_url, data=body, headers=headers) as reply:
        response = web.StreamResponse(status=reply.status, headers=_end_to_end(reply.headers))
        await response.prepare(request)
        while chunk := await reply.content.readany():
            await response.write(chunk)
        return response


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _PER_HOP}


if __name__ == "__main__":
    runtime.tune()
    web.run_app(
        create_app(sys.argv[2]),
        host="127.0.0.1",
        port=int(sys.argv[1]),
        access_log=None,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )
