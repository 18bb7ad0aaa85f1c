"""The middleware that puts a gate between the relay and the client."""

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace

from proxy.approvals.gate import Gate
from proxy.approvals.owed import OwedResults
from proxy.approvals.reviewer import CallReviewer
from proxy.server.lifecycle import EXCHANGE


def gated(handler: Handler, judge: CallReviewer, limit: int) -> Handler:
    async def approval(request: web.Request) -> web.StreamResponse:
        exchange = request[EXCHANGE]
        owed = OwedResults(judge.store, exchange.request, exchange.caller.client)
        if owed.continues:
            exchange = request[EXCHANGE] = replace(exchange, request=await owed.supplied())
        if not exchange.request.endpoint.generates:
            return await handler(request)
        gate = Gate(judge, exchange, limit, owed, request.headers.get("Host", ""))
        request[EXCHANGE] = replace(exchange, outlet=gate)
        try:
            return await handler(request)
        finally:
            gate.close()

    return approval
