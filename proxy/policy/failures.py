"""Which kind of failure a provider's error is.

A status alone misleads: spent credit comes as 429 or 400, a bad key as 400, a rate limit as 413.
So codes are believed first, then wording, then the status.
"""

import math
import re

from proxy.model.failure import Failure, ProviderError
from proxy.model.failure import FailureKind as Kind

_TELLING_CODES = {
    Kind.ACCOUNT: """
        insufficient_quota credit_balance_exhausted billing_not_active billing_hard_limit_reached
        organization_spend_limit_exceeded project_spend_limit_exceeded api_key_spend_limit_exceeded
        organization_usage_limit_exceeded enforced_spend_limit_reached contract_spend_limit_reached
        organization_on_hold billing_error payment_required invalid_api_key api_key_invalid
    """,
    Kind.CONTEXT: "context_length_exceeded exceed_context_size_error",
    Kind.FILTERED: """
        content_filter responsibleaipolicyviolation content_policy_violation refusal invalid_prompt
        image_content_policy_violation misalignment_policy_violation bio_policy
    """,
    Kind.RATE_LIMITED: "rate_limit_exceeded slow_down ramp_limit_exceeded",
    Kind.SERVER: "tool_use_failed capacity_exceeded 3505",
}
_KIND_BY_CODE = {code: kind for kind, codes in _TELLING_CODES.items() for code in codes.split()}

_KIND_BY_WORDING = {
    Kind.CONTEXT: re.compile(
        r"maximum context length|maximum model length|prompt (is )?too long"
        r"|exceeds? the (available )?context (window|length|size)"
        r"|input token count .{0,40}exceeds the maximum|reduce the length of the messages"
    ),
    Kind.ACCOUNT: re.compile(
        r"credit balance is too low|specified api usage limits|api key not valid"
        r"|insufficient balance|budget limit exceeded|\blimit: 0\b(?!\.\d)"
    ),
    Kind.FILTERED: re.compile(
        r"content exists risk|requires moderation|input was flagged|blocked by .{0,40}guardrail"
    ),
}

_UNKNOWN_MODEL_CODES = {"model_not_found", "deploymentnotfound", "invalid_model"}
_UNKNOWN_MODEL = re.compile(r"is not a valid model id|model not exist|no endpoints found")

# An error inside a 200 has no status, but its type stands for one.
_STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "invalid_argument": 400,
    "badrequesterror": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "resource_exhausted": 429,
    "overloaded_error": 529,
}
_STATUS_BY_KIND = {Kind.CONTEXT: 400, Kind.REQUEST: 400, Kind.FILTERED: 400, Kind.RATE_LIMITED: 429}

_TOO_LARGE_TO_EVER_PASS = re.compile(r"request too large for")
_RETRY_AFTER = re.compile(r"retry after (\d{1,12}) second")


def classify(error: ProviderError, *, configured_model: bool, forward_auth: bool) -> Failure:
    """`configured_model` tells whether the config named the model, and not the client."""
    codes = [code.lower() for code in error.codes]
    # A 422 quotes the request, so its words may be the user's.
    wording = "" if error.status == 422 else error.message.lower()
    status = error.status or next((_STATUS_BY_TYPE[c] for c in codes if c in _STATUS_BY_TYPE), None)

    if status == 402 and error.retry_after is not None:
        kind, status = Kind.RATE_LIMITED, 429  # Credit that is only reserved by other requests.
    elif _is_not_found(status, codes, wording):
        kind = Kind.ACCOUNT if configured_model and _names_model(codes, wording) else Kind.REQUEST
        status = status or 404
    else:
        kind = _by_code(codes) or _by_wording(wording) or _by_status(status)
        if kind is Kind.ACCOUNT and not forward_auth:
            status = 502  # The caller's key is fine, and must not be told otherwise.

    code = "context_length_exceeded" if kind is Kind.CONTEXT else next(iter(error.codes), "")
    return Failure(
        kind,
        error.message,
        status or _STATUS_BY_KIND.get(kind, 502),
        code,
        wait=_wait(error, wording),
        callers_key=forward_auth and status in (401, 403),
        body=error.body if status == error.status else b"",
    )


def _is_not_found(status: int | None, codes: list[str], wording: str) -> bool:
    if status is not None and status != 400:
        return status == 404
    return bool(_UNKNOWN_MODEL_CODES & set(codes) or (status and _UNKNOWN_MODEL.search(wording)))


def _names_model(codes: list[str], wording: str) -> bool:
    """A 404 can also be about a file, an item or a response that the request refers to."""
    about_input = re.search(r"\b(file|item|previous.response|conversation|container)", wording)
    return bool(_UNKNOWN_MODEL_CODES & set(codes)) or "model" in wording or not about_input


def _by_code(codes: list[str]) -> Kind | None:
    if any("perday" in code for code in codes):
        return Kind.ACCOUNT
    return next((_KIND_BY_CODE[code] for code in codes if code in _KIND_BY_CODE), None)


def _by_wording(wording: str) -> Kind | None:
    return next((kind for kind, words in _KIND_BY_WORDING.items() if words.search(wording)), None)


def _by_status(status: int | None) -> Kind:
    if status is None or status in (408, 498) or status >= 500:
        return Kind.SERVER
    if status in (401, 402, 403):
        return Kind.ACCOUNT
    return Kind.RATE_LIMITED if status == 429 else Kind.REQUEST


def _wait(error: ProviderError, wording: str) -> float:
    if _TOO_LARGE_TO_EVER_PASS.search(wording):
        return math.inf
    if error.retry_after is not None:
        return error.retry_after
    said = _RETRY_AFTER.search(wording)
    return float(said[1]) if said else 0.0
