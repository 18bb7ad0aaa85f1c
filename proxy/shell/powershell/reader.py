"""Walk a script's parse tree, and hand each command that it would run to a handler."""

from collections.abc import Iterator, Sequence

import tree_sitter_powershell
from tree_sitter import Language, Node

from proxy.shell import paths
from proxy.shell.bash.reader import CommandHandler
from proxy.shell.bash.scope import Scope
from proxy.shell.command import FETCHED, MANY, OWN_JOB, UNKNOWN, Command
from proxy.shell.limits import WorkLimit
from proxy.shell.parsing import Tree
from proxy.shell.powershell import cmdlets
from proxy.shell.powershell.cmdlets import untold
from proxy.shell.powershell.parameters import Value
from proxy.shell.powershell.prepare import NEXT_WORD, WRITES, prepare
from proxy.shell.windows import places

_POWERSHELL = Language(tree_sitter_powershell.language())
_BLOCKS = frozenset({"statement_block", "script_block_expression", "script_block"})
_LISTS = frozenset(
    {"array_expression", "array_literal_expression", "parenthesized_expression", "sub_expression"}
    | {"statement_list", "pipeline", "hash_literal_expression", "hash_literal_body", *_BLOCKS}
)
"""Nodes whose value is that of all their parts."""
_LOOPS = frozenset({"for_statement", "foreach_statement", "while_statement", "do_statement"})
_STAND_FOR_OWNER = frozenset({"fullname", "path", "pspath", "providerpath", "guid"})
_AUTOMATIC = {
    "home": "~",
    "true": "True",
    "false": "False",
    "profile": "~/Documents/PowerShell/profile.ps1",
    FETCHED: FETCHED,
}


def _inner(node: Node) -> Node:
    """Past the levels of precedence that only hold one another."""
    while node.child_count == 1 and (child := node.children[0]).is_named:
        node = child
    return node


