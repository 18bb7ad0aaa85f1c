"""Which headers cross the proxy. Only those named here or in the config do, so cookies never do."""

import math
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from multidict import CIMultiDictProxy

from proxy.config import Provider
from proxy.config.headers import is_forwarded
from proxy.core.request import Caller
from proxy.core.text import label
from proxy.formats.format import Format

# These say whose account a forwarded credential is for.
_ACCOUNT = ("openai-organization", "openai-project", "chatgpt-account-id")
_GOOGLES_KEY = "x-goog-api-key"
"""It holds a `?key=` too, and no other vendor has a use for it."""
_IDS = ("request-id", "x-request-id", "apim-request-id", "x-amzn-requestid")
_RETURNED = {*_IDS, "retry-after", "retry-after-ms"}


class RequestHeaders:
    """Those for one provider in one format. What no caller can alter is worked out once."""

    def __init__(self, provider: Provider, wire: Format) -> None:
        self._provider = provider
        self._passed_on = ("user-agent", *wire.version_headers)
        self._defaults = {"content-type": "application/json", "user-agent": "backstay"}
        self._defaults |= wire.version_headers
        self._key_header = provider.auth_header or wire.auth_header
        self._scheme = "Bearer " if self._key_header == "authorization" else ""
        self._beta = wire.beta_header
        self._is_googles = wire.auth_header == _GOOGLES_KEY

    def of(self, caller: Caller, key: str | None) -> dict[str, str]:
        provider, asked, headers = self._provider, caller.headers, {**self._defaults}
        for name in self._passed_on:
            if name in asked:
                headers[name] = asked[name]
        if provider.forward_headers:
            headers |= _forwarded(provider, asked)
        if provider.forward_auth:
            headers |= caller.credentials
            if not self._is_googles:
                headers.pop(_GOOGLES_KEY, None)
            headers |= {name: asked[name] for name in _ACCOUNT if name in asked}
        elif key:
            headers[self._key_header] = self._scheme + key
        headers |= provider.headers
        if caller.form_type:
            headers["content-type"] = caller.form_type

        if (beta := self._beta) in asked:
            listed = ",".join([headers.get(beta, ""), *asked.getall(beta)]).split(",")
            headers[beta] = ",".join(dict.fromkeys(filter(None, map(str.strip, listed))))
        return headers


def _forwarded(provider: Provider, asked: CIMultiDictProxy[str]) -> dict[str, str]:
    return {
        name: ", ".join(asked.getall(name))
        for name in map(str.lower, asked)
        if name != provider.auth_header and is_forwarded(name, provider.forward_headers)
    }


def for_client(received: Mapping[str, str]) -> dict[str, str]:
    """The provider's request id and rate limits."""
    return {
        name: value
        for name, value in received.items()
        if (name in _RETURNED or "ratelimit" in name) and value.isprintable()
    }


def id_in(received: Mapping[str, str]) -> str | None:
    """The provider's id for the request."""
    for name in _IDS:
        if value := received.get(name):
            return label(value)
    return None


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """In seconds, from milliseconds, seconds or a date."""
    if (millis := _number(headers.get("retry-after-ms", ""))) is not None:
        return millis / 1000
    value = headers.get("retry-after", "")
    if (seconds := _number(value)) is not None:
        return seconds
    try:
        return max(parsedate_to_datetime(value).timestamp() - now, 0.0)
    except (ValueError, OverflowError):
        return None


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None
