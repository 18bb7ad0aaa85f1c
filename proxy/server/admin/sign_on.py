"""The calls with which the console signs a person on. They need no token.

Nothing is stored until it succeeds. The tab keeps a random `attempt`, from which any replica
derives the state, the nonce and PKCE's verifier.
"""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated

import structlog
from aiohttp import web
from msgspec import Meta, Struct
from yarl import URL

from proxy.core.failure import ProxyError
from proxy.formats import json
from proxy.server.admin.door import Door
from proxy.server.admin.identity import Flow, refused, said
from proxy.server.admin.operations import explaining_outages, read_params
from proxy.server.admin.people import People
from proxy.store import Store
from proxy.telemetry.events import AdminActed, Bus

_ATTEMPT_SECONDS = 15 * 60
_Address = Annotated[str, Meta(pattern=r"^https?://[!-~]{1,2000}/console\Z")]

log = structlog.get_logger()


class _Start(Struct):
    address: _Address
    """The console's, as the browser has it. The provider takes only those registered with it."""
    again: bool = False
    """Whether the provider must ask who it is, even if it knows."""


class _Finish(Struct):
    address: _Address
    attempt: Annotated[str, Meta(pattern=r"^([0-9]{1,12}\.[0-9a-f]{64})?\Z")]
    state: str = ""
    code: str = ""
    iss: str | None = None
    error: str = ""
    error_description: str = ""


class _SignOn:
    def __init__(self, people: People, store: Store, bus: Bus) -> None:
        from proxy.server.admin.oidc import Provider

        self._people, self._store, self._bus = people, store, bus
        self._provider = Provider(people.settings)

    async def start(self, http: web.Request) -> dict[str, str]:
        asked = await read_params(http, _Start)
        attempt = f"{int(self._store.now())}.{secrets.token_hex(32)}"
        flow = self._flow(attempt, asked.address)
        url = await self._provider.authorization_url(flow, again=asked.again)
        return {"url": url, "attempt": attempt}

    async def finish(self, http: web.Request) -> dict[str, str]:
        answer = await read_params(http, _Finish)
        flow = self._flow(answer.attempt, answer.address)
        if not answer.attempt or not hmac.compare_digest(
            flow.state.encode(), answer.state.encode()
        ):
            raise refused("This sign-on did not begin in this tab: its state is wrong. Try again.")
        if self._store.now() > int(answer.attempt.partition(".")[0]) + _ATTEMPT_SECONDS:
            raise refused("This sign-on took too long. Try again.")
        if answer.error:
            raise refused(f"The provider refused: {said(answer.error_description or answer.error)}")
        person = await self._provider.person(flow, answer.code, answer.iss)
        settings = self._people.settings
        role = settings.role_of(person.groups)
        token = await self._people.sign_in(person) if role else None
        status = 200 if token else 403
        log.info("admin.action", by=person.name, action="sign_on", id=None, status=status)
        noted = {"sub": person.subject, "role": role}
        self._bus.emit(AdminActed(person.name, "sign_on", None, status, None, None, noted))
        if token:
            return {"token": token}
        if person.groups:
            groups = said(", ".join(person.groups))
            why = f"none of your groups ({groups}) is in admin.oidc.roles"
        else:
            why = f"the provider lists no groups for you in the claim “{settings.groups_claim}”"
        raise refused(f"You have no role here, as {why}.")

    def _flow(self, attempt: str, address: str) -> Flow:
        uses = ("state", "nonce", "verifier")
        return Flow(address, *(self._people.derive(use, attempt, address) for use in uses))


def sign_on_routes(door: Door, store: Store, bus: Bus) -> list[web.RouteDef]:
    """They exist even with no `admin.oidc`, since a reload may add it."""
    sign_on = _SignOn(door.people, store, bus) if door.people else None

    async def offer(http: web.Request) -> web.Response:
        door.guard(http)
        return _answer({"provider": URL(door.people.settings.issuer).host if door.people else None})

    def step(
        path: str, run: Callable[[_SignOn, web.Request], Awaitable[dict[str, str]]]
    ) -> web.RouteDef:
        async def handle(http: web.Request) -> web.Response:
            door.guard(http)
            if sign_on is None:
                raise ProxyError(404, "not_found", "Sign-on is off: the config has no admin.oidc.")
            try:
                with explaining_outages():
                    return _answer(await run(sign_on, http))
            except ProxyError as error:
                log.warning("admin.sign_on_failed", code=error.code, message=error.message)
                raise

        return web.post(path, handle)

    return [
        web.get("/console/sign-on", offer),
        step("/console/sign-on/start", _SignOn.start),
        step("/console/sign-on/finish", _SignOn.finish),
    ]


def _answer(body: object) -> web.Response:
    headers = {"cache-control": "no-store"}
    return web.Response(body=json.dumps(body), content_type="application/json", headers=headers)
