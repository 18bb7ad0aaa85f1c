"""The admin API. Each operation is declared once, and both its route and its description follow."""

import asyncio
from collections.abc import Iterable
from typing import Any

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.clients.access import Access
from proxy.config import Config
from proxy.core.admin import Page
from proxy.core.failure import ProxyError
from proxy.formats import json
from proxy.relay.offload import HUGE
from proxy.server.admin.openapi import describe
from proxy.server.admin.operations import AdminRequest, NoParams, Operation, read_request
from proxy.server.admin.tokens import Operator, Tokens
from proxy.store import StoreError

log = structlog.get_logger()


def admin_routes(
    config: Config, access: Access, tokens: Tokens, operations: Iterable[Operation]
) -> list[web.RouteDef]:
    async def openapi(_: object) -> dict[str, Any]:
        """This description."""
        return describe(everything)

    def handler_for(operation: Operation) -> Handler:
        async def handle(http: web.Request) -> web.StreamResponse:
            access.guard(http, config.admin.listen)
            operator, status = tokens.identify(http), None
            try:
                response = await _perform(operation, http, operator)
                status = response.status
                return response
            except ProxyError as error:
                status = error.status
                raise
            finally:
                if operation.method != "GET":
                    action, subject = operation.run.__name__, http.match_info.get("id")
                    log.info(
                        "admin.action", by=operator.name, action=action, id=subject, status=status
                    )

        return handle

    everything = [
        *operations,
        Operation("GET", "/admin/whoami", whoami),
        Operation("GET", "/admin/openapi.json", openapi),
    ]
    routes = []
    # The longest first, or `sessions/{id}` would take `sessions/s/stop` for an id with a slash.
    for pattern in sorted(dict.fromkeys(it.pattern for it in everything), key=len, reverse=True):
        here = [each for each in everything if each.pattern == pattern]
        routes += [web.route(each.method, pattern, handler_for(each)) for each in here]
        routes.append(web.route("*", pattern, _refusing_all_but([each.method for each in here])))
    return routes


async def whoami(request: AdminRequest[NoParams]) -> Operator:
    """The name and the role of the token sent."""
    return request.operator


def _refusing_all_but(methods: list[str]) -> Handler:
    async def refuse(http: web.Request) -> web.StreamResponse:
        message = f"This path does not take {http.method}. Use {' or '.join(methods)}."
        raise ProxyError(405, "method_not_allowed", message, headers={"allow": ", ".join(methods)})

    return refuse


async def _perform(
    operation: Operation, http: web.Request, operator: Operator
) -> web.StreamResponse:
    if not operator.role.includes(operation.role):
        message = f"This needs the {operation.role} role, and this token's is {operator.role}."
        raise ProxyError(403, "role_forbidden", message)
    try:
        result = await operation.run(await read_request(operation, http, operator))
    except StoreError as error:
        raise ProxyError(503, "store_unavailable", str(error), retryable=True) from None
    if isinstance(result, web.StreamResponse):
        return result
    body, headers = await _encoded(result), {"cache-control": "no-store"}
    response = web.Response(body=body, content_type="application/json", headers=headers)
    if len(body) >= HUGE:
        response.force_close()  # An idle connection keeps its last response.
    return response


async def _encoded(result: object) -> bytes:
    if not isinstance(result, Page):
        return json.dumps(result)
    items = []
    for item in result.data:  # A thousand sessions with their turns take many megabytes.
        items.append(json.raw(item))
        await asyncio.sleep(0)
    return json.dumps(Page(items, result.next))
