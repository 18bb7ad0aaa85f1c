"""A provider, ready to be called: its addresses, its headers and its key."""

import asyncio
import re
from collections.abc import Awaitable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from urllib.parse import quote

import structlog
from yarl import URL

from proxy.clouds.bedrock import Bedrock
from proxy.clouds.envelope import Envelope
from proxy.clouds.vertex import Vertex
from proxy.config import Config, Provider, read_key_file
from proxy.core.failure import ProviderError
from proxy.core.request import Caller, Request
from proxy.core.secrets import secrets_in
from proxy.deadlines import Deadline
from proxy.formats import DEFAULT_FORMAT, FORMATS, json
from proxy.formats.base import Json, members, string
from proxy.transport import unwrap
from proxy.transport.auth import SignIns
from proxy.transport.auth.cache import Credential, CredentialCache, SignInError
from proxy.transport.connection import Sending
from proxy.transport.egress import Egress, Trust, trusting
from proxy.transport.headers import RequestHeaders
from proxy.transport.pool import HttpClient
from proxy.transport.response import Response

_ENVELOPES: dict[str | None, type[Bedrock | Vertex]] = {"aws": Bedrock, "google": Vertex}
_STALE_AT_AWS = {
    "ExpiredTokenException",
    "UnrecognizedClientException",
    "InvalidSignatureException",
}
"""It refuses these with a 403."""
_SIGNATURE = re.compile(r"(?:Credential|Signature)=(\w+)")
_HUGE = 1024 * 1024
_LONGEST_LISTING = 16 * 1024 * 1024

log = structlog.get_logger()


@dataclass(slots=True)
class Sent:
    """What a request last went out with, and how often it has been sent again."""

    credential: Credential | None = None
    headers: Mapping[str, str] | None = None
    """Before they were wrapped."""
    renewed: bool = False
    rewrapped: int = 0


