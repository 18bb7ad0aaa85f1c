"""What OpenAI's two formats have in common."""

from proxy.dialects.base import Json, count, members
from proxy.model.failure import ProxyError
from proxy.model.stream import Usage

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(error: ProxyError) -> Json:
    general = "server_error" if error.status >= 500 else "invalid_request_error"
    kind = _ERROR_TYPES.get(error.status, general)
    return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}


def is_error_body(body: Json) -> bool:
    return isinstance(members(body.get("error")).get("message"), str) and "type" not in body


def usage(reported: Json, input_key: str, output_key: str) -> Usage:
    """OpenAI counts cached tokens in the input too."""
    details = members(reported.get(f"{input_key}_details"))
    read = count(details.get("cached_tokens") or reported.get("prompt_cache_hit_tokens"))
    written = count(details.get("cache_write_tokens"))
    fresh = max(count(reported.get(input_key)) - read - written, 0)
    return Usage(fresh, count(reported.get(output_key)), read, written)
