"""The admin API. Each operation is declared once, and both its route and its description follow."""

import asyncio
import dataclasses
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, TypeVar, cast

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from proxy.config.admin import Role
from proxy.config.keys import KEY_FORM
from proxy.core.admin import Page
from proxy.core.failure import ProxyError
from proxy.core.secrets import REDACTED
from proxy.formats import json
from proxy.relay.offload import HUGE
from proxy.server.admin.door import Door
from proxy.server.admin.names import SessionNames
from proxy.server.admin.openapi import describe
from proxy.server.admin.operations import (
    LONGEST_ID,
    AdminRequest,
    NoParams,
    Operation,
    explaining_outages,
    read_request,
)
from proxy.server.admin.tokens import Operator
from proxy.telemetry.events import AdminActed, Bus

T = TypeVar("T")

_SESSION = "/admin/sessions/{id}"
_SUBJECTS = (_SESSION, "/admin/clients")

log = structlog.get_logger()


def admin_routes(
    door: Door,
    names: SessionNames,
    bus: Bus,
    operations: Iterable[Operation],
) -> list[web.RouteDef]:
    async def openapi(_: object) -> dict[str, Any]:
        """This description."""
        return describe(everything)

    async def sign_out(request: AdminRequest[NoParams]) -> Operator:
        """Ends the sign-on that makes this call, on every replica."""
        await door.sign_out(request.http)
        return request.operator

    def handler_for(operation: Operation) -> Handler:
        async def handle(http: web.Request) -> web.StreamResponse:
            door.guard(http)
            with explaining_outages():
                operator, status, request = await door.identify(http), None, None
            try:
                with explaining_outages():
                    request = await _admitted(operation, http, operator, names)
                    with door.watching(http, operator) if operation.streams else nullcontext():
                        response = await _answer(await operation.run(request))
                status = response.status
                return response
            except ProxyError as error:
                status = error.status
                raise
            finally:
                if operation.method != "GET":
                    subject = _subject_of(request) if request else http.match_info.get("id")
                    await put_on_record(operation, operator, subject, request, status)

        return handle

    async def put_on_record(
        operation: Operation,
        operator: Operator,
        subject: str | None,
        request: AdminRequest[Any] | None,
        status: int | None,
    ) -> None:
        by, action = operator.name, operation.run.__name__
        subject = _without_keys(subject)[:LONGEST_ID] if subject else None
        log.info("admin.action", by=by, action=action, id=subject, status=status)
        session, client = (subject if operation.path.startswith(it) else None for it in _SUBJECTS)
        params = msgspec.to_builtins(request.params) | request.noted if request else {}
        bus.emit(AdminActed(by, action, subject, status, session, client, _without_keys(params)))
        if names.history:
            await names.history.flush()

    everything = [
        *operations,
        Operation("GET", "/admin/whoami", whoami),
        Operation("POST", "/admin/sign-out", sign_out, open_to=Role.VIEWER),
        Operation("GET", "/admin/openapi.json", openapi),
    ]
    by_pattern: dict[str, list[Operation]] = {}
    for operation in everything:
        by_pattern.setdefault(operation.pattern, []).append(operation)
    routes = []
    # The longest first, or `sessions/{id}` would take `sessions/s/stop` for an id with a slash.
    for pattern in sorted(by_pattern, key=len, reverse=True):
        here = by_pattern[pattern]
        routes += [web.route(each.method, pattern, handler_for(each)) for each in here]
        routes.append(web.route("*", pattern, _refusing_all_but([each.method for each in here])))
    return routes


async def whoami(request: AdminRequest[NoParams]) -> Operator:
    """The name and the role of the caller."""
    return request.operator


def _subject_of(request: AdminRequest[Any]) -> str:
    """What is being made has its name in the body."""
    return request.id or getattr(request.params, "name", "")


def _without_keys(value: T) -> T:
    """Someone who means to revoke a key may well paste it where a name belongs."""
    text, found = KEY_FORM.subn(REDACTED, json.dumps(value).decode())
    return cast(T, json.loads(text.encode())) if found else value


def _refusing_all_but(methods: list[str]) -> Handler:
    async def refuse(http: web.Request) -> web.StreamResponse:
        message = f"This path does not take {http.method}. Use {' or '.join(methods)}."
        raise ProxyError(405, "method_not_allowed", message, headers={"allow": ", ".join(methods)})

    return refuse


async def _admitted(
    operation: Operation, http: web.Request, operator: Operator, names: SessionNames
) -> AdminRequest[Any]:
    if not operator.role.includes(operation.role):
        message = f"This needs the {operation.role} role, and yours is {operator.role}."
        raise ProxyError(403, "role_forbidden", message)
    request = await read_request(operation, http, operator)
    if operation.path.startswith(_SESSION):
        return dataclasses.replace(request, id=await names.whole(request.id))
    return request


async def _answer(result: object) -> web.StreamResponse:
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
    return json.dumps(msgspec.structs.replace(result, data=items))
