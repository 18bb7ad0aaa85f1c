"""Reading errors in the many shapes that providers give them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from proxy.core.failure import ProviderError
from proxy.core.text import shorten
from proxy.formats import json
from proxy.formats.base import Json, members, string

_LONGEST_MESSAGE = 64 * 1024
_STATUS = re.compile(r"[45]\d\d")
_DELAY = re.compile(r"(\d{1,12}(?:\.\d+)?)s?")


def from_http(status: int, body: bytes) -> ProviderError:
    error = _from_text(body.decode(errors="replace"))
    return replace(error, message=error.message or f"HTTP {status}", status=status, body=body)


def from_payload(payload: object) -> ProviderError:
    """An error inside a 200."""
    return replace(_read(payload), event=json.dumps(payload)[:_LONGEST_MESSAGE])


def inside(payload: object) -> ProviderError | None:
    """The error that a 200 carries, if it does."""
    body = payload if type(payload) is dict else members(_unwrapped(payload))
    if body.get("error") or body.get("object") == "error" or body.get("type") == "error":
        return from_payload(body)
    return None


def _from_text(text: str, *, relayed: bool = False) -> ProviderError:
    try:
        return _read(json.loads(text.encode(errors="replace")), relayed=relayed)
    except ValueError:
        return ProviderError(_text(" ".join(text.split())))


def _read(payload: object, *, relayed: bool = False) -> ProviderError:
    """Read an error that is nested under `error`, flat, a bare string, or inside an array."""
    payload = _unwrapped(payload)
    error = members(payload).get("error") or payload
    if not isinstance(error, dict):
        return ProviderError(_text(error))

    message = _text(error.get("message") or error.get("Message") or error.get("detail") or error)
    codes = [string(members(payload).get("error_type")), *_codes(error)]
    # OpenRouter says only "Provider returned error", and quotes the vendor here.
    metadata = members(error.get("metadata") or members(payload).get("metadata"))
    if not relayed and (raw := metadata.get("raw")):
        vendors = _from_text(_text(raw), relayed=True)
        message = _text(f"{message}: {vendors.message}")
        codes += vendors.codes
    named = (str(error.get(key)) for key in ("code", "status", "status_code"))
    return ProviderError(
        message=message,
        status=next((int(code) for code in named if _STATUS.fullmatch(code)), None),
        codes=tuple(code for code in codes if code.isprintable() and code not in ("", "error")),
        retry_after=next(
            (float(it[1]) for it in map(_DELAY.fullmatch, _delays(error)) if it), None
        ),
    )


def _unwrapped(payload: object) -> object:
    return payload[0] if isinstance(payload, list) and payload else payload


def _text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value).decode() if value else ""
    return shorten(text.encode(errors="replace").decode(), _LONGEST_MESSAGE)


def _details(error: Json) -> list[Json]:
    details = error.get("details")
    return [members(each) for each in (details if isinstance(details, list) else [details])]


def _delays(error: Json) -> Iterator[str]:
    yield from (string(each.get("retryDelay")) for each in _details(error))  # Gemini
    yield str(error.get("resets_in_seconds"))  # ChatGPT plans
    yield str(members(error.get("metadata")).get("retry_after_seconds"))  # OpenRouter
    yield str(members(error.get("headers")).get("retry-after"))  # OpenAI, in a stream


def _codes(error: Json) -> Iterator[str]:
    for detail in _details(error):
        yield string(detail.get("error_code") or detail.get("reason"))
        if isinstance(violations := detail.get("violations"), list):
            yield from (string(members(each).get("quotaId")) for each in violations)
    yield string(members(error.get("metadata")).get("error_type"))
    yield from (string(error.get(key)) for key in ("error_type", "code"))
    yield string(members(error.get("innererror")).get("code"))
    yield from (string(error.get(key)) for key in ("type", "status"))
