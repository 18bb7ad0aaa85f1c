"""Respell a script in the part of the language that tree-sitter-bash reads well.

That grammar takes quadratic time over long pipelines and here-document lines, runs the line after
a pipeline into it, and misses commands in here-documents and backquotes. So, before it parses:

| written            | becomes                             |
| ------------------ | ----------------------------------- |
| `&&`, `||`, `&`    | `;`, since every branch is checked   |
| a pipe             | `&`, which is then free to mean one |
| `<<END`, `<<<`     | `<`, the mark `TEXT`, and a string  |
| backquotes         | `$( )`                              |
| an escaped letter  | a quoted one                        |
| comments           | nothing                             |
"""

import re
from dataclasses import dataclass
from typing import Self

from proxy.shell.limits import UnreadableError, WorkLimit

TEXT = "\ufdd8"
"""Starts a redirection's word that is the input itself, and not the name of a file."""
MAYBE = ";\t"
"""Comes before a command that runs only if the one before it succeeds, or fails."""
AND, OR, AFTER_CD, BACKGROUND = f"{MAYBE} ", f"{MAYBE}\t", "; \t", ";  \t"
"""The blanks after a `;` keep what it was, for telling whether a `cd` has taken effect."""

_MAX_PIPES_KEPT = 256
_CODE = re.compile(
    r"""\\.|'[^']*+'|\$'(?:[^'\\]|\\.)*+'|"[^"$`\\]*+"|\$\(\(?|\$\{|\$?"|\(\(?|[`')\n]"""
    r"|<<<|<<-?|<>|[<>]&|&>|>\||;;&?|;&|&&|\|[|&]?|[;&]"
    r"|(?<![^\s;&|()])(?:#|(?:case|esac|\[\[?|\]\]|==|=~)(?![^\s;&|()])|\{(?=\S)"
    r"|time(?: -p)?(?= +(?:[({!]|(?:for|while|until|if)\s)))",
    re.DOTALL | re.ASCII,
)
_STRING = re.compile(
    r'\\.|\$\(\(?|\$\{(?!\w+\})|[`"]|\$(?![\w{@*#?$!-])|\$\$', re.DOTALL | re.ASCII
)
_PARAMETER = re.compile(r"""\\.|'[^']*+'|\$\(\(?|\$\{|[`"}]""", re.DOTALL)
_BACKQUOTED = re.compile(r"((?:[^`\\]|\\.)*+)`", re.DOTALL)
_BEFORE_COMMAND = re.compile(r"(?:\A|[;&|(){!\n]|\b(?:if|then|elif|else|while|until|do))\Z")
_CD = re.compile(r"cd(?<![^\s;(]cd) [^;&|\n]*+&&\Z")
_SEPARATORS = {"&&": AND, "||": OR, "&": BACKGROUND, ";": ";", "\n": "\n", "|": "& ", "|&": "& "}
_RESPELLED = {"<<<": f"<{TEXT}", "<>": ">", "\\\n": "", "\\'": '"\'"'}
_DELIMITER = re.compile(r"""[ \t]*((?:[^\s;&|()<>'"\\]|\\.|'[^']*'|"[^"]*")++)""", re.ASCII)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)\"""")


@dataclass(slots=True)
class Prepared:
    text: str = ""
    broken: bool = False
    """Something was left open. What came before it may still run."""


def prepare(source: str, limit: WorkLimit) -> Prepared:
    if TEXT in source or "\0" in source:
        raise UnreadableError("holds a reserved character")
    prepared = Prepared()
    prepared.text = _Scanner(source, prepared, limit).script()
    return prepared


@dataclass(frozen=True, slots=True)
class _HereDocument:
    delimiter: str
    indented: bool
    literal: bool

    @classmethod
    def opened_at(cls, source: str, at: int, *, indented: bool) -> tuple[Self | None, int]:
        """The one whose delimiter stands here, if it can be read, and where the script goes on."""
        found = _DELIMITER.match(source, at)
        if found is None or "$" in found[1]:
            return None, at
        parts = _QUOTED.split(found[1])
        return cls("".join(filter(None, parts)), indented, len(parts) > 1), found.end()

    def body_at(self, source: str, at: int) -> tuple[str, int, bool]:
        """Its text, where the script goes on, and whether a shell would surely end it there."""
        lines: list[str] = []
        while at < len(source):
            end = source.find("\n", at)
            end = len(source) if end < 0 else end
            line = source[at:end].lstrip("\t") if self.indented else source[at:end]
            at = min(end + 1, len(source))
            if line == self.delimiter:
                body = "".join(lines)
                return body, at, not self._ends_inside(body)
            lines.append(f"{line}\n")
        return "".join(lines), at, False

    def _ends_inside(self, body: str) -> bool:
        """The shell joins continued lines first, and may find the end among them."""
        return not self.literal and self.delimiter in body.replace("\\\n", "").split("\n")


class _Scanner:
    def __init__(self, source: str, prepared: Prepared, limit: WorkLimit) -> None:
        self._source = source
        self._prepared = prepared
        self._limit = limit
        self._at = 0
        self._out: list[str] = []
        self._pending: list[tuple[int, _HereDocument]] = []
        """Each with the place in the output where its text belongs."""
        self._pipes_kept = 0

    def script(self) -> str:
        self._code(nested=False)
        self._prepared.broken |= bool(self._pending)
        return "".join(self._out)

    def here_text(self) -> str:
        self._string(here=True)
        return "".join(self._out)

    def _scanner_of(self, source: str) -> "_Scanner":
        self._limit.spend(len(source) // 2)
        return _Scanner(source, self._prepared, self._limit)

    def _next(self, tokens: re.Pattern[str]) -> str:
        """Copy up to the next token and return it; at the end, return nothing."""
        found = tokens.search(self._source, self._at)
        start, end = found.span() if found else (len(self._source),) * 2
        self._out.append(self._source[self._at : start])
        self._at = end
        return self._source[start:end]

    def _code(self, *, nested: bool, commands: bool = True) -> None:
        """Commands, or else an array or arithmetic, up to the end or a closing parenthesis."""
        write = self._out.append
        in_pattern = in_test = False
        while token := self._next(_CODE):
            operators = commands and not in_pattern and not in_test
            if token == "\n" and self._pending:
                self._here_documents()
            if operators and token in _SEPARATORS:
                write(AFTER_CD if token == "&&" and self._follows_cd() else _SEPARATORS[token])
            elif token == ")" and nested and not in_pattern:
                write(token)
                return
            elif token == ")" or token == "esac":
                in_pattern = False
                write(token)
            elif token in (";;", ";&", ";;&") or (token == "case" and self._starts_command(token)):
                in_pattern = commands
                write(token)
            elif token == "]]" or (token == "[[" and self._starts_command(token)):
                in_test = token == "[["
                write(token)
            elif token in ("(", "((") and not in_pattern:
                is_array = self._source[self._at - 2 : self._at] == "=("
                self._parentheses(token, commands=operators and not is_array)
            elif token in ("<<", "<<-") and operators:
                self._open_here_document(indented=token == "<<-")
            elif token in ("[", "==", "=~") and operators:
                # Outside `[[ ]]` these are only words.
                write(f"'{token}'")
            else:
                self._other(token)
        self._prepared.broken |= nested

    def _other(self, token: str) -> None:
        write = self._out.append
        if token in _RESPELLED:
            write(_RESPELLED[token])
            while token == "<<<" and self._source.startswith((" ", "\t"), self._at):
                self._at += 1
        elif token[0] == "\\":
            write(f"'{token[1]}'")
        elif token == "#":
            end = self._source.find("\n", self._at)
            self._at = len(self._source) if end < 0 else end
        elif token == "{" and self._starts_command(token):
            write("''{")
        elif token.startswith("time") and self._starts_command(token):
            pass
        elif token in ("|", "|&"):
            # Left as it is, in a pattern or a test. Were it a pipe after all, many would be slow.
            self._pipes_kept += 1
            if self._pipes_kept > _MAX_PIPES_KEPT:
                raise UnreadableError("too many alternatives")
            write(token)
        else:
            self._prepared.broken |= token == "'"
            self._expansion(token)

    def _starts_command(self, token: str) -> bool:
        start = self._at - len(token)
        before = self._source[max(0, start - 80) : start].rstrip(" \t")
        return _BEFORE_COMMAND.search(before[-8:]) is not None

    def _follows_cd(self) -> bool:
        """A `cd` is taken to succeed."""
        return _CD.search(self._source, max(0, self._at - 256), self._at) is not None

    def _expansion(self, token: str, *, in_string: bool = False) -> None:
        """Follow what this token opens, or copy it if it opens nothing."""
        if token in ("$(", "$(("):
            self._parentheses(token, commands=True)
        elif token in ('"', '$"'):
            self._string(here=False)
        elif token == "${":
            self._parameter()
        elif token == "`":
            self._backquotes(in_string=in_string)
        else:
            self._out.append(token)

    def _parentheses(self, token: str, *, commands: bool) -> None:
        self._out.append(token)
        arithmetic = token.endswith("((")
        # A line that ends inside does not start the here-documents that were opened outside.
        outside, self._pending = self._pending, []
        with self._limit.deeper():
            self._code(nested=True, commands=commands and not arithmetic)
            if arithmetic:
                self._code(nested=True, commands=False)
        outside.extend(self._pending)
        self._pending = outside

    def _string(self, *, here: bool) -> None:
        write = self._out.append
        write('"')
        while (token := self._next(_STRING)) and (here or token != '"'):
            if token in ('"', "$") or (here and token == '\\"'):
                write("".join(f"\\{character}" for character in token))
            elif token != "\\\n":
                self._expansion(token, in_string=not here)
        self._prepared.broken |= not token and not here
        write('"')

    def _parameter(self) -> None:
        self._out.append("${")
        with self._limit.deeper():
            while (token := self._next(_PARAMETER)) and token != "}":
                # Inside double quotes these single ones do not stop a substitution.
                self._prepared.broken |= token[0] == "'" and ("$(" in token or "`" in token)
                self._expansion(token)
        self._out.append(token)

    def _backquotes(self, *, in_string: bool) -> None:
        found = _BACKQUOTED.match(self._source, self._at)
        if found is None:
            self._prepared.broken = True
            return
        self._at = found.end()
        script = re.sub(r'\\([$`\\"])' if in_string else r"\\([$`\\])", r"\1", found[1])
        if script.strip():
            with self._limit.deeper():
                self._out.append(f"$( {self._scanner_of(script).script()}\n)")

    def _open_here_document(self, *, indented: bool) -> None:
        document, self._at = _HereDocument.opened_at(self._source, self._at, indented=indented)
        if document is None:
            self._prepared.broken = True
        else:
            self._pending.append((len(self._out), document))
            self._out.append("")

    def _here_documents(self) -> None:
        for slot, document in self._pending:
            body, self._at, sound = document.body_at(self._source, self._at)
            self._prepared.broken |= not sound
            if document.literal:
                text = '"' + re.sub(r'([$`"\\])', r"\\\1", body) + '"'
            else:
                with self._limit.deeper():
                    text = self._scanner_of(body).here_text()
            self._out[slot] = f"<{TEXT}{text}"
        self._pending.clear()
