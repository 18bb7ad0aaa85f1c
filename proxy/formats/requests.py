"""Reading a client's request."""

from codecs import BOM_UTF8, utf_8_decode
from collections.abc import Container, Iterable
from dataclasses import replace

import msgspec
from msgspec import Raw

from proxy.core.failure import ProxyError, bad_request
from proxy.core.request import Endpoint, Request
from proxy.core.text import printable, shorten
from proxy.formats import FORMATS, forms, json
from proxy.formats.conversion.editing import with_fields

MAX_DEPTH = 256
_TOO_DEEP = f"The request body nests deeper than {MAX_DEPTH} levels."
_LONG_HISTORY = 16 * 1024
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
    wire = FORMATS[endpoint.api]
    body, fields = _split(body)
    _check_names(fields)
    # Scanning a long history would cost more than all else, so that waits until decoding one fails.
    history = fields.get(wire.results.history, b"")
    _check_depths(it for it in fields.values() if it is not history or len(it) < _LONG_HISTORY)
    if named and not endpoint.names_model:
        fields["model"] = json.raw(named)
        body = json.join_object(fields)
    model = _checked(named or json.field(fields, "model"))
    stream = streams if endpoint.names_model else json.field(fields, "stream")
    if not isinstance(stream, bool | None):
        raise bad_request("`stream` must be true or false.")
    beta = wire.beta_header in headers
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
        if isinstance(asked := json.field(request.fields, "stream"), list):
            raise _not_just_one("stream")
        stream = asked in ("true", "True", "1")
    else:
        body, fields = _split(body)
        _check_depths(fields.values())
        request = with_fields(Request(endpoint, body, fields, "", False), changes)
        # Parts of the new body, so that the old one is not kept too.
        request = replace(request, fields=json.split_object(request.body))
        if not isinstance(stream := json.field(fields, "stream") or False, bool):
            raise bad_request("`stream` must be true or false.")
    model = json.field(request.fields, "model")
    _check_names(request.fields)
    if isinstance(model, list):
        raise _not_just_one("model")
    model = _checked(endpoint.extra.default_model if model is None else model)
    return replace(request, model=model, stream=stream)


def may_report_tokens(request: Request) -> bool:
    if (extra := request.endpoint.extra) is None:
        return True
    asked = json.field(request.fields, "response_format")
    return extra.tokens != "never" and asked not in extra.uncounted_formats


def check_depth(body: bytes) -> None:
    """With its history, which `parse` leaves out if it is long."""
    _check_depths(_split(body)[1].values())


def _check_depths(fields: Iterable[Raw]) -> None:
    for value in fields:
        if len(value) > MAX_DEPTH and json.member_nests_deeper(value, MAX_DEPTH - 1):
            raise bad_request(_TOO_DEEP)


def _checked(model: object) -> str:
    if model is None or model == "":
        raise bad_request("The request has no `model`.")
    if not isinstance(model, str) or len(model) > _LONGEST_MODEL or not model.isprintable():
        raise bad_request("`model` must be a string that names a model.")
    return model


def _split(body: bytes) -> tuple[bytes, dict[str, Raw]]:
    """The body, written anew if it repeats a name: a provider might go by the other value."""
    body = body.removeprefix(BOM_UTF8)
    try:
        members = json.split_members(body)
    except msgspec.ValidationError:
        raise bad_request("The request body must be a JSON object.") from None
    except ValueError as error:
        reason = error if body.strip() else "it is empty"
        raise bad_request(f"The request body is not valid JSON: {reason}.") from None
    except RecursionError:
        raise bad_request(_TOO_DEEP) from None
    finally:
        # Its error comes first, but it runs second: the scan has brought the body into the cache.
        _check_utf8(body)
    fields = dict(members)
    return body if len(fields) == len(members) else json.join_object(fields), fields


def _check_names(names: Iterable[str]) -> None:
    """Some servers match names in any case, and would read a field that was never checked."""
    spellings = {"model": "model", "stream": "stream"}
    for name in names:
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            raise _not_just_one(shorten(printable(first), 200))


def _not_just_one(name: str) -> ProxyError:
    return bad_request(f"The request must have just one `{name}`, spelled so.")


def _check_utf8(body: bytes) -> None:
    """In slices, since one emoji makes the decoded text four times the size of the body."""
    if body.isascii():
        return
    at, view = 0, memoryview(body)
    try:
        while at < len(body):
            at += utf_8_decode(view[at : at + _SLICE], "strict", at + _SLICE >= len(body))[1]
    except UnicodeDecodeError as error:
        message = f"The request body is not UTF-8 JSON (byte {at + error.start})."
        raise bad_request(message) from None
