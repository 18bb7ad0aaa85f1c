"""Who is calling the admin API."""

import secrets

import structlog
from aiohttp import web
from msgspec import Struct

from proxy.clients.access import bearer
from proxy.config import locator
from proxy.config.admin import SOLE_TOKEN, Admin, Role
from proxy.config.keys import digest_of
from proxy.core.failure import ProxyError

log = structlog.get_logger()


class Operator(Struct, frozen=True):
    """The name and role of a token, or of a person who signed on."""

    name: str
    role: Role


class Tokens:
    def __init__(self, admin: Admin) -> None:
        self._operators = {
            digest_of(each.token.get_secret_value()): Operator(name, each.role)
            for name, each in admin.all_tokens.items()
        } or {digest_of(_generated()): Operator(SOLE_TOKEN, Role.ADMIN)}
        self._scrapers = set(self._operators)
        if admin.metrics_token:
            self._scrapers.add(digest_of(admin.metrics_token.get_secret_value()))

    def find(self, http: web.Request) -> Operator | None:
        return self._operators.get(digest_of(offered(http)))

    def admit_scraper(self, http: web.Request) -> None:
        if digest_of(offered(http)) not in self._scrapers:
            raise needs("admin.metrics_token, or an admin token,")


def offered(http: web.Request) -> str:
    return bearer(http.headers.get("authorization", "")) or ""


def needs(token: str) -> ProxyError:
    message = f"Send {token} as `Authorization: Bearer TOKEN`."
    return ProxyError(401, "invalid_admin_token", message, headers={"www-authenticate": "Bearer"})


def _generated() -> str:
    try:
        return locator.generated_token()
    except (OSError, ValueError) as error:
        message = "No admin token can be saved, so the admin API is shut. Set admin.token."
        log.warning("admin.unavailable", message=message, error=str(error))
        return secrets.token_urlsafe(32)
