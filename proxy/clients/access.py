"""Who may spend the operator's keys."""

from contextlib import suppress
from functools import lru_cache

from aiohttp import web
from yarl import URL

from proxy.config import Address, Config
from proxy.config.address import is_loopback
from proxy.config.keys import digest_of
from proxy.core.failure import ProxyError
from proxy.core.request import Caller
from proxy.store.clients import Clients

_CREDENTIALS = ("x-backstay-key", "authorization", "x-api-key", "api-key", "x-goog-api-key")


class Access:
    def __init__(self, config: Config, clients: Clients) -> None:
        self._config, self._clients = config, clients

    def identify(self, http: web.Request) -> Caller:
        """Raises a 401 or 403 for a caller who may not call."""
        if not (required := self._clients.keys_required):
            self.guard(http)
        headers, clients, client, digest, own = http.headers, self._clients, None, b"", {}
        offered = {name: headers[name] for name in _CREDENTIALS if name in headers}
        if (query := http.query) and (key := query.get("key", "")).isprintable() and key:
            offered.setdefault("x-goog-api-key", key)
        for name, value in offered.items():
            sent = digest_of(bearer(value) or value) if required or clients.entries else b""
            if required and (owner := clients.owner(sent)):
                client, digest = client or owner, digest or sent
            elif name != "x-backstay-key" and not clients.stored_key(sent):
                own[name] = value
        if not required:
            return Caller(headers, query, own)
        if client is None:
            problem = "The client key is not valid." if offered else "A client key is needed."
            how = "Send it as `Authorization: Bearer KEY`, `x-api-key` or `x-backstay-key`."
            challenge = {"www-authenticate": "Bearer"}
            raise ProxyError(401, "invalid_api_key", f"{problem} {how}", headers=challenge)
        stored = None if client in clients.config.clients else clients.stored_key(digest)
        if stored:
            clients.note_use(stored)
        routes = clients[client].routes
        return Caller(headers, query, own, client, routes, key=digest if stored else None)

    def guard(self, http: web.Request, listen: Address | None = None) -> None:
        """With no client keys, any web page that the operator visits could call the proxy."""
        if self._clients.keys_required:
            return
        host = http.headers.get("host", "localhost").lower()
        if not _is_local(host) and (listen or self._config.listen).is_loopback:
            raise ProxyError(
                403,
                "foreign_host",
                "The Host header does not name this machine. To reach backstay by another name, "
                "add `clients` to its config.",
            )
        if (origin := http.headers.get("origin")) is None:
            return
        if origin.lower() not in (
            f"http://{host}",
            f"https://{host}",
            *self._config.allowed_origins,
        ):
            message = "This Origin may not call backstay. Add it to `allowed_origins`."
            raise ProxyError(403, "foreign_origin", message)


def bearer(authorization: str) -> str | None:
    return authorization[7:].strip() if authorization[:7].lower() == "bearer " else None


@lru_cache(maxsize=64)
def _is_local(host: str) -> bool:
    with suppress(ValueError):
        return is_loopback((URL(f"//{host}").host or "").removesuffix("."))
    return False
