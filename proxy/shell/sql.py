"""Whether SQL destroys data, read with its server's own quotes and comments."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

_SINGLE, _DOUBLE, _TICKS = r"'[^']*+'?", r'"[^"]*+"?', r"`[^`]*+`?"
_BRACKETS = r"\[[^\]]*+\]?"
_SINGLE_ESCAPED, _DOUBLE_ESCAPED = r"'(?:[^'\\]|\\.)*+'?", r'"(?:[^"\\]|\\.)*+"?'
_DOLLARS = r"(?P<tag>\$(?:[a-z_]\w*+)?\$).*?(?:(?P=tag)|\Z)"
_TRIPLE = r"""(?P<triple>'{3}|"{3})(?:\\.|[^\\])*?(?:(?P=triple)|\Z)"""
_ORACLE = r"\bn?q'(?:\[.*?(?:\]'|\Z)|\{.*?(?:\}'|\Z)|\(.*?(?:\)'|\Z)|!.*?(?:!'|\Z))"

_DASHES, _HASH, _SLASHES = r"--[^\n]*+", r"#[^\n]*+", r"//[^\n]*+"
_BLOCK = r"/\*.*?(?:\*/|\Z)"
_NESTED = r"/\*(?:/\*.*?(?:\*/|\Z)|.)*?(?:\*/|\Z)"

_BACKSLASH = r"\\;|\\[^\n\\]*+"


def _line(start: str) -> str:
    return rf"^[ \t]*+(?:{start})[^\n]*+"


@dataclass(frozen=True)
class Syntax:
    """Patterns, for text in lower case."""

    quoted: tuple[str, ...]
    comments: tuple[str, ...]
    commands: str = _BACKSLASH
    """What the client takes for itself. Each ends a statement."""

    @cached_property
    def tokens(self) -> re.Pattern[str]:
        comments, quoted = "|".join(self.comments), "|".join(self.quoted)
        return re.compile(
            rf"(?:{comments})|(?P<command>{self.commands})|(?P<quoted>{quoted})"
            r"|(?P<word>\w[\w$]*+|[;()=])",
            re.DOTALL | re.MULTILINE,
        )


STANDARD = Syntax((_SINGLE, _DOUBLE, _TICKS), (_DASHES, _BLOCK))
POSTGRES = Syntax((f"e{_SINGLE_ESCAPED}", _SINGLE, _DOUBLE, _DOLLARS), (_DASHES, _NESTED))
DUCKDB = Syntax(POSTGRES.quoted, POSTGRES.comments, _line(r"\.[a-z]"))
SQLITE = Syntax(
    (_SINGLE, _DOUBLE, _TICKS, _BRACKETS), (_DASHES, _BLOCK, _line("#")), DUCKDB.commands
)
MYSQL = Syntax(
    (_SINGLE_ESCAPED, _DOUBLE_ESCAPED, _TICKS),
    # The server runs what is inside `/*! */`.
    (r"--(?!\S)[^\n]*+", _HASH, r"/\*m?!\d*+", _BLOCK),
    r"\\.|//|\$\$",
)
TSQL = Syntax((_SINGLE, _DOUBLE, _BRACKETS), (_DASHES, _NESTED), _line(r"go\b|:[a-z]"))
ORACLE = Syntax(
    (_ORACLE, _SINGLE, _DOUBLE), (_DASHES, _BLOCK), _line(r"(?:prompt|rem|remark)\b|/[ \t]*+$")
)
BIGQUERY = Syntax((_TRIPLE, *MYSQL.quoted), (_DASHES, _HASH, _BLOCK))
CLICKHOUSE = Syntax((*MYSQL.quoted, _DOLLARS), (_DASHES, _HASH, _SLASHES, _NESTED))
SNOWFLAKE = Syntax((_SINGLE_ESCAPED, _DOUBLE, _DOLLARS), (_DASHES, _SLASHES, _BLOCK), _line("!"))
CQL = Syntax((_SINGLE, _DOUBLE, _DOLLARS), (_DASHES, _SLASHES, _BLOCK))
HIVE = Syntax(MYSQL.quoted, (_DASHES, _NESTED), _line("!"))
ANY = (POSTGRES, MYSQL, SQLITE, TSQL)
"""For a client that may be talking to any server."""

_MENTION = re.compile("drop|truncate|delete|update|replace")
_KEYWORDS = frozenset(
    {";", "(", ")", "drop", "truncate", "replace", "delete", "update", "where", "select"}
    | {"grant", "revoke"}
)
# What follows DROP, TRUNCATE or UPDATE where it names a constraint, an event or a function.
_NO_DATA = frozenset({";", "(", "default", "not", "constraint", "on", "or"})
_NO_TABLE = frozenset({"cascade", "restrict", "no", "set", "of", "on", "or", "current_timestamp"})
_AFTER_CONDITION = frozenset({";", ")", "returning"})
_LONGEST_CONDITION = 64
_RUNS_TEXT = frozenset({"exec", "execute", "prepare", "function", "procedure", "sp_executesql"})
_INSIDE = re.compile(r"\A(?:\$\w*+\$|\w*+['\"]++)|(?:\$\w*+\$|['\"])\Z")
_DEEPEST = 3


def is_destructive(text: str, syntaxes: Iterable[Syntax] = ANY) -> bool:
    """DROP, TRUNCATE, or a DELETE or UPDATE with no WHERE, outside strings and comments."""
    lower = text.lower()
    return any(_is_destructive(lower, syntax, _DEEPEST) for syntax in syntaxes)


def _is_destructive(text: str, syntax: Syntax, depth: int) -> bool:
    if not _MENTION.search(text):
        return False
    words, code = [";"], []
    quoted: list[str] = []
    runs_text = False
    for found in syntax.tokens.finditer(f"{text}\n;"):
        kind, word = found.lastgroup, found[0]
        if kind == "command" or word == ";":
            if runs_text or word.startswith("\\gexec"):
                code += quoted
            word, quoted, runs_text = ";", [], False
        elif kind == "quoted":
            quoted.append(word)
        elif kind is None:
            continue
        elif word in _RUNS_TEXT or (word == "do" and words[-1] == ";"):
            runs_text = True
        words.append(word)
    return _destroys([*words, ";"]) or any(
        not depth or _is_destructive(_INSIDE.sub("", each), syntax, depth - 1) for each in code
    )


def _destroys(words: list[str]) -> bool:
    unlimited = [False]  # For each open parenthesis: a change there still lacks its WHERE.
    privileges = False
    for index, word in enumerate(words):
        if word not in _KEYWORDS:
            continue
        before, after = words[index - 1], words[index + 1 : index + 7]
        if word == ";":
            if any(unlimited):
                return True
            unlimited, privileges = [False], False
        elif word in ("grant", "revoke") and before == ";":
            privileges = True
        elif privileges:
            continue
        elif _drops(before, word, after):
            return True
        elif word == "select" or _changes_rows(before, word, after):
            # SQL Server needs no semicolon between statements.
            if unlimited[-1]:
                return True
            unlimited[-1] = word != "select"
        elif word == "where" and unlimited[-1]:
            unlimited[-1] = _is_always_true(iter(words[index + 1 : index + _LONGEST_CONDITION]))
        elif word == "(":
            unlimited.append(False)
        elif word == ")" and len(unlimited) > 1 and unlimited.pop():
            return True
    return False


def _drops(before: str, word: str, after: list[str]) -> bool:
    if word == "replace":
        return before == "or" and after[0] in ("table", "schema", "database")
    return word in ("drop", "truncate") and after[0] not in _NO_DATA


def _changes_rows(before: str, word: str, after: list[str]) -> bool:
    if word == "delete":
        return before in (";", "begin") or after[0] in ("from", "where")
    return word == "update" and after[0] not in _NO_TABLE and (before == ";" or "set" in after)


def _is_always_true(words: Iterator[str]) -> bool:
    """Takes the words of a condition, up to its end."""
    either, both = False, True
    term: list[str] = []
    for word in words:
        if word == "(":
            term.append("true" if _is_always_true(words) else word)
        elif word in ("and", "or") or word in _AFTER_CONDITION:
            both &= term in (["1"], ["true"]) or (term[1:2] == ["="] and term[:1] == term[2:])
            term = []
            if word != "and":
                either, both = either or both, True
            if word in _AFTER_CONDITION:
                break
        else:
            term.append(word)
    return either
