"""What the words in a parse tree expand to, as far as the script's text tells."""

import re
from collections.abc import Callable, Sequence

from tree_sitter import Node

from proxy.shell.bash import words
from proxy.shell.bash.scope import Scope
from proxy.shell.command import FETCHED, MANY, UNKNOWN
from proxy.shell.limits import WorkLimit
from proxy.shell.parsing import Tree

SUBSHELLS = frozenset({"subshell", "command_substitution", "process_substitution"})
# Forms that give the variable's value whenever it has one.
_VARIABLE = re.compile(r"\$\{(\w+|[@*])(?:\}|:?[-?=]|\[[@*]\]\})")
_DEFAULT = re.compile(r"\$\{(\w+):?[-=]([\w./~-]+)\}")
_TRIMMED = re.compile(r"\$\{(\w+)([%#])\2?([\w./-]+)\}")
_ITEM = re.compile(r"\$\{(\w+)\[\$?\w+\]\}")
_EVERY_ITEM = re.compile(r"\$\{?(?:[@*]|\w+\[[@*]\])")


class Values:
    def __init__(
        self, tree: Tree, scope: Scope, limit: WorkLimit, substitute: Callable[[Node], str]
    ) -> None:
        """`substitute` follows the commands inside a node, and returns what they would print."""
        self._tree = tree
        self._text = tree.text
        self._scope = scope
        self._limit = limit
        self._substitute = substitute

    def split(self, values: Sequence[str]) -> list[str]:
        return [word for value in values for word in words.as_many(value, self._limit)]

    def joined(self, nodes: Sequence[Node]) -> list[str]:
        """The nodes' values. The grammar sometimes cuts a word in two, so ones that touch join."""
        values: list[list[str]] = []
        end = -1
        for node in nodes:
            if node.start_byte != end:
                values.append([])
            values[-1].append(self.of(node))
            end = node.end_byte
        return ["".join(parts) for parts in values]

    def of(self, node: Node) -> str:
        """What a word, or a part of one, expands to outside quotes."""
        match node.type:
            case "raw_string":
                return self._text(node)[1:-1]
            case "ansi_c_string":
                return words.unescape_c(self._text(node)[2:-1])
            case "string":
                return self._string(node)
            case "command_name" | "concatenation":
                return "".join(map(self.of, node.children))
            case "array":
                return " ".join(map(self.of, node.named_children))
            case "brace_expression":
                return MANY
            case "process_substitution":
                # Stands for a file, whose content only matters if it was downloaded.
                return FETCHED if FETCHED in self._expansion(node) else UNKNOWN
            case _ if node.child_count:
                return words.unquoted_value(self._expansion(node))
            case _:
                return words.unquoted_text(self._text(node))

    def _string(self, node: Node) -> str:
        at, end = node.start_byte + 1, node.end_byte - 1
        parts = []
        for child in node.named_children:
            if child.type == "string_content":
                continue
            # The grammar counts the blanks before an expansion as part of it.
            text = self._text(child)
            start = child.start_byte + len(text) - len(text.lstrip())
            parts.append(words.unescape_string(self._tree.between(at, start)))
            value = self._expansion(child)
            parts.append(words.unquoted_value(value) if _EVERY_ITEM.match(text) else value)
            at = child.end_byte
        parts.append(words.unescape_string(self._tree.between(at, end)))
        return "".join(parts)

    def _expansion(self, node: Node) -> str:
        kind = node.type
        if kind == "simple_expansion":
            return self.variable(self._text(node).lstrip()[1:])
        printed = self._substitute(node).rstrip("\n")
        if kind in SUBSHELLS or FETCHED in printed:
            self._limit.spend(len(printed))
            return printed
        text = self._text(node).lstrip()
        if text == "${TMPDIR:-/tmp}" and self.variable("TMPDIR") == UNKNOWN:
            return "/tmp"
        if (default := _DEFAULT.fullmatch(text)) and self.variable(default[1]) == UNKNOWN:
            return self._scope.one_of([default[2]])
        if trimmed := _TRIMMED.fullmatch(text):
            value = self.variable(trimmed[1])
            trim = value.removesuffix if trimmed[2] == "%" else value.removeprefix
            return trim(trimmed[3])
        if (item := _ITEM.fullmatch(text)) and (items := self.variable(item[1]).split()):
            return self._scope.one_of(items)
        variable = _VARIABLE.match(text)
        return self.variable(variable[1]) if variable else UNKNOWN

    def variable(self, name: str) -> str:
        value = self._scope.value(name)
        self._limit.spend(len(value))
        return value
