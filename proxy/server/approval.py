"""The middleware that puts a gate between the relay and the client."""

from dataclasses import replace

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from proxy.approvals.gate import Gate
from proxy.approvals.judge import Judge
from proxy.server.lifecycle import EXCHANGE


def approval_middleware(judge: Judge, limit: int) -> Middleware:
    @web.middleware
    async def approval(request: web.Request, handler: Handler) -> web.StreamResponse:
        exchange = request.get(EXCHANGE)
        if exchange is None or not exchange.request.endpoint.generates:
            return await handler(request)
        gate = Gate(judge, exchange, limit)
        request[EXCHANGE] = replace(exchange, outlet=gate)
        try:
            return await handler(request)
        finally:
            gate.close()

    return approval
