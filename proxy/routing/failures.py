"""Which kind of failure a provider's error is.

A status alone misleads: spent credit comes as 429 or 400, a bad key as 400, a rate limit as 413.
So the operator's rules are believed first, then codes, then wording, then the status.
"""

import math
import re
from collections.abc import Sequence
from itertools import chain

from proxy.config.failures import FailureRule
from proxy.config.patterns import linear_pattern
from proxy.core.failure import Failure, ProviderError
from proxy.core.failure import FailureKind as Kind
from proxy.providers import errors as known


def _codes(by_vendor: known.ByVendor) -> set[str]:
    return set(" ".join(by_vendor.values()).split())


def _any_of(by_vendor: known.WordingsByVendor) -> str:
    """Left for `re` to compile at the first error, and not at start."""
    return "|".join(chain(*by_vendor.values()))


_KIND_BY_CODE = {code: kind for kind, codes in known.CODES.items() for code in _codes(codes)}
_STATUS_BY_CODE = {code: it for it, codes in known.STATUS_CODES.items() for code in _codes(codes)}
_WORDINGS = {kind: _any_of(wordings) for kind, wordings in known.WORDINGS.items()}
_RETIRED_CODES = _codes(known.RETIRED_MODEL_CODES)
_RETIRED = _any_of(known.RETIRED_MODEL_WORDINGS)
_UNKNOWN_MODEL_CODES = _codes(known.UNKNOWN_MODEL_CODES)
_UNKNOWN_MODEL = _any_of(known.UNKNOWN_MODEL_WORDINGS)
_FAILED_VALIDATION = _any_of(known.INVALID_PROMPT_WORDINGS)

_STATUS_BY_KIND = {
    Kind.CONTEXT: 400,
    Kind.REQUEST: 400,
    Kind.FILTERED: 400,
    Kind.RATE_LIMITED: 429,
    Kind.TIMEOUT: 504,
}

_LONGEST_WORDING = 4000
# How pydantic's validation errors begin to quote the request.
_QUOTATION = r"""["']input["']:|input_value="""
_TOO_LARGE_TO_EVER_PASS = "request too large for"
_SPAN = r"(\d{1,12}(?:\.\d{1,12})?) ?(ms|millisecond|h|m|s)[a-z]*"
_SECONDS = {"ms": 0.001, "millisecond": 0.001, "h": 3600, "m": 60, "s": 1}


def classify(
    error: ProviderError,
    *,
    configured_model: bool,
    forward_auth: bool,
    rules: Sequence[FailureRule] = (),
    vendor: str | None = None,
) -> Failure:
    """`configured_model` tells whether the config named the model, and not the client."""
    codes = [code.lower() for code in error.codes]
    wording = re.split(_QUOTATION, error.message[:_LONGEST_WORDING].lower(), maxsplit=1)[0]
    status = error.status or next(filter(None, map(_status_for, codes)), None)

    if rule := next((each for each in rules if _fits(each, error, status)), None):
        kind, status = rule.kind, _status_to_tell(rule.kind, status, forward_auth=forward_auth)
    elif status == 402 and error.retry_after is not None:
        kind, status = Kind.RATE_LIMITED, 429  # Credit that is only reserved by other requests.
    elif _is_retired(status, codes, wording):
        kind, status = Kind.ACCOUNT, status or 404
    elif _is_not_found(status, codes, wording):
        kind = Kind.ACCOUNT if configured_model and _names_model(codes, wording) else Kind.REQUEST
        status = status or 404
    else:
        kind = (
            _by_code(codes)
            or _by_wording(wording, status)
            or _invalid_prompt(codes, wording, vendor)
            or _by_status(status)
        )
        if kind is Kind.ACCOUNT and not forward_auth:
            status = 502  # The caller's key is fine, and must not be told otherwise.
        elif error.status is None and kind in _STATUS_BY_KIND and kind is not Kind.REQUEST:
            status = _STATUS_BY_KIND[kind]

    code = "context_length_exceeded" if kind is Kind.CONTEXT else next(iter(error.codes), "")
    return Failure(
        kind,
        error.message,
        status or _STATUS_BY_KIND.get(kind, 502),
        code,
        wait=_wait(error, wording),
        callers_key=forward_auth and status in (401, 403) and not (rule and kind != Kind.ACCOUNT),
        body=error.body if status == error.status else b"",
    )


