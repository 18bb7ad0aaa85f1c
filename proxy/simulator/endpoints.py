"""The paths that are served, and the bodies of those that return no answer."""

import base64
import re
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from proxy.simulator.formats import (
    BedrockClaude,
    Chat,
    Completions,
    Converse,
    Format,
    Gemini,
    Messages,
    Responses,
    Speech,
    Transcript,
    VertexClaude,
)
from proxy.simulator.steps import Seen
from proxy.simulator.wire import Json

_VECTOR = (0.5, -0.5, 0.5, -0.5)
_IMAGE = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()


@dataclass(frozen=True, slots=True)
class Endpoint:
    suffix: str
    """A pattern for the end of the path, still percent-encoded."""
    format: type[Format]
    body: Callable[[Format], Json] | None = None
    """What it returns in place of the answer. Such an endpoint never streams."""
    streams: bool | None = None
    """None leaves it to the request."""


def find(seen: Seen) -> Endpoint | None:
    """Also notes in `seen` the model that it asks for, and whether as a stream."""
    fields = seen.json if isinstance(seen.json, dict) else {}
    for pattern, endpoint in _PATTERNS:
        if match := pattern.search(seen.raw_path):
            model = unquote(match["model"]) if pattern.groups else fields.get("model")
            seen.model = model if isinstance(model, str) else None
            asked = endpoint.body is None and fields.get("stream") not in (None, False, "false")
            seen.stream = asked if endpoint.streams is None else endpoint.streams
            return endpoint
    return None


def likely_format(seen: Seen) -> type[Format]:
    """For a request whose path is no endpoint."""
    if "x-goog-api-key" in seen.headers or "/v1beta/models" in seen.path:
        return Gemini
    return Messages if "anthropic-version" in seen.headers else Chat


def listing(models: Iterable[str], owner: str, format_: type[Format]) -> Json:
    if format_ is Gemini:
        methods = {"supportedGenerationMethods": ["generateContent", "countTokens"]}
        return {"models": [{"name": f"models/{it}", "displayName": it, **methods} for it in models]}
    if format_ is Chat:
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
        "usage": {"prompt_tokens": reply.input_tokens, "total_tokens": reply.input_tokens},
    }


def _token_count(reply: Format) -> Json:
    return {"input_tokens": reply.input_tokens}


def _input_tokens(reply: Format) -> Json:
    return {"object": "response.input_tokens", "input_tokens": reply.input_tokens}


def _compaction(reply: Format) -> Json:
    response = reply.whole()
    item = {"id": f"cmp_{reply.tag}", "type": "compaction", "encrypted_content": reply.tag}
    shared = {field: response[field] for field in ("id", "created_at", "usage")}
    return shared | {"object": "response.compaction", "output": [item]}


def _moderation(reply: Format) -> Json:
    given = reply.request.get("input")
    several = isinstance(given, list) and all(isinstance(item, str) for item in given)
    result = {"flagged": False, "categories": {"hate": False}, "category_scores": {"hate": 0.0}}
    results = [result] * (len(reply.request["input"]) if several else 1)
    return {"id": f"modr-{reply.tag}", "model": reply.model, "results": results}


def _image(reply: Format) -> Json:
    usage = {
        "input_tokens": reply.input_tokens,
        "input_tokens_details": {"text_tokens": reply.input_tokens, "image_tokens": 0},
        "output_tokens": reply.length,
        "total_tokens": reply.input_tokens + reply.length,
    }
    return {"created": 0, "data": [{"b64_json": _IMAGE}], "usage": usage}


def _ranking(reply: Format) -> Json:
    documents = reply.request.get("documents")
    places = range(len(documents) if isinstance(documents, list) else 0)
    return {
        "id": f"rerank-{reply.tag}",
        "model": reply.model,
        "results": [{"index": at, "relevance_score": 1 / (at + 1)} for at in places],
        "usage": {"total_tokens": reply.input_tokens},
    }


_AWS = "/model/(?P<model>[^/]+)/"
_GOOGLE = "/models/(?P<model>[^/]+):"
_ENDPOINTS = (
    Endpoint("/chat/completions", Chat),
    Endpoint("/responses", Responses),
    Endpoint("/messages", Messages),
    Endpoint("/embeddings", Chat, _embeddings),
    Endpoint("/messages/count_tokens", Messages, _token_count),
    Endpoint("/responses/compact", Responses, _compaction),
    Endpoint("/responses/input_tokens", Responses, _input_tokens),
    Endpoint(_GOOGLE + "generateContent", Gemini, streams=False),
    Endpoint(_GOOGLE + "streamGenerateContent", Gemini, streams=True),
    Endpoint(_GOOGLE + "countTokens", Gemini, lambda it: {"totalTokens": it.input_tokens}),
    Endpoint("/models/count-tokens:rawPredict", VertexClaude, _token_count),
    Endpoint(_GOOGLE + "(?:raw|streamRaw)Predict", VertexClaude),
    Endpoint(_AWS + "converse", Converse, streams=False),
    Endpoint(_AWS + "converse-stream", Converse, streams=True),
    Endpoint(_AWS + "invoke", BedrockClaude, streams=False),
    Endpoint(_AWS + "invoke-with-response-stream", BedrockClaude, streams=True),
    Endpoint(_AWS + "count-tokens", BedrockClaude, lambda it: {"inputTokens": it.input_tokens}),
    Endpoint("/completions", Completions),
    Endpoint("/moderations", Chat, _moderation),
    Endpoint("/images/(?:generations|edits|variations)", Chat, _image),
    Endpoint("/audio/speech", Speech, streams=True),
    Endpoint("/audio/transcriptions", Transcript),
    Endpoint("/audio/translations", Transcript, streams=False),
    Endpoint("/rerank", Chat, _ranking),
)
# Any prefix will do, as the clouds and gateways put their own in front.
_PATTERNS = [(re.compile(f"{endpoint.suffix}$"), endpoint) for endpoint in _ENDPOINTS]
