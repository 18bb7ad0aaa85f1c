"""One provider, ready to be called."""

import math
from functools import cache

import aiohttp
from yarl import URL

from proxy.config import Config, Provider
from proxy.core.api import Api
from proxy.core.request import Caller
from proxy.core.secrets import secrets_in
from proxy.transport import credentials, egress, headers
from proxy.transport.pool import Pool


class Upstream:
    def __init__(self, name: str, provider: Provider, pool: Pool) -> None:
        self.settings = provider
        self._pool = pool
        self._key = credentials.Key(name, provider)
        self._url = cache(lambda api, path: URL(provider.url(api, path)).with_query(provider.query))
        base = URL(provider.base_url)
        self._proxy = egress.proxy_for(base, provider.proxy)
        self._tls = egress.trusting(provider.ca_file) if base.scheme == "https" else True

    async def post(
        self, api: Api, path: str, body: bytes, caller: Caller, connect: float
    ) -> aiohttp.ClientResponse:
        url = self._url(api, path)
        if api is Api.MESSAGES and caller.query.get("beta") == "true":
            url = url.update_query(beta="true")
        return await self._send("POST", url, api, body, caller, connect)

    async def get_models(self, caller: Caller, connect: float) -> aiohttp.ClientResponse:
        api = self.settings.api[0]
        url = self._url(api, "models")
        if api is Api.MESSAGES:
            url = url.update_query(limit=1000)
        return await self._send("GET", url, api, None, caller, connect)

    async def get_loaded_models(self, caller: Caller, connect: float) -> aiohttp.ClientResponse:
        """Ollama's own list, which lies beside the formats' endpoints."""
        url = URL(self.settings.base_url.removesuffix("/v1")) / "api/ps" % self.settings.query
        return await self._send("GET", url, Api.CHAT, None, caller, connect)

    def secrets(self, response: aiohttp.ClientResponse) -> list[str]:
        """Every credential that went out in the request which `response` answers."""
        sent = response.request_info.headers
        signed = {"key": sent.get(self.settings.auth_header or "", "")}
        return secrets_in(sent, signed, self.settings.query)

    async def _send(
        self, method: str, url: URL, api: Api, body: bytes | None, caller: Caller, connect: float
    ) -> aiohttp.ClientResponse:
        return await self._pool.send(
            method,
            url,
            data=body,  # In one write. In several, a refusal in mid-upload is lost to the reset.
            headers=headers.for_provider(self.settings, api, caller, self._key.get()),
            timeout=_connect_only(connect),
            proxy=self._proxy,
            ssl=self._tls,
        )


class Upstreams:
    """All of a config's providers, over one pool."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._by_name: dict[str, Upstream] = {}

    async def __aenter__(self) -> "Upstreams":
        self._pool = Pool()
        for name, provider in self._config.providers.items():
            self._by_name[name] = Upstream(name, provider, self._pool)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    def __getitem__(self, name: str) -> Upstream:
        return self._by_name[name]


@cache
def _connect_only(seconds: float) -> aiohttp.ClientTimeout:
    """Only the caller can tell content from a ping, so it bounds every later wait itself."""
    return aiohttp.ClientTimeout(total=None, connect=seconds, ceil_threshold=math.inf)
