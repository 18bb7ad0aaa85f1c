"""Find the calls that a program makes, each with what is known of its arguments."""

import re
from collections import deque
from collections.abc import Callable

from proxy.shell import paths
from proxy.shell.command import FETCHED, UNKNOWN
from proxy.shell.inline import values
from proxy.shell.inline.tokens import JAVASCRIPT, Language, Token, read_tokens, unquote
from proxy.shell.inline.values import UNTOLD, Arguments, Call, Value, one, untold
from proxy.shell.limits import WorkLimit

_END = Token("symbol", ";")
_ENDS = frozenset({";", "\n"})
_BINDS = frozenset({"=", "in", "of", "+=", ".=", "|="})
_MODIFIERS = frozenset({"if", "unless", "for", "foreach", "while", "or", "and", "do", "end"})
_FILLERS = frozenset({"await", "new", "const", "let", "var", "my", "with", "return"})
_LOOPS = frozenset(
    {"for", "foreach", "forEach", "while", "each", "map", "array_map", "glob", "find", "ARGV", "$_"}
)
_DEFINERS = frozenset({"def", "function", "sub", "const"})
_IMPORTERS = ("require", "__import__", "import")
_RUNS = re.compile("`|%x|qx")
_LONGEST_NAME = 200
_TOKEN = 2
"""What a character of a program costs to read, beside one of a shell's."""


