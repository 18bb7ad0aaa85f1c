"""Names, strings and brackets: as much of each language as it takes to tell code from text."""

import re
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from proxy.shell.command import FETCHED, MANY, UNKNOWN

_SINGLE, _DOUBLE, _TICKS = (rf"{quote}(?:[^{quote}\\]|\\.)*+{quote}?" for quote in "'\"`")
_ONE_LINE = "|".join(rf"{quote}(?:[^{quote}\\\n]|\\.)*+{quote}?" for quote in "'\"")
_TRIPLE = "|".join(rf"{quote}{{3}}(?:[^\\]|\\.)*?(?:{quote}{{3}}|\\?\Z)" for quote in "'\"")
_BRACKETED = r"(?:\([^)]*+\)?|\{[^}]*+\}?|\[[^\]]*+\]?)"
_HASH, _SLASHES = r"(?<!\$)#[^\n]*+", r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_REGEX = r"(?P<regex>(?:\A|(?<=[(,=:~!&|])|(?<=[(,=:~!&|] )|(?<=if ))/(?:[^/\\\n]|\\.)++/?)"
_HERE = r"<<[<~-]?['\"]?(?P<end>[A-Z]{2,20}+)\b.*?(?:\n[ \t]*+(?P=end)\b|\Z)"
_PART = r"(?:(?!(?P=by))[^\\]|\\.)*+(?P=by)?"
_SUBSTITUTION = (
    rf"\b(?:s|tr|y)(?:(?P<by>[/|#!,@]){_PART}{_PART}|{_BRACKETED}{{2}})|\b(?:m|qr){_BRACKETED}"
)
_QUOTED = re.compile(r"([%A-Za-z]*)('''|\"\"\"|.)(.*?)(?:\2|[)}\]>])?", re.DOTALL)
_ESCAPE = re.compile(r"\\([\\'\"`$nt])")
_UNESCAPED = {"n": "\n", "t": "\t"}


@dataclass(frozen=True)
class Language:
    strings: str
    others: str
    """Comments and regular expressions."""
    hole: str
    """How a string takes in a value."""
    fills: str
    """How a string starts that does."""
    bare_calls: bool = False
    """A call needs no parentheses."""
    joins_with_dot: bool = False
    joins_unmarked: bool = False
    """A string is joined to what stands next to it."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(
            rf"(?P<string>{self.strings})|{self.others}|\\\n|\n(?=[ \t]*+\.)"
            rf"|(?P<name>[\w${UNKNOWN}{MANY}{FETCHED}]++)"
            r"|(?P<symbol>\?\.|->|::|=>|[-+.|=!<>]=|\S|\n)",
            re.DOTALL,
        )


PYTHON = Language(
    rf"[rRbBfF]{{0,2}}(?:{_TRIPLE}|{_ONE_LINE})", _HASH, r"\{([^{}]*+)\}", "[rR]?[fF]"
)
JAVASCRIPT = Language(f"{_ONE_LINE}|{_TICKS}", f"{_SLASHES}|{_REGEX}", r"\$\{([^{}]*+)\}", "`")
RUBY = Language(
    f"{_SINGLE}|{_DOUBLE}|{_TICKS}|%[qQwx]{_BRACKETED}",
    f"{_HASH}|{_REGEX}|{_HERE}",
    r"#\{([^{}]*+)\}",
    '["`]|%[Qx]',
    bare_calls=True,
)
PERL = Language(
    rf"{_SINGLE}|{_DOUBLE}|{_TICKS}|q[qwx]?{_BRACKETED}|<[\w~./-]*+\*[\w./*-]*+>",
    f"{_HASH}|{_SUBSTITUTION}|{_REGEX}|{_HERE}",
    r"(\$\w++(?:\{\w++\})?|\$\{\w++\}|@\w++)",
    '["`]|q[qx]',
    bare_calls=True,
    joins_with_dot=True,
)
PHP = Language(
    f"{_SINGLE}|{_DOUBLE}|{_TICKS}",
    f"{_HASH}|{_SLASHES}|{_HERE}",
    r"\{?(\$\w++)\}?",
    '["`]',
    joins_with_dot=True,
)
AWK = Language(_DOUBLE, rf"{_HASH}|{_REGEX}", "", "(?!)", joins_unmarked=True)


class Token(Struct):
    kind: str
    """`name`, `string`, `regex`, `symbol` or `group`."""
    text: str
    """For a group, its opening bracket. Every way to reach a member is the symbol `.`."""
    inside: list["Token"] = []


def read_tokens(source: str, language: Language) -> list[Token]:
    """Never fails: a bracket that is left open holds all the rest."""
    symbols = {"?.": ".", "->": ".", "::": ".", ".": "+" if language.joins_with_dot else "."}
    levels: list[list[Token]] = [[]]
    for found in language.pattern.finditer(source):
        kind, text = found.lastgroup, found[0]
        if language.joins_unmarked and levels[-1]:
            pair = {kind, levels[-1][-1].kind}
            if "string" in pair and pair <= {"string", "name", "group"}:
                levels[-1].append(Token("symbol", "+"))
        if kind == "symbol" and text in "([{":
            levels[-1].append(group := Token("group", text))
            levels.append(group.inside)
        elif kind == "symbol" and text in ")]}":
            del levels[max(1, len(levels) - 1) :]
        elif kind in ("name", "string", "regex", "symbol"):
            levels[-1].append(Token(kind, symbols.get(text, text)))
    return levels[0]


def unquote(string: str) -> tuple[str, str]:
    """How a string starts, such as `f"`, and its text."""
    found = _QUOTED.fullmatch(string)
    if found is None:
        return "", string
    prefix, quote, text = found.groups()
    if "\\" in text and "r" not in prefix.lower():
        text = _ESCAPE.sub(lambda escape: _UNESCAPED.get(escape[1], escape[1]), text)
    return prefix + quote, text
