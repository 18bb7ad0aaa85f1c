"""What OpenAI's two formats have in common."""

from proxy.core.failure import ProxyError
from proxy.formats.base import Json, members

BETA_HEADER = "openai-beta"
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(error: ProxyError) -> Json:
    general = "server_error" if error.status >= 500 else "invalid_request_error"
    kind = _ERROR_TYPES.get(error.status, general)
    return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}


def is_error_body(body: Json) -> bool:
    return isinstance(members(body.get("error")).get("message"), str) and "type" not in body
