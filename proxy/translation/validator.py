"""JSON Schema validation that a client's schema can neither stall nor send to the network."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from functools import cache, partial
from typing import Any

import re2
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from referencing import Registry

from proxy.formats import json
from proxy.formats.base import Json, members

Errors = Iterable[ValidationError]
Keyword = Callable[[Any, Any, Any, Json], Errors]
"""Takes the library's validator, the keyword's value, the instance and the schema."""

_STOCK: dict[str, Keyword] = dict(Draft202012Validator.VALIDATORS)
# These walk references and match patterns by themselves, where no work is counted.
_UNBOUNDED = ("unevaluatedProperties", "unevaluatedItems", "$dynamicRef")

# Work is counted in units of about a microsecond.
_MOST_WORK = 1_000_000
_PER_KEYWORD = 10
_PER_MEMBER = 2
_PER_PATTERN = 2000
_CHARACTERS_PER_UNIT = 128

_UNICODE_ESCAPE = re.compile(r"\\\\|\\u([0-9a-fA-F]{4})")
_RE2 = re2.Options()
_RE2.log_errors, _RE2.never_capture, _RE2.max_mem = False, True, 1024**2

_FORMATS = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
_FORMATS.checks("date-time", ValueError)(
    lambda value: not isinstance(value, str) or bool(datetime.fromisoformat(value.upper()))
)


class _TooCostlyError(Exception):
    pass


class Validator:
    """For one answer. What it cannot judge counts as met, and sets `skipped`."""

    def __init__(self) -> None:
        self.skipped = False
        self._work = 0
        self._compiled = cache(self._compile)
        own: dict[str, Keyword] = {
            "$ref": self._reference,
            "additionalProperties": self._additional_properties,
            "items": _items,
            "multipleOf": _multiple_of,
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "type": _type,
            "uniqueItems": self._unique_items,
            **dict.fromkeys(_UNBOUNDED, self._skip),
        }
        counted = {name: partial(self._counted, each) for name, each in (_STOCK | own).items()}
        self._class = validators.extend(Draft202012Validator, counted)  # type: ignore[no-untyped-call]

    def broken_keyword(self, schema: Json, value: object) -> str | None:
        try:
            # `$schema` would make the library change to a validator with none of these guards.
            text = json.dumps(schema).replace(b'"$schema":"', b'"$comment":"')
            self._spend(len(text) // _CHARACTERS_PER_UNIT)
            validator = self._class(json.loads(text), registry=Registry(), format_checker=_FORMATS)
            error = next(validator.iter_errors(value), None)
        except Exception:  # A schema that is itself wrong can raise anything in the library.
            self.skipped = True
            return None
        return error and str(error.validator or "false")

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MOST_WORK:
            raise _TooCostlyError

    def _counted(self, keyword: Keyword, inner: Any, rule: Any, value: Any, schema: Json) -> Errors:
        size = sum(len(each) for each in (rule, value) if isinstance(each, list | dict))
        self._spend(_PER_KEYWORD + _PER_MEMBER * size)
        if isinstance(rule, list) and False in rule:  # Each such branch prints the whole value.
            self._spend(len(rule) * len(repr(value)) // _CHARACTERS_PER_UNIT)
        for error in keyword(inner, rule, value, schema) or ():
            self._spend(len(error.message) // _CHARACTERS_PER_UNIT)
            yield error

    def _skip(self, *_: object) -> Errors:
        self.skipped = True
        return ()

    def _reference(self, inner: Any, target: str, value: Any, schema: Json) -> Errors:
        follow = _STOCK["$ref"] if target.startswith("#") else self._skip
        return follow(inner, target, value, schema)

    def _compile(self, pattern: str) -> Any:
        """None for a look-around or a back-reference, which no linear matcher has."""
        self._spend(_PER_PATTERN + len(pattern))
        spelled = _UNICODE_ESCAPE.sub(lambda it: rf"\x{{{it[1]}}}" if it[1] else it[0], pattern)
        with suppress(re2.error):
            return re2.compile(spelled.encode(errors="replace"), _RE2)
        self.skipped = True
        return None

    def _matches(self, pattern: str, text: str) -> bool | None:
        if (compiled := self._compiled(pattern)) is None:
            return None
        self._spend(_PER_KEYWORD + compiled.programsize * len(text) // _CHARACTERS_PER_UNIT)
        return compiled.search(text.encode(errors="replace")) is not None

    def _pattern(self, inner: Any, pattern: str, value: Any, schema: Json) -> Errors:
        return _broken(isinstance(value, str) and self._matches(pattern, value) is False)

    def _pattern_properties(self, inner: Any, rules: Json, value: Any, schema: Json) -> Errors:
        for pattern, rule in rules.items():
            for key, member in members(value).items():
                if self._matches(pattern, key):
                    yield from inner.descend(member, rule)

    def _additional_properties(self, inner: Any, rule: Any, value: Any, schema: Json) -> Errors:
        named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
        for key, member in members(value).items():
            if key not in named and all(self._matches(each, key) is False for each in patterns):
                yield from inner.descend(member, rule) if rule else _broken(rule is False)

    def _unique_items(self, inner: Any, unique: bool, value: Any, schema: Json) -> Errors:
        """The library compares each object with every other."""
        if not (unique and isinstance(value, list)):
            return ()
        return _broken(len(set(map(self._frozen, value))) < len(value))

    def _frozen(self, value: object) -> object:
        self._spend(1)
        if isinstance(value, dict):
            return frozenset((key, self._frozen(each)) for key, each in value.items())
        if isinstance(value, list):
            return tuple(map(self._frozen, value))
        return repr(value).encode() if isinstance(value, bool) else value  # True is not 1.


def _broken(is_broken: bool) -> Iterator[ValidationError]:
    if is_broken:
        yield ValidationError("")


def _items(inner: Any, rule: Any, value: Any, schema: Json) -> Errors:
    """Draft 7, which zod writes, gives a tuple's items as a list."""
    return _STOCK["prefixItems" if isinstance(rule, list) else "items"](inner, rule, value, schema)


def _multiple_of(inner: Any, step: float, value: Any, schema: Json) -> Errors:
    """In decimal, since as floats 0.07 is no multiple of 0.01."""
    return _broken(type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)) != 0)


def _type(inner: Any, types: Any, value: Any, schema: Json) -> Errors:
    """OpenAPI's `nullable` is common in tools' schemas."""
    if value is None and schema.get("nullable"):
        return ()
    return _STOCK["type"](inner, types, value, schema)
