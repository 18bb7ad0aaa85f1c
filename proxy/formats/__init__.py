"""The wire formats, and their registry. Pure: bytes and JSON in, bytes and neutral events out."""

from contextlib import suppress

from proxy.core.failure import ProxyError
from proxy.core.request import Endpoint
from proxy.formats import chat, converse, gemini, json, messages, responses
from proxy.formats.base import members
from proxy.formats.format import Format

FORMATS: dict[str, Format] = {
    each.name: each
    for each in (chat.FORMAT, responses.FORMAT, messages.FORMAT, gemini.FORMAT, converse.FORMAT)
}
"""By name. Read it when a config is loaded or later, and never on import, so that it can grow."""
DEFAULT_FORMAT = chat.FORMAT
"""Of a provider or a caller that gives no sign of another."""


def endpoints() -> list[Endpoint]:
    return [it for each in FORMATS.values() for it in (each.endpoint, *each.other_endpoints)]


def error_body(api: str, error: ProxyError) -> bytes:
    """A provider's own body if the client can read it, since clients act on its details."""
    wire = FORMATS[api]
    with suppress(ValueError):
        if error.body and wire.is_error_body(members(json.loads(error.body))):
            return error.body
    return json.dumps(wire.error_body(error))


def final_error(api: str, code: str, message: str) -> ProxyError:
    """An error that agents do not retry.

    opencode retries if the text holds a number such as 429 or 503, so keep ids out of it.
    """
    return ProxyError(FORMATS[api].final_status, code, f"{code}: {message}", final_error=True)
