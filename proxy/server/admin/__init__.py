"""The admin API. Each operation is declared once, and both its route and its description follow."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable
from typing import Any

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.config import Config, locator
from proxy.dialects import json
from proxy.model.failure import ProxyError
from proxy.server.access import Access, bearer
from proxy.server.admin.openapi import describe
from proxy.server.admin.operations import Operation, read_call
from proxy.store import StoreError

log = structlog.get_logger()


def admin_routes(
    config: Config, access: Access, operations: Iterable[Operation]
) -> list[web.RouteDef]:
    expected = _digest(_token(config))

    async def openapi(_: object) -> dict[str, Any]:
        """This description."""
        return describe(everything)

    def handler_for(operation: Operation) -> Handler:
        async def handle(http: web.Request) -> web.StreamResponse:
            access.guard(http, config.admin.listen)
            offered = _digest(bearer(http.headers.get("authorization", "")) or "")
            if not hmac.compare_digest(offered, expected):
                message = "Send the admin token as `Authorization: Bearer TOKEN`."
                challenge = {"www-authenticate": "Bearer"}
                raise ProxyError(401, "invalid_admin_token", message, headers=challenge)
            try:
                result = await operation.run(await read_call(operation, http))
            except StoreError as error:
                raise ProxyError(503, "store_unavailable", str(error), retryable=True) from None
            if isinstance(result, web.StreamResponse):
                return result
            body, headers = json.dumps(result), {"cache-control": "no-store"}
            return web.Response(body=body, content_type="application/json", headers=headers)

        return handle

    everything = [*operations, Operation("GET", "/admin/openapi.json", openapi)]
    return [web.route(each.method, each.pattern, handler_for(each)) for each in everything]


def _token(config: Config) -> str:
    if config.admin.token:
        return config.admin.token.get_secret_value()
    try:
        return locator.generated_token()
    except (OSError, ValueError) as error:
        message = "No admin token can be saved, so the admin API is shut. Set admin.token."
        log.warning("admin.unavailable", message=message, error=str(error))
        return secrets.token_urlsafe(32)


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not give away the token's."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()
