"""The HTTP headers that a config may set."""

import re
from typing import Annotated

from pydantic import AfterValidator

from proxy.config.errors import Invalid, Problem

CREDENTIAL_HEADERS = frozenset({"authorization", "x-api-key", "api-key"})

_TOKEN = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_FRAMING = frozenset(
    {"connection", "content-encoding", "content-length", "transfer-encoding", "upgrade"}
)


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
HeaderName = Annotated[_SpelledName, AfterValidator(str.lower)]
Headers = Annotated[
    dict[_SpelledName, Annotated[str, AfterValidator(_clean_value)]], AfterValidator(_lower_names)
]