def _status_for(code: str) -> int | None:
    """OpenAI has a code for each way in which an image can be invalid, and adds more."""
    return _STATUS_BY_CODE.get("invalid_image" if code.startswith("invalid_image_") else code)


def _fits(rule: FailureRule, error: ProviderError, status: int | None) -> bool:
    inside_a_success = error.status is None or bool(error.event)
    if rule.status and status not in rule.status and not (inside_a_success and 200 in rule.status):
        return False
    # The message is the body's with its JSON escapes undone, which is how people read it.
    texts = (error.body or error.event, error.message.encode())
    return rule.match is None or any(map(linear_pattern(rule.match, any_case=True).search, texts))


def _status_to_tell(kind: Kind, status: int | None, *, forward_auth: bool) -> int | None:
    """A rule overrules the status, and clients decide by the status whether to try again."""
    if kind is Kind.ACCOUNT:
        return status if forward_auth else 502
    agrees = status is not None and _by_status(status) is kind
    return status if agrees else _STATUS_BY_KIND.get(kind, 502)


def _is_retired(status: int | None, codes: list[str], wording: str) -> bool:
    if status not in (None, 400, 404, 410):
        return False
    return bool(status == 410 or _RETIRED_CODES & set(codes) or re.search(_RETIRED, wording))


def _is_not_found(status: int | None, codes: list[str], wording: str) -> bool:
    if status is not None and status != 400:
        return status == 404
    return bool(
        _UNKNOWN_MODEL_CODES & set(codes) or (status and re.search(_UNKNOWN_MODEL, wording))
    )


def _names_model(codes: list[str], wording: str) -> bool:
    """A 404 can also be about a file, an item or a response that the request refers to."""
    about_input = re.search(
        r"\b(file|item|image|previous.response|conversation|container|thread)", wording
    )
    return bool(_UNKNOWN_MODEL_CODES & set(codes)) or "model" in wording or not about_input


def _by_code(codes: list[str]) -> Kind | None:
    if any("perday" in code for code in codes):
        return Kind.ACCOUNT
    return next((_KIND_BY_CODE[code] for code in codes if code in _KIND_BY_CODE), None)


def _by_wording(wording: str, status: int | None) -> Kind | None:
    if status == 422:
        kinds = [Kind.CONTEXT]  # It may quote the request in any form, so its words are the user's.
    elif status == 429:
        kinds = [Kind.ACCOUNT]  # A limit on tokens per minute can sound like one on the context.
    else:
        kinds = list(_WORDINGS)
    return next((kind for kind in kinds if re.search(_WORDINGS[kind], wording)), None)


def _invalid_prompt(codes: list[str], wording: str, vendor: str | None) -> Kind | None:
    """OpenAI's filter has this code. OpenRouter gives it to any request that fails validation."""
    filtered = codes[:1] == ["invalid_prompt"] and vendor != "openrouter"
    return Kind.FILTERED if filtered and not re.search(_FAILED_VALIDATION, wording) else None


def _by_status(status: int | None) -> Kind:
    if status is None or status in (408, 424, 498, 499) or status >= 500:
        return Kind.SERVER
    if status in (401, 402, 403, 407, 451):
        return Kind.ACCOUNT
    return Kind.RATE_LIMITED if status == 429 else Kind.REQUEST


def _wait(error: ProviderError, wording: str) -> float:
    if _TOO_LARGE_TO_EVER_PASS in wording:
        return math.inf
    if error.retry_after is not None:
        return error.retry_after
    said = re.search(rf"(?:try again|retry) (?:in|after) ((?:{_SPAN} ?){{1,3}})", wording)
    spans = re.findall(_SPAN, said[1]) if said else []
    return float(sum(float(number) * _SECONDS[unit] for number, unit in spans))
