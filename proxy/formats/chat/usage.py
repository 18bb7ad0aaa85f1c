"""What a chat answer used, which a stream reports only on request."""

from proxy.core.request import Request
from proxy.core.usage import Usage
from proxy.formats import json, usage
from proxy.formats.base import Json, members
from proxy.formats.conversion.editing import with_fields

STREAM_OPTIONS = "stream_options"


def usage_in(payload: Json) -> Usage | None:
    """For a chunk, an unstreamed answer or a list of embeddings."""
    reported = payload.get("usage")
    if not reported and "x_groq" in payload:
        reported = members(payload["x_groq"]).get("usage")
    if not reported and (choices := payload.get("choices")) and type(choices) is list:
        reported = type(last := choices[-1]) is dict and last.get("usage")  # Kimi
    return usage.read(members(reported), payload, {}) if reported else None


def chat_usage(used: Usage) -> Json:
    return usage.write(used, "prompt_tokens", "completion_tokens")


def wants_usage(request: Request) -> bool:
    return bool(members(json.field(request.fields, STREAM_OPTIONS)).get("include_usage"))


def ask_for_usage(request: Request) -> Request:
    if wants_usage(request):
        return request
    options = members(json.field(request.fields, STREAM_OPTIONS)) | {"include_usage": True}
    return with_fields(request, {STREAM_OPTIONS: options}, json.object_in_pieces)


def is_usage_report(payload: Json) -> bool:
    return bool(payload.get("usage")) and not payload.get("choices")
