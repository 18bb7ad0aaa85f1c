"""`${NAME}` and `${NAME:-default}` in values."""

import os
import re
from collections.abc import Mapping

from proxy.config.errors import KeyPath, Problem, shown
from proxy.config.scalars import Unquoted

_REFERENCE = re.compile(
    r"\$\$\{ | \$\{ (?: (?P<name>[A-Za-z_]\w*) (?: :- (?P<default>(?:(?!\$\{)[^}])*) )? \} )?",
    re.VERBOSE | re.ASCII,
)
_BRACELESS = re.compile(r"(Bearer )?\$[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")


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
