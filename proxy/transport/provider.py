"""A provider, ready to be called: its addresses, its headers and its key."""

from collections.abc import Awaitable, Mapping
from contextlib import closing, suppress
from functools import cache

import structlog
from yarl import URL

from proxy.config import Config, Provider, read_key_file
from proxy.core.request import Caller, Request
from proxy.core.secrets import secrets_in
from proxy.deadlines import Deadline
from proxy.formats import DEFAULT_FORMAT, FORMATS, json
from proxy.formats.base import Json, members, string
from proxy.transport.egress import Egress
from proxy.transport.headers import RequestHeaders
from proxy.transport.pool import HttpClient, Response, Sending

_LONGEST_LISTING = 16 * 1024 * 1024

log = structlog.get_logger()


class Upstream:
    def __init__(self, name: str, provider: Provider, client: HttpClient) -> None:
        self.settings = provider
        self._client = client
        self._key = _Key(name, provider)
        self._url = cache(lambda api, path: URL(provider.url(api, path)).with_query(provider.query))
        self._headers = cache(lambda api: RequestHeaders(provider, FORMATS[api]))
        self._egress = Egress(URL(provider.base_url), provider.proxy, provider.ca_file)

    def post(self, request: Request, caller: Caller, sending: Sending) -> Awaitable[Response]:
        api = request.endpoint.api
        url = self._url(api, request.endpoint.path)
        if caller.query:
            passed_on = FORMATS[api].forwarded_query
            if passed_on and all(caller.query.get(name) == passed_on[name] for name in passed_on):
                url = url.update_query(passed_on)
        headers = self._headers(api).of(caller, self._key.get())
        return self._client.send(url, headers, request.body, self._egress, sending)

    def secrets(self, sent: Mapping[str, str]) -> list[str]:
        """Every credential of a request that went out with these headers."""
        signed = {"key": sent.get(self.settings.auth_header or "", "")}
        return secrets_in(sent, signed, self.settings.query)

    async def model_names(self, caller: Caller, seconds: float) -> list[str]:
        api = self.settings.api[0]
        url = self._url(api, "models").update_query(FORMATS[api].listing_query)
        listed = await self._listed(url, api, "data", caller, seconds)
        # Gemini lists its models with a prefix that requests do without.
        names = (string(each.get("id")).removeprefix("models/") for each in listed)
        return [name for name in names if name and name.isprintable()]

    async def loaded_models(self, caller: Caller, seconds: float) -> list[Json]:
        """Ollama's own list, which lies beside the formats' endpoints."""
        url = URL(self.settings.base_url.removesuffix("/v1")) / "api/ps" % self.settings.query
        return await self._listed(url, DEFAULT_FORMAT.name, "models", caller, seconds)

    async def _listed(
        self, url: URL, api: str, field: str, caller: Caller, seconds: float
    ) -> list[Json]:
        """Empty if the provider does not answer in time, or not with a list."""
        with suppress(OSError, ValueError), Deadline(seconds):
            headers, body = self._headers(api).of(caller, self._key.get()), bytearray()
            reply = await self._client.send(url, headers, None, self._egress, Sending())
            with closing(reply):
                while len(body) < _LONGEST_LISTING and (chunk := await reply.read()):
                    body += chunk
            listed = members(json.loads(bytes(body))).get(field)
            if reply.status == 200 and isinstance(listed, list):
                return [members(each) for each in listed]
        return []


class Upstreams:
    """All of a config's providers, over one client."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._by_name: dict[str, Upstream] = {}

    async def __aenter__(self) -> "Upstreams":
        self._client = HttpClient()
        for name, provider in self._config.providers.items():
            self._by_name[name] = Upstream(name, provider, self._client)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    def __getitem__(self, name: str) -> Upstream:
        return self._by_name[name]


class _Key:
    """The configured key. One in a file is read again when the file changes."""

    def __init__(self, name: str, provider: Provider) -> None:
        self._provider = name
        self._file = provider.api_key_file
        self._value = provider.api_key.get_secret_value() if provider.api_key else None
        self._version: tuple[int, int, int] | None = (0, 0, 0)
        self.get()

    def get(self) -> str | None:
        if self._file is None:
            return self._value
        try:
            stat = self._file.stat()
            if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._version:
                self._value, self._version = read_key_file(self._file), version
        except (OSError, ValueError) as error:
            # The file may be in the middle of being replaced, so the last key stays in use.
            if self._version is not None:
                log.warning("key_file.unreadable", provider=self._provider, error=str(error))
            self._version = None
        return self._value
