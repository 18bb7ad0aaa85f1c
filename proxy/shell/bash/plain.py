"""A shortcut for long scripts: a command of simple words, and at most one `>`, needs no tree."""

import re
from collections.abc import Callable

from proxy.shell.bash import words

_LETTERS = r"[\w./:=+@%*?~^-]++"
_VARIABLE = r"\$[A-Za-z_]\w*+"
_WORD = rf"""(?:{_LETTERS}|{_VARIABLE}|'[^']*+'|"(?:[^"$`\\]++|{_VARIABLE})*+")++"""
_GRAMMAR = (
    "if|then|elif|else|fi|for|select|while|until|do|done|in|case|esac|function|time|coproc"
    "|export|declare|typeset|local|readonly|unset"
)
_COMMAND = re.compile(
    rf"\s*+(?!(?:{_GRAMMAR})\b|\w+\+?=)({_LETTERS}(?:[ \t]++{_WORD})*+)"
    rf"(?:[ \t]++>>?[ \t]*+({_LETTERS}))?[ \t]*+(\n|&&|\|\||\|(?!&)|;(?![;&]))",
    re.ASCII,
)
_WORDS = re.compile(_WORD, re.ASCII)
_PARTS = re.compile(rf"""'([^']*)'|"([^"]*)"|({_VARIABLE})""", re.ASCII)
_VARIABLES = re.compile(_VARIABLE, re.ASCII)

Run = list[tuple[str, str | None, bool]]
"""Each command's text, the file that it writes, and whether it pipes into the next."""


def read_run(source: str, position: int, *, piped: bool) -> tuple[Run, int]:
    """The plain commands that start here, and where the last one ends, before its separator.

    A run has one input, so one that starts in the middle of a pipeline ends with it.
    """
    run: Run = []
    end = position
    while found := _COMMAND.match(source, position):
        text, file, separator = found.groups()
        run.append((text, file, separator == "|"))
        end, position = found.span(3)
        if piped and separator != "|":
            break
    return run, end


def expand(text: str, value_of: Callable[[str], str]) -> list[str]:
    """A plain command's words, before they split at the blanks that variables hold."""
    if "'" not in text and '"' not in text and "$" not in text:
        return text.split()

    def part(found: re.Match[str]) -> str:
        literal, quoted, variable = found.groups()
        if variable:
            return words.unquoted_value(value_of(variable[1:]))
        if quoted and "$" in quoted:
            return _VARIABLES.sub(lambda name: value_of(name[0][1:]), quoted)
        return literal or quoted or ""

    return [_PARTS.sub(part, word) for word in _WORDS.findall(text)]
