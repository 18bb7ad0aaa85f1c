"""Reading a client's request."""

from codecs import BOM_UTF8, utf_8_decode
from collections.abc import Container

import msgspec
from msgspec import Raw

from proxy.core.failure import bad_request
from proxy.core.request import Endpoint, Request
from proxy.formats import FORMATS, json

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
    model = named or json.field(fields, "model")
    if model is None or model == "":
        raise bad_request("The request has no `model`.")
    if not isinstance(model, str) or len(model) > _LONGEST_MODEL or not model.isprintable():
        raise bad_request("`model` must be a string that names a model.")
    stream = streams if endpoint.names_model else json.field(fields, "stream")
    if not isinstance(stream, bool | None):
        raise bad_request("`stream` must be true or false.")
    beta = FORMATS[endpoint.api].beta_header in headers
    return Request(endpoint, body, fields, model, bool(stream) and endpoint.generates, beta)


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
