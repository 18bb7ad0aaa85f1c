"""The code flow with an OpenID Connect provider. It needs the `oidc` extra.

The provider's description and keys are fetched for each sign-on. So the proxy starts while the
provider is down, and a rotated key counts at once.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import errors, jwt
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from msgspec import Struct
from yarl import URL

from proxy.config.admin import DISCOVERY, Oidc, is_private_line
from proxy.core.failure import ProxyError
from proxy.server.admin.identity import Claims, Flow, is_complete, person_in, refused, said
from proxy.server.admin.people import Person
from proxy.transport.fetch import FetchError, fetch

T = TypeVar("T")

_USUAL_SCOPES = ("profile", "email", "groups")
_ALGORITHMS = [
    *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    *("EdDSA", "Ed25519"),
]
_CLOCK_SKEW_SECONDS = 120
_CALLS_AT_ONCE = 16
_WRONG = {
    "iss": "comes from another issuer",
    "aud": "is for another audience than admin.oidc.client_id",
    "azp": "is for another audience than admin.oidc.client_id",
    "nonce": "belongs to another sign-on: its nonce is wrong",
    "exp": "has expired; check the clocks",
    "iat": "is dated in the future; check the clocks",
}


class _Description(Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    scopes_supported: tuple[str, ...] = ("profile", "email")
    token_endpoint_auth_methods_supported: tuple[str, ...] = ()


class _Tokens(Struct):
    id_token: str
    access_token: str


class _Refusal(Struct):
    error: str


class Provider:
    def __init__(self, settings: Oidc) -> None:
        self._settings = settings
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def authorization_url(self, flow: Flow, *, again: bool) -> str:
        description, scopes = await self._describe(), self._settings.scopes
        if scopes is None:
            scopes = tuple(it for it in _USUAL_SCOPES if it in description.scopes_supported)
        url = URL(description.authorization_endpoint).update_query(
            response_type="code",
            client_id=self._settings.client_id,
            redirect_uri=flow.address,
            scope=" ".join(dict.fromkeys(("openid", *scopes))),
            state=flow.state,
            nonce=flow.nonce,
            code_challenge=create_s256_code_challenge(flow.verifier),
            code_challenge_method="S256",
        )
        return str(url.update_query(prompt="login") if again else url)

    async def person(self, flow: Flow, code: str, issuer: str | None) -> Person:
        """`code` and `issuer` are what the browser came back with."""
        description = await self._describe()
        if issuer not in (None, description.issuer):
            raise refused("The answer comes from another issuer.")
        tokens = await self._redeem(description, flow, code)
        claims = await self._verified(description, flow, tokens)
        if description.userinfo_endpoint and not is_complete(claims, self._settings):
            bearer = {"authorization": f"Bearer {tokens.access_token}"}
            more = await self._ask(
                "userinfo", description.userinfo_endpoint, dict[str, Any], bearer
            )
            if more.get("sub") != claims["sub"]:
                raise refused("The provider's userinfo is about another person.")
            claims = more | {name: it for name, it in claims.items() if it or name not in more}
        return person_in(claims, self._settings)

    async def _describe(self) -> _Description:
        issuer = self._settings.issuer
        found = await self._ask("description", issuer + DISCOVERY, _Description)
        if found.issuer.rstrip("/") != issuer:
            raise refused(f"The provider's issuer is {said(found.issuer)}, not admin.oidc.issuer.")
        urls = found.authorization_endpoint, found.token_endpoint, found.jwks_uri
        if not all(map(is_private_line, (*urls, found.userinfo_endpoint or issuer))):
            raise refused("The provider names an address that does not start with https://.")
        return found

    async def _redeem(self, description: _Description, flow: Flow, code: str) -> _Tokens:
        # In a body, no provider can mistake how the secret is encoded.
        in_body = "client_secret_post" in description.token_endpoint_auth_methods_supported
        client = ClientAuth(
            self._settings.client_id,
            self._settings.client_secret.get_secret_value(),
            "client_secret_post" if in_body else "client_secret_basic",
        )
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": flow.address,
            "code_verifier": flow.verifier,
        }
        kind = {"content-type": "application/x-www-form-urlencoded"}
        url, headers, body = client.prepare(
            "POST", description.token_endpoint, kind, urlencode(form)
        )
        return await self._ask("tokens", url, _Tokens, headers, body)

    async def _verified(self, description: _Description, flow: Flow, tokens: _Tokens) -> Claims:
        published: Any = await self._ask("keys", description.jwks_uri, dict[str, Any])
        registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            token = jwt.decode(tokens.id_token, KeySet.import_key_set(published), registry=registry)
        except (errors.JoseError, ValueError, KeyError, TypeError):
            raise refused(
                "The ID token has no signature by a key that the provider lists."
            ) from None
        expected = {
            "client_id": self._settings.client_id,
            "nonce": flow.nonce,
            "access_token": tokens.access_token,
        }
        issuer: Any = {"iss": {"essential": True, "value": description.issuer}}
        try:
            CodeIDToken(token.claims, token.header, issuer, expected).validate(
                leeway=_CLOCK_SKEW_SECONDS
            )
        except errors.JoseError as error:
            claim = getattr(error, "claim", "")
            why = _WRONG.get(claim, f"has a claim that is missing or wrong: {claim}")
            raise refused(f"The ID token {why}.") from None
        return token.claims

    async def _ask(
        self,
        what: str,
        url: str,
        kind: type[T],
        headers: Mapping[str, str] | None = None,
        body: str | None = None,
    ) -> T:
        if self._calls.locked():  # Anyone may begin a sign-on.
            raise _unavailable("Too many sign-ons are under way. Try again.")
        try:
            async with self._calls:
                status, reply = await fetch(url, headers or {}, body, self._settings.ca_file)
        except FetchError as error:
            raise _unavailable(f"The sign-on provider cannot be reached: {error}.") from None
        try:
            if status == 200:
                return msgspec.json.decode(reply, type=kind)
            error_code = said(msgspec.json.decode(reply, type=_Refusal).error)
        except (ValueError, RecursionError):
            message = f"The sign-on provider's answer (HTTP {status}) does not hold its {what}."
            raise _unavailable(message) from None
        advice = "Check client_id and client_secret." if "client" in error_code else "Try again."
        raise refused(f"The provider refused to give its {what} ({error_code}). {advice}")


def _unavailable(message: str) -> ProxyError:
    return ProxyError(503, "sign_on_unavailable", message, retryable=True)
