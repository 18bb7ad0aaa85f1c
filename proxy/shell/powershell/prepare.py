"""Respell a script in the part of the language that tree-sitter-powershell reads well.

That grammar knows expressions and statements, but fails on everyday arguments such as `--tag=next`,
`a,b`, `--` and `$HOME\\docs`. So each command becomes `run` and an expression for each word,
and a string that expands becomes a sum: `ri $HOME\\a` is `run ('ri') ($HOME+'\\a')`.
Literal words in a row share one string, since each expression is dear to parse.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from proxy.shell.command import FETCHED, MANY, UNKNOWN
from proxy.shell.limits import UnreadableError, WorkLimit

WRITES = "\ufdd8"
"""Stands for `>`, before the name of a file."""
NEXT_WORD = "\ufdd9"
"""Parts the words that share a string."""

_TOKEN = 24
"""What a token costs to read, in characters of bash: each is a dozen nodes deep."""
_MARK = f"[{UNKNOWN}{MANY}{FETCHED}]"
_VARIABLE = re.compile(rf"\$(?:\{{[^}}]*+\}}|\w++(?::\w++)?|[?$^])|{_MARK}(?:env:\w++)?")
_BLANK = re.compile(r"(?:[^\S\n]|`\r?\n|<#.*?(?:#>|\Z)|#[^\n]*+)++", re.DOTALL)
_SEPARATOR = re.compile(r"&&|\|\|?|[;\n]")
_KEYWORD = re.compile(
    r"(?:if|elseif|else|for|foreach|while|do|until|switch|default|try|catch|finally|trap|param"
    r"|function|filter|class|enum|begin|process|end|return|throw|exit|break|continue)(?![\w.-])",
    re.IGNORECASE,
)
_CLAUSES = re.compile(r"switch(?=\s*+[-(])|(?:class|enum)(?=[ \t]++\w)", re.IGNORECASE)
_BETWEEN_CLAUSES = re.compile(r"[;,\n]|\(\s*+\)")
_LABEL = re.compile(r":\w++|(?i:break|continue)[ \t]++\w++")
_PLAIN_WORD = re.compile(r"([\w./\\:=*-]++)(?:[ \t]++(?=[\w$'\"-])|(?=[\r\n;|]))")
_BEFORE_COMMAND = frozenset({"=", "in", "return", "throw"})
_COMMAND = re.compile(
    r"(?P<calls>&|\.(?=\s))|(?![\w-]++\s*+=|\d[\d.]*+\w?\w?(?!\w)(?<!7z))[\w.\\/~%?]"
)
_OPERATOR = re.compile(r"(?P<number>\d\w*+)|[\w-]++|\?\?=?|\?\.|::|[*/%]=|.", re.DOTALL)
# Either side of `?:` or `??` may be the value, as in a list. No rule turns on arithmetic.
_RESPELLED = {"?": ",", ":": ",", "??": ",", "??=": "+=", "?.": ".", "/": " / ", "*": " * "}
_REDIRECT = re.compile(r"[\d*]?>(?:(&\d)|>?)")
_BARE = re.compile(rf"(?:`[^\r\n]|[^\s`'\"$(){{}};|&,{_MARK[1:]}|\$(?![\w{{(?$^]))++")
_MEMBER = re.compile(r"(?:\.|::)\w++")
_SPLAT = re.compile(r"@(\w++)(?![^\s;|)}])")
_OPENER = re.compile(r"[$@]?\(|@?\{")
_LITERAL = re.compile(r"'((?:[^']|'')*+)'|@'\r?\n(.*?)^'@", re.DOTALL | re.MULTILINE)
_EXPANDS = re.compile(r'"|@"\r?\n')
_IN_STRING = {
    '"': re.compile(rf'(?:`.|""|[^`"${_MARK[1:]}|\$(?![\w{{(?$^]))++', re.DOTALL),
    '"@': re.compile(rf'(?:`.|(?<!\n)"|"(?!@)|[^`"${_MARK[1:]}|\$(?![\w{{(?$^]))++', re.DOTALL),
}
_ESCAPE = re.compile(r'`(.)|"(")', re.DOTALL)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t"}
_CLOSERS = {"(": ")", "{": "}", "[": "]"}
_CURLY_QUOTES = str.maketrans("\u2018\u2019\u201a\u201b\u201c\u201d\u201e", "'" * 4 + '"' * 3)
"""PowerShell takes each for the straight one."""


def prepare(source: str, limit: WorkLimit) -> tuple[str, bool]:
    """The script, and whether all of it could be read. It ends where it could not."""
    if WRITES in source or NEXT_WORD in source or "\0" in source:
        raise UnreadableError("holds a reserved character")
    scanner = _Scanner(source.translate(_CURLY_QUOTES), limit)
    return scanner.code(""), not scanner.broken


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda it: _LETTERS.get(it[1], it[1] or it[2]), text)


def _shared(words: list[str]) -> Iterator[str]:
    for is_literal, row in groupby(words, lambda word: bool(_LITERAL.fullmatch(word))):
        if is_literal:
            yield f"'{NEXT_WORD.join(word[1:-1] for word in row)}'"
        else:
            yield from row


class _Scanner:
    def __init__(self, source: str, limit: WorkLimit) -> None:
        self._source = source
        self._limit = limit
        self._at = 0
        self.broken = False

    def _sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self._source, self._at)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self._sees(pattern):
            self._limit.spend(_TOKEN)
            self._at = found.end()
        return found

    def _next(self) -> str:
        return self._source[self._at : self._at + 1]

    def _give_up(self) -> None:
        self.broken, self._at = True, len(self._source)

    def code(self, closer: str) -> str:
        """Statements, up to this bracket. In square ones, a word is a type's name."""
        out: list[str] = []
        starts, piped = closer != "]", False
        while self._next() not in (closer, ""):
            if self._take(_BLANK):
                out.append(" ")
            elif found := self._take(_SEPARATOR):
                if not (piped and found[0] == "\n"):
                    out.append(found[0])
                    starts, piped = True, found[0] in ("|", "&&", "||")
            elif starts and self._take(_CLAUSES):
                out.append(self._clauses())
            elif starts and self._take(_LABEL):
                out.append("1;")
            elif starts and (piped or not self._sees(_KEYWORD)) and self._sees(_COMMAND):
                out.append(self._command())
                starts = piped = False
            elif self._next() == "&" or self._sees(_REDIRECT):
                out.append(";" if self._next() == "&" else "| " + self._command("echo"))
                self._at += out[-1] == ";"
                starts = True
            else:
                out.append(text := self._operand() or self._operator())
                starts = text.lower() in _BEFORE_COMMAND or text.startswith("{")
                if text.lower() == "param":
                    self._take(_BLANK)
                    out.append(f"{self._operand()}\n")
                    starts = True
                piped = False
        self.broken |= self._next() != closer
        self._at += 1
        return "".join(out)

    def _clauses(self) -> str:
        """A `switch`, class or enum, as a list of its words and blocks. No word is a command."""
        words = self._words_until("{")
        with self._limit.deeper():
            words += self._words_until("}")
        return f"$({';'.join(f'({word})' for word in words or ['1'])})\n"

    def _words_until(self, bracket: str) -> list[str]:
        words = []
        while self._next() != bracket and not self.broken:
            if self._take(_BLANK) or self._take(_BETWEEN_CLAUSES):
                continue
            if word := self._word():
                words.append(word)
            else:
                self._give_up()
        self._at += 1
        return words

    def _operator(self) -> str:
        found = self._take(_OPERATOR)
        if found is None or found["number"]:
            return "1"
        return self._group("[") if found[0] == "[" else _RESPELLED.get(found[0], found[0])

    def _group(self, opener: str) -> str:
        closer = _CLOSERS[opener[-1]]
        with self._limit.deeper():
            inside = self.code(closer)
        # The grammar wants something in a block.
        is_empty = opener in ("{", "$(") and not inside.strip()
        return opener + ("$null" if is_empty else inside) + closer

    def _operand(self) -> str:
        """A string, a variable or a group, if one stands here."""
        if found := self._take(_LITERAL):
            return found[0] if found[2] is None else _quoted(found[2])
        if found := self._take(_EXPANDS):
            return self._string('"' if found[0] == '"' else '"@')
        if found := self._take(_OPENER):
            return self._group(found[0])
        if self._source.startswith(("'", "@'"), self._at):
            self._give_up()
        return self._variable()

    def _variable(self) -> str:
        """A mark is what an outer shell made of a variable, or of the `$env` in one."""
        found = self._take(_VARIABLE)
        if found is None or found[0].startswith("$"):
            return found[0] if found else ""
        return f"${found[0][1:]}" if found[0][1:] else f"${{{found[0]}}}"

    def _string(self, closer: str) -> str:
        parts = ["''"]
        while True:
            if text := self._take(_IN_STRING[closer]):
                parts.append(_quoted(_unescaped(text[0])))
            elif self._source.startswith("$(", self._at):
                parts.append(self._operand())
            elif variable := self._variable():
                parts.append(variable)
            else:
                break
        if self._source.startswith(closer, self._at):
            self._at += len(closer)
        else:
            self._give_up()
        if len(parts) == 2 and parts[1].startswith("'"):
            return parts[1]
        return f"({'+'.join(parts)})"

    def _command(self, *start: str) -> str:
        words = [*map(_quoted, start)]
        if (found := self._sees(_COMMAND)) and found["calls"]:
            self._at += 1
        while True:
            while found := self._take(_PLAIN_WORD):
                words.append(_quoted(found[1]))
            if self._take(_BLANK):
                continue
            if found := self._take(_REDIRECT):
                words += [] if found[1] else [_quoted(WRITES)]
            elif found := self._take(_SPLAT):
                words.append(f"'@',${found[1]}")
            elif word := self._list():
                words.append(word)
            else:
                return "run" + "".join(f" ({word})" for word in _shared(words))

    def _list(self) -> str:
        items = []
        while item := self._word():
            items.append(item)
            self._take(_BLANK)
            if self._next() != ",":
                break
            self._at += 1
            self._take(_BLANK)
        return items[0] if len(items) == 1 else ",".join(f"({item})" for item in items)

    def _word(self) -> str:
        parts: list[str] = []
        while True:
            is_group = self._sees(_OPENER) and self._next() != "$"
            if is_group and parts:
                break
            if operand := self._operand():
                parts.append(operand + self._members())
                if is_group:
                    break
            elif bare := self._take(_BARE):
                parts.append(_quoted(_unescaped(bare[0])))
            else:
                break
        return "+".join(parts)

    def _members(self) -> str:
        out = []
        while (member := self._take(_MEMBER)) or self._next() == "[":
            out.append(member[0] if member else self._operator())
            if self._next() == "(":
                out.append(self._operand())
        return "".join(out)
