"""Multipart forms. Each is written anew, so no provider can read it otherwise than we did."""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from io import BytesIO
from itertools import chain

import multipart
from msgspec import Raw

from proxy.core.failure import bad_request
from proxy.core.text import shorten
from proxy.formats import json

_TYPE = "multipart/form-data"
_NAME = re.compile(r"[\w.-]+(\[[\w.-]*\])*", re.ASCII)
_MOST_PARTS = 1000
_MOST_TEXT = 8 * 1024 * 1024
_SLICE = 256 * 1024


@dataclass(frozen=True, slots=True)
class Form:
    body: bytes
    content_type: str
    fields: dict[str, Raw]
    """Strings, a file's `filename` and `size`, and a list for `a[]` or a repeated name."""


@dataclass(frozen=True, slots=True)
class _Part:
    name: str
    data: bytes
    filename: str | None = None
    content_type: str = ""


def is_form(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower() == _TYPE


def rewritten(body: bytes, content_type: str, changes: Mapping[str, object]) -> Form:
    """With these fields set, or taken out if None. Raises a 400."""
    replaced = set(map(_field_of, changes))
    kept = (it for it in _read(body, content_type) if _field_of(it.name) not in replaced)
    added = (part for name, value in changes.items() for part in _parts_of(name, value))
    boundary, written = secrets.token_hex(16), BytesIO()
    values: defaultdict[str, list[object]] = defaultdict(list)
    lists = set()
    for part in chain(added, kept):
        written.writelines((_head(part, boundary), part.data, b"\r\n"))
        values[field := _field_of(part.name)].append(_value(part))
        if field != part.name or len(values[field]) > 1:
            lists.add(field)
    written.write(f"--{boundary}--\r\n".encode())
    fields = {name: json.raw(it if name in lists else it[0]) for name, it in values.items()}
    return Form(written.getvalue(), f"{_TYPE}; boundary={boundary}", fields)


def _read(body: bytes, content_type: str) -> Iterator[_Part]:
    boundary = multipart.parse_options_header(content_type)[1].get("boundary", "")
    read, text = BytesIO(body).read, 0
    try:
        parser = multipart.PushMultipartParser(boundary, max_segment_count=_MOST_PARTS)
        for event in parser.parse_blocking(read, _SLICE):
            if isinstance(event, multipart.MultipartSegment):
                head, data = event, BytesIO()
            elif event:
                data.write(event)
                text += len(event) if head.filename is None else 0
                if text > _MOST_TEXT:
                    raise bad_request(f"The form's text fields are over {_MOST_TEXT} bytes.")
            else:
                label = head.header("Content-Type") or ""
                yield _checked(_Part(head.name, data.getvalue(), head.filename, label))
    except (multipart.MultipartError, UnicodeError) as error:
        raise bad_request(f"The request body is not a valid form: {error.args[0]}.") from None


def _checked(part: _Part) -> _Part:
    if not (_NAME.fullmatch(part.name) and part.content_type.isprintable()):
        raise bad_request(f"The form's part {shorten(part.name, 100)!r} has a bad name or type.")
    return part


def _field_of(name: str) -> str:
    return name.partition("[")[0]


def _parts_of(name: str, value: object) -> Iterator[_Part]:
    """As OpenAI's SDKs spell a value in a form."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _parts_of(f"{name}[{key}]", each)
    elif isinstance(value, list):
        for each in value:
            yield from _parts_of(f"{name.removesuffix('[]')}[]", each)
    elif value is not None:
        yield _Part(name, value.encode() if isinstance(value, str) else json.dumps(value))


def _head(part: _Part, boundary: str) -> bytes:
    quote = multipart.content_disposition_quote
    head = f"--{boundary}\r\nContent-Disposition: form-data; name={quote(part.name)}"
    if part.filename is not None:
        head += "; filename=" + quote(part.filename.replace("\\", "%5C"))
        head += f"\r\nContent-Type: {part.content_type}" if part.content_type else ""
    return f"{head}\r\n\r\n".encode()


def _value(part: _Part) -> object:
    if part.filename is not None:
        return {"filename": part.filename, "size": len(part.data)}
    try:
        return part.data.decode()
    except UnicodeDecodeError:
        message = f"The form's field `{part.name}` is not UTF-8. A file needs a filename."
        raise bad_request(message) from None
