"""Find the tools that a script for Codex's `exec` calls, and the literal arguments of each."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import tree_sitter_javascript
from tree_sitter import Language, Node

from proxy.shell.parsing import Tree

COMPUTED = object()
"""Stands for a value that is not a literal."""

_JAVASCRIPT = Language(tree_sitter_javascript.language())
_MAX_LITERAL_DEPTH = 8
_NAMES = frozenset(
    {"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"}
)
# Each of these can reach the tools, or a shell, without a call that names it.
_INDIRECT_NAMES = frozenset(
    [
        "tools",
        "globalThis",
        "global",
        "self",
        "window",
        "eval",
        "Function",
        "Reflect",
        "require",
        "process",
        "constructor",
    ]
)
_INDIRECT_SYNTAX = frozenset({"this", "import", "with_statement"})
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}
_ESCAPE = re.compile(
    r"\\(?:u\{0*((?:10|[\da-fA-F])?[\da-fA-F]{1,4})\}|u([\da-fA-F]{4})|x([\da-fA-F]{2})"
    r"|([0-3][0-7]{0,2}|[4-7][0-7]?)|(.))",
    re.DOTALL | re.ASCII,
)
_LETTERS = dict(zip("bfnrtv", "\b\f\n\r\t\v", strict=True)) | dict.fromkeys("\n\u2028\u2029", "")


@dataclass(frozen=True, slots=True)
class ExecScript:
    calls: list[tuple[str, object]]
    """Each `tools.name(argument)`."""
    complete: bool
    """It has no other way to reach a tool."""
    names: set[str]
    """Its identifiers and strings. One that is not complete may call a tool by any of them."""
    has_constants: bool


def read_script(source: str) -> ExecScript:
    tree = Tree(_JAVASCRIPT, source)
    found: list[tuple[str, Node | None]] = []
    names: set[str] = set()
    constants = _Constants(tree)
    complete = not tree.root.has_error
    waiting = [tree.root]
    while waiting:
        node = waiting.pop()
        kind = node.type
        if kind == "call_expression" and (tool := _tool_called(tree, node)):
            arguments = node.children[-1]
            values = _parts(arguments) if arguments.type == "arguments" else []
            found.append((tool, values[0] if values else None))
            waiting.append(arguments)
            continue
        if kind in _NAMES:
            names.add(name := tree.text(node))
            complete &= name not in _INDIRECT_NAMES and "\\" not in name
        elif kind in ("property_identifier", "string_fragment"):
            names.add(name := tree.text(node))
            complete &= name != "constructor"
        elif kind in _INDIRECT_SYNTAX or kind == "import_statement":
            complete = False
        constants.note(node)
        waiting.extend(reversed(node.named_children))
    known = constants.values()
    calls = [(tool, _literal(tree, node, 0, known) if node else {}) for tool, node in found]
    return ExecScript(calls, complete, names, bool(known))


class _Constants:
    """The `const` strings whose names cannot stand for anything else."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._values: dict[str, object] = {}
        self._bindings: Counter[str] = Counter()

    def note(self, node: Node) -> None:
        """A name counts as bound wherever it stands, but as an argument or a field's value."""
        kind, text = node.type, self._tree.text
        if kind in ("identifier", "shorthand_property_identifier_pattern"):
            self._bindings[text(node)] += 1
        elif kind in ("arguments", "pair"):
            self._bindings.subtract(text(it) for it in _parts(node) if it.type == "identifier")
        elif kind == "lexical_declaration" and node.children[0].type == "const":
            for declarator in filter(None, map(_parts, _parts(node))):
                self._values[text(declarator[0])] = _literal(self._tree, declarator[-1], 1, {})

    def values(self) -> Mapping[str, str]:
        return {
            name: value
            for name, value in self._values.items()
            if isinstance(value, str) and self._bindings[name] == 1
        }


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _tool_called(tree: Tree, call: Node) -> str | None:
    function = call.children[0]
    if function.type not in ("member_expression", "subscript_expression"):
        return None
    owner, *_, member = _parts(function)
    if owner.type != "identifier" or tree.text(owner) != "tools":
        return None
    return _key(tree, member)


def _key(tree: Tree, node: Node) -> str | None:
    if node.type == "property_identifier":
        name = tree.text(node)
        return None if "\\" in name else name
    return _unescape(tree.text(node)[1:-1]) if node.type == "string" else None


def _literal(tree: Tree, node: Node, depth: int, constants: Mapping[str, str]) -> object:
    kind = node.type
    if depth > _MAX_LITERAL_DEPTH:
        return COMPUTED
    if kind in _CONSTANTS:
        return _CONSTANTS[kind]
    if kind == "identifier":
        return constants.get(tree.text(node), COMPUTED)
    if kind == "number":
        digits = tree.text(node)
        return int(digits) if digits.isdecimal() and len(digits) < 20 else COMPUTED
    if kind == "string" or _is_plain_template(node):
        return _unescape(tree.text(node)[1:-1])
    if kind == "call_expression" and tree.text(node.children[0]) == "String.raw":
        template = node.children[-1]
        return tree.text(template)[1:-1] if _is_plain_template(template) else COMPUTED
    if kind == "array":
        items = [_literal(tree, item, depth + 1, constants) for item in _parts(node)]
        return COMPUTED if COMPUTED in items else items
    return _object(tree, node, depth, constants) if kind == "object" else COMPUTED


def _is_plain_template(node: Node) -> bool:
    kinds = (child.type for child in node.named_children)
    return node.type == "template_string" and "template_substitution" not in kinds


def _object(tree: Tree, node: Node, depth: int, constants: Mapping[str, str]) -> object:
    """Only the outermost object keeps its other fields when one is computed."""
    fields: dict[str, object] = {}
    for entry in _parts(node):
        if entry.type == "shorthand_property_identifier":
            fields[tree.text(entry)] = constants.get(tree.text(entry), COMPUTED)
            continue
        key = _key(tree, entry.children[0]) if entry.type == "pair" else None
        if key is None or key == "__proto__":
            return COMPUTED
        fields[key] = _literal(tree, _parts(entry)[-1], depth + 1, constants)
    return COMPUTED if depth and COMPUTED in fields.values() else fields


def _unescape(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        *hexadecimal, octal, letter = found.groups()
        if letter:
            return _LETTERS.get(letter, letter)
        return chr(int(octal, 8) if octal else int(next(filter(None, hexadecimal)), 16))

    return _ESCAPE.sub(character, text.replace("\r\n", "\n").replace("\r", "\n"))
