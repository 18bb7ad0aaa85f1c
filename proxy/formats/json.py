"""JSON at msgspec's speed, with room for the valid JSON that msgspec refuses.

Real clients send half a surrogate pair when they cut a string, and integers of any size.
"""

import json
import operator
import re
import secrets
from array import array
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any

import msgspec
import re2
from msgspec import Raw

from proxy.core.request import Pieces


class _Name(str):
    """Equal to no other, so that a member does not hide an earlier one of the same name."""

    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


_decode = msgspec.json.Decoder().decode
_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode
_decode_members = msgspec.json.Decoder(dict[_Name, Raw], dec_hook=operator.call).decode
_skip_object = msgspec.json.Decoder(msgspec.defstruct("Anything", (), gc=False)).decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode

# Stands in for the `\u` of a surrogate escape while msgspec looks for where each value ends.
_MASK = b"\\u0000" + secrets.token_hex(8).encode()
_GAP = b"\0"  # No JSON has this byte.
_SURROGATE = re.compile(rb"\\\\|(\\u)(?=[dD][89a-fA-F][0-9a-fA-F]{2})")
_NOT_FINITE = re.compile(r'("(?:[^"\\]++|\\.)*+")|NaN|-?Infinity')

# One call into C holds the interpreter, even on a thread. So a longer text is taken in pieces.
_AT_ONCE = 2 * 1024 * 1024
_LEVELS_IN_PIECES = 3

_LONG = 16 * 1024
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_LONG_BODY = 32 * 1024
"""Below this, calling RE2 costs more than it saves. Above, it is up to twenty times as fast."""
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class BytesSearch:
    """It should begin with a rare byte, since RE2 skips from one of those to the next."""

    def __init__(self, text: str) -> None:
        self._bytes = text.encode()
        self._search = re2.compile(re2.escape(self._bytes)).search

    def is_in(self, body: bytes) -> bool:
        return self._bytes in body if len(body) < _LONG_BODY else self._search(body) is not None


