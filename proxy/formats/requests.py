"""Reading a client's request."""

from codecs import BOM_UTF8, utf_8_decode
from collections.abc import Container, Mapping
from dataclasses import replace

import msgspec
from msgspec import Raw

from proxy.core.failure import bad_request
from proxy.core.request import Endpoint, Request
from proxy.formats import FORMATS, forms, json

MAX_DEPTH = 256
_LONGEST_MODEL = 2048
_SLICE = 64 * 1024


def parse(
    endpoint: Endpoint,
    body: bytes,
    headers: Container[str] = (),
    named: str | None = None,
    streams: bool = False,
) -> Request:
    """`named` is the path's model, if any, and `streams` whether the path asks for a stream."""
    body = body.removeprefix(BOM_UTF8)
    fields = _split(body)
    if named and not endpoint.names_model:
        fields["model"] = json.raw(named)
        body = json.join_object(fields)
    model = _checked(named or json.field(fields, "model"))
    stream = streams if endpoint.names_model else json.field(fields, "stream")
    if not isinstance(stream, bool | None):
        raise bad_request("`stream` must be true or false.")
    beta = FORMATS[endpoint.api].beta_header in headers
    return Request(endpoint, body, fields, model, bool(stream) and endpoint.generates, beta)


def parse_extra(
    endpoint: Endpoint, body: bytes, content_type: str, named: str | None = None
) -> Request:
    """The body is written anew, so that it has no `model` but the one that was routed."""
    assert endpoint.extra
    changes = {"model": named} if named else {}
    if endpoint.extra.takes_files and forms.is_form(content_type):
        unread = Request(endpoint, body, {}, "", False, form_type=content_type)
        request = with_fields(unread, changes)
        stream = json.field(request.fields, "stream") in ("true", "True", "1")
    else:
        fields = _split(body.removeprefix(BOM_UTF8))
        request = with_fields(Request(endpoint, body, fields, "", False), changes)
        # Parts of the new body, so that the old one is not kept too.
        request = replace(request, fields=json.split_object(request.body))
        if not isinstance(stream := json.field(fields, "stream") or False, bool):
            raise bad_request("`stream` must be true or false.")
    model = json.field(request.fields, "model")
    # Some servers match names in any case.
    if isinstance(model, list) or any(it.lower() == "model" != it for it in request.fields):
        raise bad_request("The request must have just one `model`, spelled so.")
    model = _checked(endpoint.extra.default_model if model is None else model)
    return replace(request, model=model, stream=stream)


def with_fields(request: Request, changes: Mapping[str, object]) -> Request:
    """With these set in its body, or taken out if None."""
    model = str(changes.get("model", request.model))
    if request.form_type:
        form = forms.rewritten(request.body, request.form_type, changes)
        return Request(
            request.endpoint,
            form.body,
            form.fields,
            model,
            request.stream,
            form_type=form.content_type,
        )
    fields = dict(request.fields)
    for name, value in changes.items():
        if value is None:
            fields.pop(name, None)
        else:
            fields[name] = json.raw(value)
    return Request(request.endpoint, json.join_object(fields), fields, model, request.stream)


def may_report_tokens(request: Request) -> bool:
    if (extra := request.endpoint.extra) is None:
        return True
    asked = json.field(request.fields, "response_format")
    return extra.tokens != "never" and asked not in extra.uncounted_formats


def _checked(model: object) -> str:
    if model is None or model == "":
        raise bad_request("The request has no `model`.")
    if not isinstance(model, str) or len(model) > _LONGEST_MODEL or not model.isprintable():
        raise bad_request("`model` must be a string that names a model.")
    return model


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
