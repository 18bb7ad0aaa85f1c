"""Walk a script's parse tree, and hand each command that it would run to a handler."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import tree_sitter_bash
from tree_sitter import Language, Node

from proxy.shell import paths
from proxy.shell.bash import words
from proxy.shell.bash.doubts import Doubts
from proxy.shell.bash.functions import Functions, follows_condition
from proxy.shell.bash.prepare import TEXT, prepare
from proxy.shell.bash.scope import Scope
from proxy.shell.bash.values import SUBSHELLS, Values
from proxy.shell.command import FETCHED, MANY, UNKNOWN, Command
from proxy.shell.limits import WorkLimit
from proxy.shell.parsing import Tree

_BASH = Language(tree_sitter_bash.language())
_LOOPS = frozenset({"for_statement", "c_style_for_statement", "while_statement"})
_BRANCHES = frozenset({"if_statement", "case_statement", *_LOOPS})
# `&` is how `prepare` spells a pipe.
_PIPES = frozenset({"&", "|", "|&"})
_BARE_WORDS = re.compile(r"[\w./-]++(?: [\w./:=+@%-]++)*+", re.ASCII)


class CommandHandler(Protocol):
    def run(self, command: Command, scope: Scope) -> str:
        """Take a command, and return what it would print."""

    def write(self, path: str, content: str, scope: Scope) -> None: ...

    def is_scratch(self, path: str) -> bool: ...

    def may_be_missing(self, folder: str) -> bool: ...

    def read(self, path: str) -> str: ...

    def unreadable(self) -> None: ...


class Reader:
    def __init__(
        self, source: str, scope: Scope, handler: CommandHandler, limit: WorkLimit
    ) -> None:
        limit.spend(len(source))
        prepared = prepare(source, limit)
        self._tree = Tree(_BASH, prepared.text + "\n")
        self._text = self._tree.text
        self._scope = scope
        self._handler = handler
        self._limit = limit
        self._values = Values(self._tree, scope, limit, self._substitute)
        self._functions = Functions(self._tree, scope, limit, self._statement)
        self._stdin = ""
        self._programs: set[str] = set()
        """The variables that have named a program."""
        self._scratch_variables: list[str] = []
        if prepared.broken or self._tree.root.has_error:
            # Read on: a shell runs the lines before a syntax error, and one may deserve a denial.
            handler.unreadable()

    def read(self, stdin: str) -> str:
        """Walk the whole script, and return what it would print."""
        return self._statement(self._tree.root, stdin)

    def _statement(self, node: Node, stdin: str) -> str:
        self._stdin = stdin
        kind = node.type
        if kind == "command":
            if _BARE_WORDS.fullmatch(text := self._text(node)):  # Nothing in it expands.
                return self._run(text.split(), stdin)
            return self._each_way(partial(self._command, node, (), stdin), node)
        if kind == "redirected_statement":
            return self._redirected(node, stdin)
        if kind == "variable_assignment":
            self._each_way(partial(self._assign, node), node)
        elif kind == "function_definition":
            return self._functions.define(node, stdin)
        elif kind == "file_redirect":
            return self._each_way(lambda: self._redirect([node], stdin)[0], node)
        elif kind == "unset_command":
            self._scope.follow(self._text(node).split(), stdin)
            self._block(node, stdin)
        elif node.child_count:
            return self._block(node, stdin)
        elif kind == "comment" or (kind in ("word", "regex") and "$(" in self._text(node)):
            # Comments are gone by now, so the grammar has misread something.
            self._handler.unreadable()
        return ""

    def _each_way(self, read: Callable[[], str | None], node: Node) -> str:
        return self._scope.each_way(read, node.end_byte - node.start_byte, self._limit)

    def _block(self, node: Node, stdin: str) -> str:
        """Any node that holds others: each branch counts as taken."""
        scope, kind = self._scope, node.type
        folder, repeated, branching = scope.folder, scope.repeated, scope.branching
        sure = scope.sure_of_folder
        doubts = Doubts(self._tree, scope, self._scratch_variables, self._handler.may_be_missing)
        if kind == "for_statement":
            self._loop_over(node)
        scope.repeated |= kind in _LOOPS
        scope.branching |= kind in _BRANCHES
        printed: list[str] = []
        piped = None
        with self._limit.deeper(), self._functions.of(node):
            for child in node.children:
                if child.is_named:
                    doubts.before(child)
                    printed.append(self._statement(child, stdin if piped is None else piped))
                    doubts.after(child)
                    piped = None
                elif child.type in _PIPES and printed:
                    piped = printed.pop()
        scope.repeated, scope.branching = repeated, branching
        doubts.close(lasts=kind not in _BRANCHES and kind not in SUBSHELLS)
        if kind in SUBSHELLS:
            scope.folder, scope.sure_of_folder = folder, sure
        return "".join(printed)

    def _loop_over(self, loop: Node) -> None:
        if variable := loop.child_by_field_name("variable"):
            listed = loop.children_by_field_name("value")
            items = self._values.split(self._values.joined(listed) or [self._values.variable("@")])
            self._set(self._text(variable), UNKNOWN)
            self._scope.offer(self._text(variable), items)

    def _redirected(self, node: Node, stdin: str) -> str:
        body, *redirects = node.named_children
        if body.type == "negated_command":
            body = body.named_children[0]
        if body.type == "command":
            return self._each_way(partial(self._command, body, redirects, stdin), node)
        if body.type == "file_redirect":
            return self._each_way(partial(self._empty, [body, *redirects], stdin), node)
        ways: list[tuple[str, list[str], list[str]]] = []
        self._each_way(lambda: ways.append(self._redirect(redirects, stdin)), node)
        given, _, strays = ways[0]
        if strays:
            self._handler.unreadable()
        files = [file for _, written, _ in ways for file in written]
        return self._finish(files, self._statement(body, given))

    def _empty(self, redirects: Sequence[Node], stdin: str) -> str:
        return self._finish(self._redirect(redirects, stdin)[1], "")

    def _command(self, node: Node, outer: Sequence[Node], stdin: str) -> str:
        children = node.children
        if "\n" in self._text(node):
            self._check_one_line(children)
        redirects, settings, arguments = [], [], []
        for child in children:
            kind = child.type
            if kind == "file_redirect":
                redirects.append(child)
            elif kind == "variable_assignment":
                settings.append(child)
            else:
                arguments.append(child)
        if settings and arguments and "\n" in self._gap(settings[-1], arguments[0]):
            # The grammar joins a line of assignments to the command on the next.
            for setting in settings:
                self._assign(setting)
            settings.clear()
        expanded = self._words(arguments)
        files: list[str] = []
        if redirects or outer:
            stdin, files, strays = self._redirect([*redirects, *outer], stdin)
            expanded += strays
        for setting in settings:
            # A setting before a command is not kept, and only `eval` reads on in this scope.
            if expanded and expanded[0] != "eval":
                self._block(setting, stdin)
            else:
                self._assign(setting)
        return self._finish(files, self._run(expanded, stdin) if expanded else "")

    def _check_one_line(self, children: Sequence[Node]) -> None:
        """A line break between a command's words means that the grammar ran two lines together."""
        for before, after in itertools.pairwise(children):
            if before.type != "variable_assignment" and "\n" in self._gap(before, after):
                self._handler.unreadable()

    def _gap(self, before: Node, after: Node) -> str:
        return self._tree.between(before.end_byte, after.start_byte + 1)

    def _run(self, expanded: Sequence[str], stdin: str) -> str:
        scope = self._scope
        if expanded[0] in scope.functions and expanded[0] not in scope.undefined:
            return scope.functions[expanded[0]](expanded, stdin, scope)
        output = self._handler.run(Command(expanded, stdin, scope.folder, scope.repeated), scope)
        scope.follow(expanded, stdin)
        return output

    def _redirect(self, nodes: Sequence[Node], stdin: str) -> tuple[str, list[str], list[str]]:
        """The input, the files written, and the arguments that came after a redirection."""
        files, strays = [], []
        for node in nodes:
            targets = node.children_by_field_name("destination")
            if node.type != "file_redirect" or not targets:
                self._block(node, stdin)
                continue
            self._check_one_line(node.children)
            operator = self._tree.between(node.start_byte, targets[0].start_byte).strip()
            target, *rest = self._values.joined(targets)
            strays += self._values.split(rest)
            if target.startswith(TEXT):
                stdin = words.as_one(target[1:])
            elif operator.endswith("&") and target.isdigit():
                continue
            elif ">" in operator:
                files += [self._path(word) for word in self._values.split([target])]
            else:
                stdin = self._handler.read(self._path(words.as_one(target)))
        return stdin, files, strays

    def _path(self, word: str) -> str:
        return paths.resolve(word, self._scope.folder)

    def _finish(self, files: Sequence[str], output: str) -> str:
        for path in files:
            self._handler.write(path, output, self._scope)
        return output

    def _assign(self, node: Node) -> None:
        target, operator, *values = node.children
        value = words.as_one("".join(map(self._values.of, values)))
        if target.type != "variable_name" or operator.type != "=":
            self._statement(target, "")
            value = FETCHED if FETCHED in value else UNKNOWN
        name, value = self._text(target).partition("[")[0], value.replace(MANY, UNKNOWN)
        self._set(name, value, maybe=follows_condition(self._tree, node))

    def _set(self, name: str, value: str, *, maybe: bool = False) -> None:
        if name in self._programs and value != self._scope.value(name):
            # In a loop or a function, the earlier use may come round again with this value.
            self._handler.unreadable()
        self._scope.assign(name, value, maybe=maybe)
        if self._handler.is_scratch(value):
            self._scratch_variables.append(name)

    def _words(self, nodes: Sequence[Node]) -> list[str]:
        if nodes and (name := self._text(nodes[0]).strip('"')).startswith("$"):
            self._programs.add(name.strip("${}"))
        return self._values.split(self._values.joined(nodes))

    def _substitute(self, node: Node) -> str:
        """What the commands inside a word print. They read the input of the one they are in."""
        stdin = self._stdin
        printed = self._block(node, stdin)
        self._stdin = stdin
        return printed
