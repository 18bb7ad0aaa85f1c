"""YAML syntax errors in our own words, since the parser's quote the source and so its secrets."""

import re

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from proxy.config.errors import KeyPath, Problem

_KEY = re.compile(r"(?P<indent> *)(?P<dash>- +)?(?:(?P<key>[\w.-]+):(?:\s|$))?")
_INDENTATION = "is not lined up with its block; check the indentation, quotes and `key: value` form"
_QUOTE_GLOB = 'starts with `*` but names no anchor; put a glob in quotes, as in "*"'

# By a phrase of the parser's message; the first that is found wins.
_MESSAGES = {
    "alias": _QUOTE_GLOB,
    "single document": "starts a second document; remove the `---`",
    "escape": "has a backslash inside double quotes; use single quotes",
    "quoted scalar": "has a quote that is never closed; close it",
    "flow": "has a `{` or `[` that is malformed; check its commas, quotes and closing bracket",
    "simple key": "has no colon after its key; write `key: value`",
    "mapping values": "has a colon where none can be; check the indentation of this line and the "
    "colon and space on the one above, or quote the value",
    "cannot start any token": "starts with a character that YAML reserves; put the value in quotes",
    "block": _INDENTATION,
}


def syntax_problem(error: Exception, text: str) -> Problem:
    lines = text.split("\n")
    if isinstance(error, ReaderError):
        number = text.count("\n", 0, error.position)
        message = "holds a control character; remove it, and save the file as UTF-8 text"
    elif isinstance(error, MarkedYAMLError):
        number, message = _diagnose(error, lines)
    else:
        return Problem((), "is not valid YAML; check its backslash escapes and `%` lines")
    return Problem(_path_to(lines, number), message, number + 1)


def _diagnose(error: MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    said = f"{error.context} {error.problem}"
    found = error.problem_mark or error.context_mark
    number = min(found.line, len(lines) - 1)
    if "'\\t'" in said or re.match(r" *\t", lines[number]):
        return number, "has a tab, which YAML does not allow here; use spaces"
    if lines[number].startswith("```"):
        return number, "is a Markdown fence; remove the lines of backticks"
    if "flow" in said and lines[number][: found.column + 1].endswith("${"):
        return number, 'has a variable inside {...} or [...]; put it in quotes: "${NAME}"'
    # What is never closed is noticed far below the place where it was opened.
    if error.context_mark and re.search("flow|quoted scalar|simple key", said):
        number = error.context_mark.line
    known = (message for phrase, message in _MESSAGES.items() if phrase in said)
    return number, next(known, "is not valid YAML; check the syntax of this line")


def _path_to(lines: list[str], number: int) -> KeyPath:
    """The keys that lead to a line, judged by indentation alone."""
    stack: list[tuple[float, str | int]] = []
    for line in lines[: number + 1]:
        if not (match := _KEY.match(line.expandtabs())):
            continue
        column = len(match["indent"])
        if match["dash"]:
            # A list may stand at its key's own column and still be inside it.
            items = [part for at, part in stack if at == column + 0.5 and isinstance(part, int)]
            stack = [entry for entry in stack if entry[0] <= column]
            stack.append((column + 0.5, items[0] + 1 if items else 0))
            column += len(match["dash"])
        if match["key"]:
            stack = [*(entry for entry in stack if entry[0] < column), (column, match["key"])]
    return tuple(part for _, part in stack)
