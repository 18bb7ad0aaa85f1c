"""A planned request as bytes."""

import json

from bench.soak import connection, settings
from bench.soak.plan import Request

_PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
_SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
_NAMES = ("bash", "lookup")
_TOOLS: dict[str, object] = {
    "chat": [
        {"type": "function", "function": {"name": it, "parameters": _SCHEMA}} for it in _NAMES
    ],
    "responses": [{"type": "function", "name": it, "parameters": _SCHEMA} for it in _NAMES],
    "messages": [{"name": it, "input_schema": _SCHEMA} for it in _NAMES],
    "gemini": [{"functionDeclarations": [{"name": it, "parameters": _SCHEMA} for it in _NAMES]}],
}


def written(request: Request, key: str) -> bytes:
    model = f"unknown-{request.number}" if request.mistake == "model" else request.route
    text = f"soak#{request.number} {'.' * request.padding}"
    if request.mistake == "hook":
        text += settings.UNWELCOME
    path, body = (_in_gemini if request.api == "gemini" else _in_others)(request, model, text)
    if request.fates:
        body["tools"] = _TOOLS[request.api]

    headers = {"authorization": f"Bearer {key}"}
    if request.session:
        headers["x-backstay-session"] = request.session
    if request.parent:
        headers["x-parent-session-id"] = request.parent
    data = json.dumps(body).encode()[: -1 if request.mistake == "json" else None]
    return connection.message("POST", path, headers, data)


def _in_gemini(request: Request, model: str, text: str) -> tuple[str, dict[str, object]]:
    action = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
    return f"/v1beta/models/{model}:{action}", {
        "contents": [{"role": "user", "parts": [{"text": text}]}],
        "generationConfig": {"thinkingConfig": {"includeThoughts": True}},
    }


def _in_others(request: Request, model: str, text: str) -> tuple[str, dict[str, object]]:
    body: dict[str, object] = {
        "model": model,
        "input" if request.api == "responses" else "messages": [{"role": "user", "content": text}],
        "stream": request.stream,
    }
    if request.api == "messages":
        body["max_tokens"] = 4096
    elif request.api == "responses":
        body["store"] = bool(request.number % 2)
    elif request.stream:
        body["stream_options"] = {"include_usage": True}
    return _PATHS[request.api], body
