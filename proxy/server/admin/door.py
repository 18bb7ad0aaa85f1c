"""Who gets in to the admin API and the console: a token, or a person who signed on."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web
from yarl import URL

from proxy.clients.access import Access
from proxy.config import Config
from proxy.core.failure import ProxyError, bad_request
from proxy.server.admin.people import TOKEN_PREFIX, People
from proxy.server.admin.tokens import Operator, Tokens, needs, offered
from proxy.store import Store, StoreError

_RECHECK_SECONDS = 1.0


class Door:
    def __init__(self, config: Config, access: Access, tokens: Tokens, store: Store) -> None:
        self._access, self._tokens, self._listen = access, tokens, config.admin.listen
        oidc = config.admin.oidc
        self.people = People(oidc, store) if oidc else None
        self._public = URL(config.public_url).origin() if oidc and config.public_url else None

    def guard(self, http: web.Request) -> None:
        """People sign on through a TLS proxy, so `public_url` is no foreign name here."""
        if not self._is_at_public_url(http):
            self._access.guard(http, self._listen)

    async def identify(self, http: web.Request) -> Operator:
        if operator := self._tokens.find(http):
            return operator
        if self.people and offered(http).startswith(TOKEN_PREFIX):
            return await self.people.identify(offered(http))
        raise needs("the admin token")

    async def sign_out(self, http: web.Request) -> None:
        if self.people is None or self._tokens.find(http):
            raise bad_request("A token cannot sign out. To end it, remove it from the config.")
        await self.people.sign_out(offered(http))

    @contextmanager
    def watching(self, http: web.Request, operator: Operator) -> Iterator[None]:
        """Hangs up on a stream once its caller would no longer be let in."""

        async def watch() -> None:
            with suppress(ProxyError, StoreError):
                while await self.identify(http) == operator:  # noqa: ASYNC110
                    await asyncio.sleep(_RECHECK_SECONDS)
            if http.transport:
                http.transport.abort()

        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()

    def _is_at_public_url(self, http: web.Request) -> bool:
        if self._public is None:
            return False
        if origin := http.headers.get("origin"):
            return origin.lower() == str(self._public)
        return http.headers.get("host", "").lower() == self._public.host_port_subcomponent