class Upstream:
    def __init__(
        self,
        name: str,
        provider: Provider,
        client: HttpClient,
        trust: Trust,
        sign_in: CredentialCache | None,
    ) -> None:
        self.settings = provider
        self._client = client
        self._key = _Key(name, provider)
        self._sign_in = sign_in
        envelope = _ENVELOPES.get(provider.cloud)
        self._envelope: Envelope | None = envelope(provider) if envelope else None
        self._url = cache(lambda api, path: URL(provider.url(api, path)).with_query(provider.query))
        self._headers = cache(lambda api: RequestHeaders(provider, FORMATS[api]))
        self._egress = Egress(URL(provider.base_url), provider.proxy, provider.ca_file, trust)

    def post(
        self, request: Request, caller: Caller, sending: Sending, sent: Sent
    ) -> Awaitable[Response]:
        """Raises SignInError, or OSError."""
        if self._sign_in or self._envelope or request.endpoint.names_model:
            return self._post_wrapped(request, caller, sending, sent)
        headers = self._headers(request.endpoint.api).of(caller, self._key.get())
        url = self._plain_url(request, caller)
        return self._client.send(url, headers, request.data, self._egress, sending)

    def may_do_better(self, error: ProviderError, sent: Sent) -> bool:
        """Whether a refused request should be sent again: with a new credential, or envelope."""
        is_stale = error.status == 401 or not _STALE_AT_AWS.isdisjoint(error.codes)
        if is_stale and self._sign_in and sent.credential and not sent.renewed:
            sent.renewed = True
            return self._sign_in.refused(sent.credential)
        sent.rewrapped += 1
        if self._envelope and sent.rewrapped <= Envelope.LESSONS:
            return self._envelope.learn(error, sent.headers or {})
        return False

    def secrets(self, sent: Mapping[str, str]) -> list[str]:
        """Every credential of a request that went out with these headers."""
        signed = {"key": sent.get(self.settings.auth_header or "", "")}
        parts: list[str] = _SIGNATURE.findall(sent.get("authorization", ""))
        return secrets_in(sent, signed, self.settings.query) + parts

    async def model_names(self, caller: Caller, seconds: float) -> list[str]:
        if self._envelope:  # A cloud lists its models at another service.
            return [*self.settings.models]
        wire = FORMATS[self.settings.api[0]]
        url = self._url(wire.name, "models").update_query(wire.listing_query)
        listed = await self._listed(url, wire.name, wire.listing_field, caller, seconds)
        # Gemini lists its models with a prefix that requests do without.
        names = (string(it.get("id") or it.get("name")).removeprefix("models/") for it in listed)
        return [*self.settings.models, *(name for name in names if name and name.isprintable())]

    async def loaded_models(self, caller: Caller, seconds: float) -> list[Json]:
        """Ollama's own list, which lies beside the formats' endpoints."""
        url = URL(self.settings.base_url.removesuffix("/v1")) / "api/ps" % self.settings.query
        return await self._listed(url, DEFAULT_FORMAT.name, "models", caller, seconds)

    def _plain_url(self, request: Request, caller: Caller) -> URL:
        url = self._url(api := request.endpoint.api, request.endpoint.path)
        if caller.query:
            passed_on = FORMATS[api].forwarded_query
            if passed_on and all(caller.query.get(name) == passed_on[name] for name in passed_on):
                return url.update_query(passed_on)
        return url

    async def _post_wrapped(
        self, request: Request, caller: Caller, sending: Sending, sent: Sent
    ) -> Response:
        headers, sent.credential = await self._signed_in(request.endpoint.api, caller)
        sent.headers = {**headers}
        wrap = partial(self._wrapped, request, caller, headers, sent.credential)
        url, body = await asyncio.to_thread(wrap) if request.size >= _HUGE else wrap()
        response = await self._client.send(url, headers, body, self._egress, sending)
        if response.status >= 300:
            return response
        if response.headers.get("content-type", "").startswith(unwrap.EVENT_STREAM):
            response.read = unwrap.from_event_stream(response.read)
        elif self._envelope and (keys := self._envelope.renamed_in_reply(request)):
            response.read = unwrap.with_key_renamed(response.read, *keys)
        return response

    async def _signed_in(
        self, api: str, caller: Caller
    ) -> tuple[dict[str, str], Credential | None]:
        if self._sign_in is None:
            return self._headers(api).of(caller, self._key.get()), None
        credential = await self._sign_in.get()
        return {**credential.headers, **self._headers(api).of(caller, credential.key)}, credential

    def _wrapped(
        self,
        request: Request,
        caller: Caller,
        headers: dict[str, str],
        credential: Credential | None,
    ) -> tuple[URL, bytes]:
        """Edits the headers. The signature comes last, since it covers the URL and the body."""
        request = replace(request, data=request.body)  # Joined once, however often it is read.
        endpoint, body, provider = request.endpoint, request.body, self.settings
        if self._envelope:
            path, body = self._envelope.wrap(request, headers)
            url = self._encoded(re.sub(r"/v1(beta1)?$", "", provider.base_url) + "/", path)
        elif endpoint.names_model:
            path = endpoint.address(quote(request.model, safe=":@"), request.stream)
            url = self._encoded(provider.url(endpoint.api, ""), path)
        else:
            url = self._plain_url(request, caller)
        if credential and credential.sign:
            headers.update(credential.sign("POST", str(url), body))
        return url, body

    def _encoded(self, root: str, path: str) -> URL:
        url = URL(f"{URL(root)}{path}", encoded=True)
        return url.extend_query(self.settings.query) if self.settings.query else url

    async def _listed(
        self, url: URL, api: str, field: str, caller: Caller, seconds: float
    ) -> list[Json]:
        """Empty if the provider does not answer in time, or not with a list."""
        with suppress(OSError, ValueError, SignInError), Deadline(seconds):
            (headers, _), body = await self._signed_in(api, caller), bytearray()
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

    def __init__(self, config: Config, sign_ins: SignIns) -> None:
        self._config, self._sign_ins = config, sign_ins
        self._by_name: dict[str, Upstream] = {}

    async def __aenter__(self) -> "Upstreams":
        self._client = HttpClient()
        trust = cache(trusting)  # Each reading of the authorities holds up every stream.
        for name, provider in self._config.providers.items():
            self._by_name[name] = Upstream(
                name, provider, self._client, trust, self._sign_ins.of(provider)
            )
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
