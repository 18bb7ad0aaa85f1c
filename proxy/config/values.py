"""Values as they were typed: unquoted ones, whose key decides their type, and `${NAME}`."""

import math
import os
import re
from collections.abc import Mapping

from pydantic import JsonValue

from proxy.config.errors import KeyPath, Problem, shown

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "false": False}
_REFERENCE = re.compile(
    r"\$\$\{ | \$\{ (?: (?P<name>[A-Za-z_]\w*) (?: :- (?P<default>(?:(?!\$\{)[^}])*) )? \} )?",
    re.VERBOSE | re.ASCII,
)
_BRACELESS = re.compile(r"(Bearer )?\$[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")


class Unquoted(str):
    """A value as it was typed, so that `4.10`, `010` and `2026-10-21` can stay text."""

    __slots__ = ()


def as_json(value: object) -> JsonValue:
    """The value for a key with no type of its own, where only its spelling can tell."""
    match value:
        case Unquoted() if _INTEGER.fullmatch(value):
            return int(value)
        case Unquoted() if _FLOAT.fullmatch(value):
            return as_json(float(value))
        case Unquoted():
            return _BOOLEANS.get(value.lower(), str(value))
        case None | str() | int():
            return value
        case float() if math.isfinite(value):
            return value
        case Mapping():
            return {str(key): as_json(item) for key, item in value.items()}
        case list() | tuple():
            return [as_json(item) for item in value]
    raise ValueError("cannot be sent as JSON; put it in quotes")


def fill_variables(value: object, problems: list[Problem], path: KeyPath = ()) -> object:
    """A copy with the variables filled in. A value that cannot be adds to `problems`."""
    match value:
        case Mapping():
            return {
                str(key): fill_variables(item, problems, (*path, str(key)))
                for key, item in value.items()
            }
        case list() | tuple():
            return [fill_variables(item, problems, (*path, n)) for n, item in enumerate(value)]
        case str() if _BRACELESS.fullmatch(value):
            problems.append(Problem(path, "looks like a variable with no braces; write ${NAME}"))
        case str() if "${" in value:
            try:
                text = _REFERENCE.sub(_look_up, value)
            except ValueError as error:
                problems.append(Problem(path, str(error)))
            else:
                return Unquoted(text) if isinstance(value, Unquoted) else text
    return value


def _look_up(reference: re.Match[str]) -> str:
    if reference.group() == "$${":
        return "${"
    name, default = reference.group("name", "default")
    if name is None:
        raise ValueError(
            "holds a malformed variable; write ${NAME} or ${NAME:-default}, or $${ for a plain ${"
        )
    if text := os.environ.get(name):
        return text
    if default is not None:
        return str(default)
    state = "empty" if name in os.environ else "not set"
    raise ValueError(
        f"the variable {shown(name)} is {state}; export it, or give a default: ${{NAME:-default}}"
    )