def loads(data: bytes | Raw, levels: int = _LEVELS_IN_PIECES) -> Any:
    """Decode, or raise ValueError."""
    if len(data) > _AT_ONCE and levels:
        with suppress(ValueError, RecursionError):
            return _in_pieces(data, levels - 1)
    try:
        try:
            return _decode(data)
        except ValueError:
            return json.loads(bytes(data).decode("utf-8-sig"), parse_int=_integer)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def dumps(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _finite(json.dumps(value, separators=(",", ":"), default=_plain)).encode()


def sorted_dumps(value: object) -> bytes:
    """The same for objects that differ only in the order of their keys."""
    try:
        return _encode_sorted(value)
    except UnicodeEncodeError:
        return json.dumps(value, sort_keys=True).encode()


def without_half_pairs(data: bytes) -> bytes:
    """Valid JSON, with a question mark for each half of a surrogate pair that lacks its other."""
    return _with_whole_pairs(loads(data))


def split_object(data: bytes | Raw) -> dict[str, Raw]:
    """An object's members, with the values left undecoded. Raises ValueError."""
    try:
        return _decode_object(data)
    except ValueError:
        return {key: _unmasked(raw) for key, raw in _decode_object(_masked(data)).items()}


def split_members(data: bytes) -> list[tuple[str, Raw]]:
    """The same, with a name that is repeated as often as it comes."""
    try:
        return [(str(name), raw) for name, raw in _decode_members(data).items()]
    except ValueError:
        return [(str(name), _unmasked(raw)) for name, raw in _decode_members(_masked(data)).items()]


def split_array(data: bytes | Raw) -> list[Raw]:
    """An array's items, left undecoded. Raises ValueError."""
    try:
        return _decode_array(data)
    except ValueError:
        return [_unmasked(raw) for raw in _decode_array(_masked(data))]


def join_object(members: Mapping[str, Raw]) -> bytes:
    """The reverse of `split_object`."""
    data = _encode(members)
    return data.replace(_MASK, b"\\u") if any("\0" in key for key in members) else data


def object_in_pieces(members: Mapping[str, Raw]) -> bytes | Pieces:
    """The same, but a long member stays where it is, between what comes before it and after."""
    longest = max(members.values(), key=len, default=b"")
    if len(longest) < _LONG_BODY:
        return join_object(members)
    name = next(name for name, value in members.items() if value is longest)
    before, _, after = join_object({**members, name: Raw(_GAP)}).partition(_GAP)
    return before, memoryview(longest), after


def raw(value: object) -> Raw:
    return Raw(dumps(value))


def field(members: Mapping[str, Raw], name: str) -> Any:
    """One member, decoded, or None if it is absent."""
    return loads(members[name]) if name in members else None


def nested_field(members: Mapping[str, Raw], path: str) -> Any:
    """The same for a path such as `reasoning.effort`."""
    name, dot, rest = path.partition(".")
    return inside(field(members, name), rest) if dot else field(members, name)


def inside(value: object, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def nested_change(members: Mapping[str, Raw], path: str, value: object) -> dict[str, Any]:
    """The member that holds a path which exists, with another value there."""
    name, dot, key = path.partition(".")
    return {name: {**field(members, name), key: value} if dot else value}


def is_whole(text: str) -> bool:
    """Whether streamed tool arguments have all arrived."""
    try:
        loads(text.encode(errors="replace"))
    except ValueError:
        return False
    return True


def object_in(text: str) -> dict[str, Any] | None:
    """Tool arguments, or None if they are not a JSON object."""
    try:
        value = _decode(text)
    except (ValueError, RecursionError):
        try:
            value = json.loads(text, parse_int=_integer, parse_constant=int)  # NaN is not JSON.
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None


def object_as_written(text: str) -> Raw | None:
    """The same, fit to be put inside other JSON, where each number keeps its digits."""
    try:
        _skip_object(text)
    except (ValueError, RecursionError):
        value = object_in(text)
        return None if value is None else Raw(_with_whole_pairs(value))
    return Raw(text)


def nests_deeper(data: bytes, limit: int) -> bool:
    """Whether valid JSON has more than `limit` arrays and objects inside one another."""
    if not _has_many_brackets(data, limit):
        return False
    plain = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = plain.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(marks.split(b'"')[::2])
    return max(accumulate(array("b", outside_strings)), default=0) > limit


def member_nests_deeper(value: Raw, limit: int) -> bool:
    """The same, but a long array is taken item by item: few items have enough brackets to scan."""
    if len(value) <= _LONG or memoryview(value)[0] != ord("["):
        return nests_deeper(bytes(value), limit)
    return any(nests_deeper(bytes(it), limit - 1) for it in split_array(value) if len(it) > limit)


def _has_many_brackets(data: bytes, limit: int) -> bool:
    """Whether more than `limit` open, in strings or not. `count` takes many times as long."""
    if len(data) <= _LONG:
        return len(data) - len(data.replace(b"{", b"").replace(b"[", b"")) > limit
    for bracket in b"{[":
        at = -1
        while limit >= 0 and (at := data.find(bracket, at + 1)) >= 0:
            limit -= 1
    return limit < 0


def _in_pieces(data: bytes | Raw, levels: int) -> Any:
    opening = bytes(memoryview(data)[:1])
    if opening == b"[":
        return [loads(item, levels) for item in split_array(data)]
    members = split_object(data) if opening == b"{" else {}
    if members and not any("\0" in key for key in members):  # Such a key may still be masked.
        return {key: loads(value, levels) for key, value in members.items()}
    return loads(data, 0)


def _with_whole_pairs(value: object) -> bytes:
    # Two halves that came in different pieces of a stream are a pair again in UTF-16.
    data = _finite(json.dumps(value, ensure_ascii=False)).encode("utf-16", "surrogatepass")
    return data.decode("utf-16", "surrogatepass").encode(errors="replace")


def _finite(text: str) -> str:
    """Python writes NaN and Infinity, which are not JSON. They become null, as in msgspec."""
    if "NaN" not in text and "Infinity" not in text:
        return text
    return _NOT_FINITE.sub(lambda found: found[1] or "null", text)


def _plain(value: object) -> Any:
    """The hook gets what msgspec cannot convert, which is `Raw`."""
    return msgspec.to_builtins(value, enc_hook=loads)


def _masked(data: bytes | Raw) -> bytes:
    text, pieces, at = bytes(data), [], 0
    while at < len(text):
        end = text.find(b'"', at + _LONG) + 1 or len(text)  # No escape goes on past a quote.
        pieces.append(_SURROGATE.sub(lambda found: _MASK if found[1] else found[0], text[at:end]))
        at = end
    return b"".join(pieces)


def _unmasked(value: Raw) -> Raw:
    return Raw(bytes(value).replace(_MASK, b"\\u"))


def _integer(digits: str) -> int | float:
    # Python refuses to build an int of thousands of digits.
    return int(digits) if len(digits) < 1000 else float(digits)
