"""Reading errors in the many shapes that providers give them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from proxy.dialects import json
from proxy.dialects.base import Json, members, string
from proxy.model.failure import ProviderError
from proxy.model.text import shorten

_LONGEST_MESSAGE = 64 * 1024
_STATUS = re.compile(r"[45]\d\d")
_DELAY = re.compile(r"(\d+(?:\.\d+)?)s")


def from_http(status: int, body: bytes) -> ProviderError:
    try:
        error = from_payload(json.loads(body))
    except ValueError:
        error = ProviderError(" ".join(body.decode(errors="replace").split()))
    return replace(error, message=error.message or f"HTTP {status}", status=status, body=body)


def from_payload(payload: object) -> ProviderError:
    """Read an error that is nested under `error`, flat, a bare string, or inside an array."""
    payload = _unwrapped(payload)
    error = members(payload).get("error") or payload
    if not isinstance(error, dict):
        return ProviderError(_text(error))

    named = (str(error.get(key)) for key in ("code", "status", "status_code"))
    delays = (_DELAY.fullmatch(string(each.get("retryDelay"))) for each in _details(error))
    return ProviderError(
        message=_text(error.get("message") or error.get("detail") or error),
        status=next((int(code) for code in named if _STATUS.fullmatch(code)), None),
        codes=tuple(
            code for code in _codes(error) if code.isprintable() and code not in ("", "error")
        ),
        retry_after=next((float(delay[1]) for delay in delays if delay), None),
    )


def inside(payload: object) -> ProviderError | None:
    """The error that a 200 carries, if it does."""
    body = payload if type(payload) is dict else members(_unwrapped(payload))
    if body.get("error") or body.get("object") == "error" or body.get("type") == "error":
        return from_payload(body)
    return None


def _unwrapped(payload: object) -> object:
    return payload[0] if isinstance(payload, list) and payload else payload


def _text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value).decode() if value else ""
    return shorten(text.encode(errors="replace").decode(), _LONGEST_MESSAGE)


def _details(error: Json) -> list[Json]:
    details = error.get("details")
    return [members(each) for each in (details if isinstance(details, list) else [details])]


def _codes(error: Json) -> Iterator[str]:
    for detail in _details(error):
        yield string(detail.get("error_code") or detail.get("reason"))
        if isinstance(violations := detail.get("violations"), list):
            yield from (string(members(each).get("quotaId")) for each in violations)
    yield string(members(error.get("metadata")).get("error_type"))
    yield from (string(error.get(key)) for key in ("error_type", "code"))
    yield string(members(error.get("innererror")).get("code"))
    yield from (string(error.get(key)) for key in ("type", "status"))
