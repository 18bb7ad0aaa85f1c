"""The wire formats. Pure: bytes and JSON in, bytes and neutral events out."""

from contextlib import suppress

from proxy.core.api import Api
from proxy.core.failure import ProxyError
from proxy.formats import chat, json, messages, responses
from proxy.formats.base import members

DIALECTS = {
    Api.CHAT: chat.DIALECT,
    Api.RESPONSES: responses.DIALECT,
    Api.MESSAGES: messages.DIALECT,
}


def error_body(api: Api, error: ProxyError) -> bytes:
    """A provider's own body if the client can read it, since clients act on its details."""
    dialect = DIALECTS[api]
    with suppress(ValueError):
        if error.body and dialect.is_error_body(members(json.loads(error.body))):
            return error.body
    return json.dumps(dialect.error_body(error))


def final_error(api: Api, code: str, message: str) -> ProxyError:
    """An error that agents do not retry.

    opencode retries if the text holds a number such as 429 or 503, so keep ids out of it.
    """
    return ProxyError(DIALECTS[api].final_status, code, f"{code}: {message}", final_error=True)
