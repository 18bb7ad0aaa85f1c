"""A shortcut for long scripts: commands that are only literal words need no parse tree."""

import re
from collections.abc import Sequence

_WORD = r"""(?:[\w./:=,+@%*?~^-]++|'[^']*+'|"[^"$`\\]*+")++"""
_GRAMMAR = (
    "if|then|elif|else|fi|for|select|while|until|do|done|in|case|esac|function|time|coproc"
    "|export|declare|typeset|local|readonly|unset"
)
_COMMAND = re.compile(
    rf"\s*+(?!(?:{_GRAMMAR})\b|\w+\+?=)({_WORD}(?:[ \t]++{_WORD})*+)[ \t]*+"
    r"(\n|&&|\|\||\|(?!&)|;(?![;&]))",
    re.ASCII,
)
_WORDS = re.compile(_WORD, re.ASCII)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")

Run = list[tuple[Sequence[str], bool]]
"""Each command's words, and whether it pipes into the next."""


def read_run(source: str, position: int) -> tuple[Run, int]:
    """The plain commands that start here, and where the last one ends, before its separator."""
    run: Run = []
    end = position
    while found := _COMMAND.match(source, position):
        text, separator = found.groups()
        if "'" in text or '"' in text:
            words = [_unquote(word) for word in _WORDS.findall(text)]
        else:
            words = text.split()
        run.append((words, separator == "|"))
        end, position = found.span(2)
    return run, end


def _unquote(word: str) -> str:
    return "".join(filter(None, _QUOTED.split(word))) if "'" in word or '"' in word else word
