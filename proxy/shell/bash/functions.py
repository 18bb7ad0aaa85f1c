"""A script's own functions. A call of one runs its body, and not the program of that name."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from tree_sitter import Node

from proxy.shell.bash.prepare import MAYBE
from proxy.shell.bash.scope import Scope
from proxy.shell.command import UNKNOWN
from proxy.shell.limits import WorkLimit
from proxy.shell.parsing import Tree

_BRANCHES = ("if_statement", "else_clause", "case_item")
_SEQUENCES = frozenset({"program", "subshell", "compound_statement", "do_group", *_BRANCHES})
_DEFINITION = re.compile(r"\([ \t]*+\)|function\b")
_UNSET = re.compile(r"\bunset\b([^;\n]*+)")
_AFTER_CONDITION = re.compile(rf"{MAYBE}[\s\w{{]*+\Z")
_NEARBY = 80
_NONE = nullcontext()


def follows_condition(tree: Tree, node: Node) -> bool:
    """Whether it stands just after `&&` or `||`."""
    before = tree.between(max(0, node.start_byte - _NEARBY), node.start_byte)
    return _AFTER_CONDITION.search(before) is not None


class Functions:
    """Only those that are sure to be defined count, and only within the block that does so."""

    def __init__(
        self, tree: Tree, scope: Scope, limit: WorkLimit, read: Callable[[Node, str], str]
    ) -> None:
        """`read` follows a statement with its input, and returns what it would print."""
        self._tree = tree
        self._scope = scope
        self._limit = limit
        self._read = read
        self._certain: set[int] = set()
        source = tree.text(tree.root)
        self._any = _DEFINITION.search(source) is not None
        unset = _UNSET.findall(source) if self._any else ()
        self._unset = {name.strip("'\"") for names in unset for name in names.split()}

    def of(self, block: Node) -> AbstractContextManager[None]:
        """While it lasts, the block's functions are known: a trap may name one that comes later."""
        return self._known(block) if self._any and block.type in _SEQUENCES else _NONE

    def define(self, definition: Node, stdin: str) -> str:
        """Its body is checked even if no call of it is seen."""
        scope, name = self._scope, self._name(definition)
        if definition.id in self._certain:
            scope.functions[name] = partial(self._call, definition)
            scope.undefined -= {name}
        folder = scope.folder
        printed = self._call(definition, [name], stdin, Scope(functions=scope.functions))
        if definition.id in self._certain:
            scope.folder = folder
        return printed

    @contextmanager
    def _known(self, block: Node) -> Iterator[None]:
        scope, children = self._scope, block.children
        functions, undefined = scope.functions, scope.undefined
        definitions = {it.id: it for it in children if self._is_certain(it)}
        if definitions and not any(it.type in ("elif_clause", "else_clause") for it in children):
            self._limit.spend(len(functions) + len(definitions) ** 2)
            self._certain.update(definitions)
            later = {self._name(it): partial(self._call, it) for it in definitions.values()}
            scope.undefined |= later.keys() - functions.keys()
            scope.functions = later | functions
        yield
        scope.functions, scope.undefined = functions, undefined

    def _is_certain(self, node: Node) -> bool:
        if node.type != "function_definition" or self._name(node) in self._unset:
            return False
        # `&` is how `prepare` spells a pipe, whose commands run in shells of their own.
        before = self._tree.between(max(0, node.start_byte - _NEARBY), node.start_byte).rstrip()
        after = self._tree.between(node.end_byte, node.end_byte + _NEARBY).lstrip()
        piped = before.endswith("&") or after.startswith("&")
        return not piped and not follows_condition(self._tree, node)

    def _name(self, definition: Node) -> str:
        return self._tree.text(definition.named_children[0])

    def _call(self, definition: Node, words: Sequence[str], stdin: str, caller: Scope) -> str:
        scope = self._scope
        self._limit.spend(definition.end_byte - definition.start_byte + len(caller.functions))
        before = scope.parameters, scope.functions, scope.undefined, scope.way
        scope.parameters, scope.undefined, scope.way = [UNKNOWN, *words[1:]], caller.undefined, None
        # Within itself its name counts as the program's, so recursion ends.
        scope.functions = {name: it for name, it in caller.functions.items() if name != words[0]}
        with self._limit.deeper():
            printed = "".join(self._read(part, stdin) for part in definition.named_children[1:])
        scope.parameters, scope.functions, scope.undefined, scope.way = before
        return printed