class Reader:
    def __init__(
        self, source: str, scope: Scope, handler: CommandHandler, limit: WorkLimit
    ) -> None:
        limit.spend(len(source))
        text, whole = prepare(source, limit)
        self._tree = Tree(_POWERSHELL, f"{text}\n")
        self._text = self._tree.text
        self._scope = scope
        self._handler = handler
        self._limit = limit
        self._variables: dict[str, Value] = {}
        self._in_branch: list[str] = []
        """Variables that were given a scratch path there. Afterwards they may be empty."""
        untold_script = source.strip() in (UNKNOWN, MANY)
        if not whole or untold_script or (self._tree.root.has_error and text.strip()):
            handler.unreadable()

    def read(self, _: str) -> str:
        self._value(self._tree.root)
        return UNKNOWN

    def run(self, words: Sequence[str], piped: Value = ()) -> Value:
        scope = self._scope
        self._limit.spend(sum(map(len, words)))
        command = Command(words, "\n".join(piped), scope.folder, scope.repeated)
        return [self._handler.run(command, scope).rstrip("\n")]

    def enter(self, folder: str) -> None:
        scope = self._scope
        scope.enter(folder)
        if scope.branching or self._handler.may_be_missing(scope.folder):
            scope.sure_of_folder = False

    def write(self, file: str, content: Value) -> None:
        path = paths.resolve(places.path(file), self._scope.folder)
        self._handler.write(path, "".join(f"{line}\n" for line in content), self._scope)

    def _value(self, node: Node) -> Value:
        node = _inner(node)
        match node.type:
            case "verbatim_string_characters":
                return [self._text(node)[1:-1].replace("''", "'")]
            case "variable" | "braced_variable":
                return self._variable(self._name(node))
            case "type_literal" | "simple_name" | "decimal_integer_literal":
                return [self._text(node)]
            case "parenthesized_expression" | "array_expression" if node.named_child_count == 1:
                # `prepare` adds brackets, and has bounded the depth of the script's own.
                return self._value(node.named_children[0])
            case "additive_expression":
                return self._sum(node)
        with self._limit.deeper():
            value = self._compound(node)
        self._limit.spend(len(value))
        return value

    def _compound(self, node: Node) -> Value:
        parts = node.named_children
        match node.type:
            case "command":
                return self._command(node, ())
            case "pipeline_chain":
                return self._pipeline(parts)
            case "assignment_expression":
                self._assign(parts[0], self._value(parts[-1]), adds=self._text(parts[1]) != "=")
                return ()
            case "member_access":
                owner = self._value(parts[0])
                member = self._text(parts[-1]).lower()
                is_same = member in _STAND_FOR_OWNER or (member == "id" and owner == [OWN_JOB])
                return owner if is_same else untold(owner)
            case "invokation_expression" | "invokation_foreach_expression":
                return self._call(parts)
            case "hash_entry":
                # As the parameter that it becomes when the table is splatted.
                key, value = "".join(self._value(parts[0])), self._value(parts[-1])
                return [f"-{key}:{word}" for word in value]
            case "cast_expression":
                return self._value(parts[-1])
            case "foreach_statement" if len(parts) > 2:
                self._assign(parts[-3], self._value(parts[-2]), adds=False)
                parts = parts[-1:]
        return self._block(node.type, parts)

    def _block(self, kind: str, parts: Sequence[Node]) -> Value:
        """Each branch counts as taken, and each block as run where it stands."""
        scope = self._scope
        before = scope.repeated, scope.branching
        scope.repeated |= kind in _LOOPS
        scope.branching |= kind in _BLOCKS or (kind == "pipeline" and len(parts) > 1)
        assigned = len(self._in_branch)
        words = [word for part in parts for word in self._value(part)]
        scope.repeated, scope.branching = before
        while kind in _BLOCKS and len(self._in_branch) > assigned:
            name = self._in_branch.pop()
            self._variables[name] = [*self._variables[name], UNKNOWN]
        return words if kind in _LISTS else untold(words)

    def _name(self, variable: Node) -> str:
        name = self._text(variable).strip().strip("${}").lower()
        return "_" if name == "psitem" else name.removeprefix("script:").removeprefix("global:")

    def _variable(self, name: str) -> Value:
        if name in self._variables:
            self._limit.spend(sum(map(len, self._variables[name])))
            return self._variables[name]
        if name == "pwd":
            return self.run(["pwd"])
        if name.startswith("env:"):
            return [places.variable(name[4:])]
        return [_AUTOMATIC.get(name, UNKNOWN)]

    def _assign(self, target: Node, value: Value, *, adds: bool) -> None:
        name = self._name(_inner(target)).rpartition("]$")[2]
        if adds:
            value = untold(value)
        elif self._scope.branching:
            value = [*dict.fromkeys([*self._variables.get(name, ()), *value])]
        if name != UNKNOWN:
            self._variables[name] = value or untold()
            if any(map(self._handler.is_scratch, value)):
                self._in_branch.append(name)

    def _sum(self, node: Node) -> Value:
        terms = []
        while node.type == "additive_expression" and node.named_child_count > 1:
            terms.append(node.named_children[-1])
            node = _inner(node.named_children[0])
        values = [self._value(term) or untold() for term in [node, *reversed(terms)]]
        # The longest list gives a text for each of its items.
        longest = max(values, key=len)
        fixed = [it if len(it) == 1 or it is longest else untold(it) for it in values]
        self._limit.spend(len(longest) * sum(len(it[0]) + 1 for it in fixed))
        return ["".join(word if it is longest else it[0] for it in fixed) for word in longest]

    def _call(self, parts: Sequence[Node]) -> Value:
        owner, listed = self._value(parts[0]), parts[-1].named_children
        arguments = [self._value(it) for each in listed for it in each.named_children]
        return cmdlets.call(self, self._text(parts[1]), owner, arguments)

    def _pipeline(self, stages: Sequence[Node]) -> Value:
        scope, piped = self._scope, self._value(stages[0])
        repeated, outer = scope.repeated, self._variable("_")
        scope.repeated = True
        for stage in stages[1:]:
            self._variables["_"] = piped = piped or untold()
            piped = self._command(stage, piped) if stage.type == "command" else self._value(stage)
        scope.repeated, self._variables["_"] = repeated, outer
        return piped

    def _command(self, node: Node, piped: Value) -> Value:
        words = self._words(node)
        name = next(words, ())
        arguments: list[Value] = []
        files: list[str] = []
        for value in words:
            if value == [WRITES]:
                files += next(words, ())
            else:
                arguments.append(value)
        # A block has been read, and is no name.
        if self._text(node).startswith("run ({"):
            name = ()
        output = [it for each in name for it in cmdlets.invoke(self, each, arguments, piped)]
        for file in files:
            self.write(file, output)
        return output

    def _words(self, command: Node) -> Iterator[Value]:
        for elements in command.named_children[1:]:
            for element in elements.named_children:
                if element.type != "command_argument_sep":
                    value = self._value(element)
                    if len(value) == 1:
                        yield from ([word] for word in value[0].split(NEXT_WORD))
                    elif value and value[0] == "@":
                        yield from ([word] for word in value[1:])
                    else:
                        yield value
