"""Strict mode: refusing the requests that a real vendor refuses."""

from collections.abc import Callable

from proxy.simulator.endpoints import Endpoint
from proxy.simulator.formats import (
    BedrockClaude,
    Chat,
    Converse,
    Format,
    Gemini,
    Messages,
    Responses,
    VertexClaude,
)
from proxy.simulator.steps import Seen
from proxy.simulator.strict import chat, converse, envelopes, gemini, messages, responses
from proxy.simulator.strict.rules import VENDORS, InvalidRequest, StrictContext
from proxy.simulator.wire import Json

__all__ = ["VENDORS", "refusal"]

_Checks = dict[type[Format], Callable[[StrictContext, Json], None]]
_ANSWERS: _Checks = {
    Chat: chat.check,
    Responses: responses.check,
    Messages: messages.check,
    Gemini: gemini.check,
    Converse: converse.check,
    BedrockClaude: envelopes.check_bedrock,
    VertexClaude: envelopes.check_vertex,
}
_COUNTS: _Checks = {
    Gemini: gemini.check_count,
    BedrockClaude: envelopes.check_bedrock_count,
    VertexClaude: envelopes.check_vertex_count,
}


def refusal(vendor: str, slug: str, endpoint: Endpoint, seen: Seen) -> str | None:
    """Why `vendor` would answer 400. It knows the signatures and ids that hold `slug`."""
    rules = VENDORS[vendor]
    check = (_COUNTS if endpoint.body else _ANSWERS).get(endpoint.format)
    if check is None:
        return None
    if endpoint.format not in rules.formats:
        return f"{vendor} does not serve this endpoint."
    version = seen.headers.get("anthropic-version", "")
    betas = seen.headers.get("anthropic-beta", "").replace(",", " ").split()
    try:
        check(StrictContext(rules, slug, seen.model or "", version, betas), seen.json)
    except InvalidRequest as refused:
        return str(refused)
    except (AttributeError, IndexError, KeyError, RecursionError, TypeError, ValueError) as error:
        return f"The body has the wrong shape: {error!r}"
    return None
