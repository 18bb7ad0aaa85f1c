"""The paths that are served, and the bodies of those that return no answer."""

import base64
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from proxy.simulator.formats import INPUT_TOKENS, Chat, Format, Messages, Responses
from proxy.simulator.wire import Json

_VECTOR = (0.5, -0.5, 0.5, -0.5)


@dataclass(frozen=True, slots=True)
class Endpoint:
    suffix: str
    format: type[Format]
    body: Callable[[Format], Json] | None = None
    """What it returns in place of the answer. Such an endpoint never streams."""


def find(path: str) -> Endpoint | None:
    """Any prefix will do, as Azure and gateways put their own in front."""
    return next((endpoint for endpoint in _ENDPOINTS if path.endswith(endpoint.suffix)), None)


def listing(models: Iterable[str], owner: str, *, anthropic: bool) -> Json:
    if not anthropic:
        entry = {"object": "model", "created": 0, "owned_by": owner}
        return {"object": "list", "data": [{"id": model, **entry} for model in models]}
    entry = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
    entries = [{"id": model, "display_name": model, **entry} for model in models]
    return {
        "data": entries,
        "has_more": False,
        "first_id": entries[0]["id"] if entries else None,
        "last_id": entries[-1]["id"] if entries else None,
    }


def _embeddings(reply: Format) -> Json:
    given = reply.request.get("input")
    # A list of numbers is one input, already in tokens.
    several = isinstance(given, list) and not any(isinstance(item, int) for item in given)
    vector: object = _VECTOR
    if reply.request.get("encoding_format") == "base64":
        vector = base64.b64encode(struct.pack(f"<{len(_VECTOR)}f", *_VECTOR)).decode()
    return {
        "object": "list",
        "model": reply.model,
        "data": [
            {"object": "embedding", "index": index, "embedding": vector}
            for index in range(len(reply.request["input"]) if several else 1)
        ],
        "usage": {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS},
    }


def _token_count(reply: Format) -> Json:
    return {"input_tokens": INPUT_TOKENS}


def _input_tokens(reply: Format) -> Json:
    return {"object": "response.input_tokens", "input_tokens": INPUT_TOKENS}


def _compaction(reply: Format) -> Json:
    response = reply.whole()
    item = {"id": f"cmp_{reply.tag}", "type": "compaction", "encrypted_content": reply.tag}
    shared = {field: response[field] for field in ("id", "created_at", "usage")}
    return shared | {"object": "response.compaction", "output": [item]}


_ENDPOINTS = (
    Endpoint("/chat/completions", Chat),
    Endpoint("/responses", Responses),
    Endpoint("/messages", Messages),
    Endpoint("/embeddings", Chat, _embeddings),
    Endpoint("/messages/count_tokens", Messages, _token_count),
    Endpoint("/responses/compact", Responses, _compaction),
    Endpoint("/responses/input_tokens", Responses, _input_tokens),
)
