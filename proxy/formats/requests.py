"""Reading a client's request, and fitting it to a target."""

from codecs import BOM_UTF8, utf_8_decode
from collections.abc import Container

import msgspec
from msgspec import Raw

from proxy.config import Target
from proxy.core.api import BETA_HEADERS, Endpoint
from proxy.core.failure import bad_request
from proxy.core.request import Request
from proxy.formats import DIALECTS, json
from proxy.formats.base import members

MAX_DEPTH = 256
_LONGEST_MODEL = 2048
_SLICE = 64 * 1024
_SMALLEST_THINKING_BUDGET = 1024


def parse(endpoint: Endpoint, body: bytes, headers: Container[str] = ()) -> Request:
    body = body.removeprefix(BOM_UTF8)
    fields = _split(body)
    model = json.field(fields, "model")
    if model is None or model == "":
        raise bad_request("The request has no `model`.")
    if not isinstance(model, str) or len(model) > _LONGEST_MODEL or not model.isprintable():
        raise bad_request("`model` must be a string that names a model.")
    stream = json.field(fields, "stream")
    if not isinstance(stream, bool | None):
        raise bad_request("`stream` must be true or false.")
    beta = BETA_HEADERS[endpoint.api] in headers
    return Request(endpoint, body, fields, model, bool(stream) and endpoint.generates, beta)


def for_target(request: Request, target: Target) -> Request:
    """The client's own request, unless the target's settings change something."""
    changes: dict[str, object] = {}
    if target.model not in (None, request.model):
        changes["model"] = target.model
    if request.endpoint.generates:
        if target.max_output_tokens:
            changes |= capped(request, target.max_output_tokens)
        changes |= target.params
    if not changes:
        return request

    fields = dict(request.fields)
    for name, value in changes.items():
        if value is None:
            fields.pop(name, None)
        else:
            fields[name] = json.raw(value)
    model = target.model or request.model
    return Request(request.endpoint, json.join_object(fields), fields, model, request.stream)


def _split(body: bytes) -> dict[str, Raw]:
    if not body.isascii():
        _check_utf8(body)
    try:
        fields = json.split_object(body)
        is_too_deep = json.has_many_brackets(body, MAX_DEPTH) and any(
            json.member_nests_deeper(value, MAX_DEPTH - 1) for value in fields.values()
        )
    except msgspec.ValidationError:
        raise bad_request("The request body must be a JSON object.") from None
    except ValueError as error:
        reason = error if body.strip() else "it is empty"
        raise bad_request(f"The request body is not valid JSON: {reason}.") from None
    except RecursionError:
        is_too_deep = True
    if is_too_deep:
        raise bad_request(f"The request body nests deeper than {MAX_DEPTH} levels.")
    return fields


def _check_utf8(body: bytes) -> None:
    """In slices, since one emoji makes the decoded text four times the size of the body."""
    at = 0
    try:
        while at < len(body):
            at += utf_8_decode(body[at : at + _SLICE], "strict", at + _SLICE >= len(body))[1]
    except UnicodeDecodeError as error:
        message = f"The request body is not UTF-8 JSON (byte {at + error.start})."
        raise bad_request(message) from None


def capped(request: Request, cap: int) -> dict[str, object]:
    changes: dict[str, object] = {}
    for name in DIALECTS[request.endpoint.api].output_limits:
        asked = json.field(request.fields, name)
        if isinstance(asked, int | float) and asked > cap:
            changes[name] = cap

    # A thinking budget must stay below the limit, or the cap would turn the request into a 400.
    thinking = members(json.field(request.fields, "thinking"))
    budget = thinking.get("budget_tokens")
    if changes and isinstance(budget, int) and budget >= cap:
        smaller = max(cap // 2, _SMALLEST_THINKING_BUDGET)
        changes["thinking"] = {**thinking, "budget_tokens": smaller} if smaller < cap else None
    return changes
