"""The HTTP headers that a config may set."""

import re
from typing import Annotated

from pydantic import AfterValidator

from proxy.config.errors import Invalid, Problem
from proxy.config.globs import compile_globs, is_glob

CREDENTIAL_HEADERS = frozenset({"authorization", "x-api-key", "api-key", "x-goog-api-key"})

_TOKEN = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_FRAMING = frozenset(
    {"connection", "content-encoding", "content-length", "transfer-encoding", "upgrade"}
)

NEVER_FORWARDED = "is never passed on, as it holds a credential; see forward_auth"
_PRIVATE = CREDENTIAL_HEADERS | {
    "cookie",
    "proxy-authorization",
    "x-backstay-key",
}
_OF_ONE_HOP = _FRAMING | {
    *("accept-encoding", "content-type", "content-md5", "expect", "host", "keep-alive"),
    *("proxy-connection", "te", "trailer"),
}
# These may hold a credential, choose an account or steer the proxy, so no glob stands for them.
_ONLY_BY_NAME = re.compile(
    r"auth|key|token|secret|password|credential|cookie|signature|jwt|oidc|assertion"
    r"|^(x-backstay-|openai-(organization|project)$|chatgpt-account-id$)"
)


def is_forwarded(name: str, listed: tuple[str, ...]) -> bool:
    """Whether a caller's header, named in lower case, is one of a provider's `forward_headers`."""
    if name in _PRIVATE or name in _OF_ONE_HOP or not compile_globs(listed).fullmatch(name):
        return False
    return name in listed or not _ONLY_BY_NAME.search(name)


def _check_forwarded(text: str) -> str:
    name = text.strip().lower()
    if name in _PRIVATE:
        raise ValueError(f"{name} {NEVER_FORWARDED}")
    if name in _OF_ONE_HOP:
        raise ValueError("the proxy sets this header itself; remove it")
    if not _TOKEN.fullmatch(re.sub(r"[?\[\]]", "x", name) if is_glob(name) else name):
        raise ValueError('not a header name; write a list such as [x-tenant, "x-trace-*"]')
    return name


def _check_name(name: str) -> str:
    if not _TOKEN.fullmatch(name.lower()):
        raise ValueError(
            "not a header name; use letters, digits and dashes, as in `x-team: search`"
        )
    if name.lower() in _FRAMING:
        raise ValueError("the proxy sets this header itself; remove it")
    return name


def _clean_value(text: str) -> str:
    value = text.strip()
    if not (value.isascii() and value.replace("\t", " ").isprintable()):
        raise ValueError("holds a line break or a character outside ASCII; write it in plain ASCII")
    return value


def _lower_names(headers: dict[str, str]) -> dict[str, str]:
    lowered: dict[str, str] = {}
    for name, value in headers.items():
        if name.lower() in lowered:
            raise Invalid(Problem((name,), "repeats a header, in another case; keep one of them"))
        lowered[name.lower()] = value
    return lowered


_SpelledName = Annotated[str, AfterValidator(_check_name)]
ForwardedHeader = Annotated[str, AfterValidator(_check_forwarded)]
HeaderName = Annotated[_SpelledName, AfterValidator(str.lower)]
Headers = Annotated[
    dict[_SpelledName, Annotated[str, AfterValidator(_clean_value)]], AfterValidator(_lower_names)
]
