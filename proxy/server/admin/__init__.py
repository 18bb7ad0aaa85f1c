"""The admin API. Each operation is declared once, and both its route and its description follow."""

from collections.abc import Iterable
from typing import Any

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.config import Config
from proxy.dialects import json
from proxy.model.failure import ProxyError
from proxy.server.access import Access
from proxy.server.admin.openapi import describe
from proxy.server.admin.operations import Call, Nothing, Operation, read_call
from proxy.server.admin.tokens import Operator, Tokens
from proxy.store import StoreError

log = structlog.get_logger()


def admin_routes(
    config: Config, access: Access, operations: Iterable[Operation]
) -> list[web.RouteDef]:
    tokens = Tokens(config.admin)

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
    return [web.route(each.method, each.pattern, handler_for(each)) for each in everything]


async def whoami(call: Call[Nothing]) -> Operator:
    """The name and the role of the token sent."""
    return call.operator


async def _perform(
    operation: Operation, http: web.Request, operator: Operator
) -> web.StreamResponse:
    if not operator.role.includes(operation.role):
        message = f"This needs the {operation.role} role, and this token's is {operator.role}."
        raise ProxyError(403, "role_forbidden", message)
    try:
        result = await operation.run(await read_call(operation, http, operator))
    except StoreError as error:
        raise ProxyError(503, "store_unavailable", str(error), retryable=True) from None
    if isinstance(result, web.StreamResponse):
        return result
    body, headers = json.dumps(result), {"cache-control": "no-store"}
    return web.Response(body=body, content_type="application/json", headers=headers)