class Program:
    """Branches are not followed: every call counts as made."""

    def __init__(
        self, source: str, language: Language, limit: WorkLimit, is_bare: Callable[[str], object]
    ) -> None:
        """`is_bare` tells the functions that are worth looking for without parentheses."""
        limit.spend(len(source) * _TOKEN)
        self.calls: list[Call] = []
        self.repeats = False
        """It has a loop, or lists files."""
        self.defined: set[str] = set()
        """Its own functions."""
        self._language = language
        self._limit = limit
        self._is_bare = is_bare
        self._variables: dict[str, Value] = {}
        self._aliases: dict[str, str] = {}
        self._read(read_tokens(source, language), statements=True)

    def _read(self, tokens: list[Token], *, statements: bool = False) -> Arguments:
        with self._limit.deeper():
            return self._items(deque(tokens), statements=statements)

    def _items(
        self, rest: deque[Token], *, statements: bool = False, bare: bool = False
    ) -> Arguments:
        """A call without parentheses, which is `bare`, ends with its statement."""
        found = Arguments()
        continues = False
        while rest and not (bare and (rest[0].text in _ENDS or rest[0].text in _MODIFIERS)):
            token, following = rest[0], rest[1].text if len(rest) > 1 else ""
            if token.kind == "symbol" or token.text in _FILLERS or token.text in _DEFINERS:
                if token.text in _DEFINERS:
                    self.defined.add(following)
                continues &= token.text != ","
                rest.popleft()
            elif token.text == "as" and following and found.values:
                self._bind(following, found.values[-1])
                rest.popleft()
            elif following == "as" and token.kind == "name" and len(rest) > 2:
                original, _, alias = (rest.popleft().text for _ in range(3))
                self._aliases[alias] = original
            elif token.kind != "group" and (following in _BINDS or following in (":", "=>")):
                self._named(rest, found, statements=statements)
            elif value := self._sum(rest, found):
                # What no comma parts, such as the two sides of a condition, is one argument.
                joins = continues and not statements
                found.values.append([*found.values.pop(), *value][:256] if joins else value)
                continues = True
        return found

    def _named(self, rest: deque[Token], found: Arguments, *, statements: bool) -> None:
        key, sign = rest.popleft(), rest.popleft().text
        name = unquote(key.text)[1] if key.kind == "string" else key.text
        # After `else:` comes a statement, which may itself assign.
        if statements and len(rest) > 1 and rest[1].text in _BINDS:
            return
        value = self._sum(rest, found)
        found.named[name] = value
        if sign in ("in", "of") or (sign == "=" and statements):
            whole = sign != "=" or not rest or rest[0].text in _ENDS
            self._bind(name, value if whole else [*value, UNKNOWN])
        elif sign in _BINDS and sign != "=":
            self._variables[name] = untold(value)

    def _bind(self, name: str, value: Value) -> None:
        # A path is often built up from `~` or `/`, and an earlier value must not cause a denial.
        earlier = [it for it in self._variables.get(name, ()) if not paths.is_top(it, ".")]
        self._variables[name] = [*dict.fromkeys([*earlier, *value])][:256] if earlier else value

    def _sum(self, rest: deque[Token], found: Arguments) -> Value:
        is_list = bool(rest) and rest[0].text == "["
        value = self._term(rest, found)
        while len(rest) > 1 and rest[0].text in ("+", "/", "%"):
            sign = rest.popleft().text
            is_list |= rest[0].text == "["
            other = self._term(rest, found)
            self._limit.spend(sum(map(len, value)) // 16 + len(value))
            if sign == "%":
                value = values.filled(one(value), other)
            elif sign == "/":
                value = [values.joined([one(value), one(other)])]
            else:
                value = [*value, *other] if is_list else [one(value) + one(other)]
        return value

    def _term(self, rest: deque[Token], found: Arguments) -> Value:
        """A name, string or group, with the members, calls and subscripts that follow it."""
        while rest and rest[0].text in _FILLERS:
            rest.popleft()
        if not rest or rest[0].kind == "symbol":
            return UNTOLD
        token = rest.popleft()
        name = self._aliases.get(token.text, token.text) if token.kind == "name" else ""
        value, receiver, called = self._primary(token, found), UNTOLD, not name
        while True:
            following = rest[0] if rest else _END
            if not called and (arguments := self._arguments(name, rest)):
                name, value = self._call(Call(name, receiver, arguments))
                called = True
            elif following.text == "." and len(rest) > 1 and rest[1].kind == "name":
                rest.popleft()
                member = rest.popleft().text
                self.repeats |= member in _LOOPS
                name, receiver, called = f"{name[-_LONGEST_NAME:]}.{member}", value, False
                is_own = member == "name" and one(value).endswith("XXX")
                value = value if is_own else values.constant(name) or untold(value)
            elif following.text == "[" or (following.text == "{" and name == "$ENV"):
                key = self._read(rest.popleft().inside)
                inner = f"{name}.{min(key.mentions, default=one(key.first))[:_LONGEST_NAME]}"
                value = key.words if name == "Dir" else values.constant(inner) or untold(value)
                called = True
            else:
                if not called:
                    found.mentions.add(name)
                return value

    def _primary(self, token: Token, found: Arguments) -> Value:
        if token.kind == "string":
            return self._string(token.text)
        if token.kind == "group":
            inner = self._read(token.inside, statements=token.text == "{")
            found.named |= inner.named
            return inner.words
        self.repeats |= token.text in _LOOPS
        if token.text.lower() in ("true", "false"):
            return [token.text.lower()]
        value = self._variables.get(token.text) or (FETCHED if FETCHED in token.text else UNKNOWN,)
        self._limit.spend(sum(map(len, value)))
        return value

    def _arguments(self, name: str, rest: deque[Token]) -> Arguments | None:
        """Those of a call of this name, if it is called."""
        if rest and rest[0].text == "(":
            return self._read(rest.popleft().inside)
        if rest and self._language is JAVASCRIPT and rest[0].text.startswith("`"):
            return Arguments([self._string(rest.popleft().text)])
        if not self._language.bare_calls:
            return None
        if rest and rest[0].text == ".":
            return Arguments() if "." in name else None
        if not self._is_bare(name):
            return None
        with self._limit.deeper():
            return self._items(rest, bare=True)

    def _call(self, call: Call) -> tuple[str, Value]:
        """The name that what it returns goes by, and its value."""
        self.calls.append(call)
        if call.name in _IMPORTERS:
            return one(call.arguments.first)[:_LONGEST_NAME].removeprefix("node:"), UNTOLD
        by_id = call.name.endswith((".filter", ".where")) and {"id", "pk"} & {*call.arguments.named}
        return f"{call.name}.one" if by_id else call.name, values.returned(call)

    def _string(self, string: str) -> Value:
        start, text = unquote(string)
        if re.match(self._language.fills, start):
            text = re.sub(self._language.hole, self._hole, text)
        if self._language is not JAVASCRIPT and _RUNS.match(start):
            self.calls.append(Call("system", UNTOLD, Arguments([[text]])))
            return UNTOLD
        return text.split() if start.startswith(("%w", "qw")) else [text]

    def _hole(self, hole: re.Match[str]) -> str:
        self._limit.spend(len(hole[1]) * _TOKEN)
        return one(self._read(read_tokens(hole[1], self._language)).first)
