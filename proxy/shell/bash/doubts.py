"""Every branch counts as taken, which must not make a path look like scratch work.

A `cd` or an assignment that may have failed or been skipped is doubted wherever a later command
could run without it.
"""

import re
from collections.abc import Callable

from tree_sitter import Node

from proxy.shell.bash.prepare import AFTER_CD, AND, BACKGROUND, OR
from proxy.shell.bash.scope import Scope
from proxy.shell.command import UNKNOWN
from proxy.shell.parsing import Tree

_ALTERNATIVES = frozenset({"elif_clause", "else_clause", "case_item"})
_LEAVES = re.compile(r"(?:\{[^{}]{0,200};\s*)?(?:exit|return)\b")
_PIPE = "&"
"""As `prepare` spells it."""


class Doubts:
    """Follows the statements of one block."""

    def __init__(
        self, tree: Tree, scope: Scope, assigned: list[str], may_be_missing: Callable[[str], bool]
    ) -> None:
        """`assigned` grows by each variable that is given a scratch path."""
        self._tree = tree
        self._scope = scope
        self._assigned = assigned
        self._may_be_missing = may_be_missing
        self._first_folder = self._folder = scope.folder
        self._first_assigned = len(assigned)
        self._end: int | None = None
        self._separator = ""
        self._moved = False
        self._moved_in_chain = False
        self._assigned_before_chain: int | None = None
        """A chain is statements joined by `&&`. What it does is sure only while it lasts."""

    def before(self, statement: Node) -> None:
        scope = self._scope
        if self._end is None:
            return
        self._separator = separator = self._tree.between(self._end, statement.start_byte)
        is_own_shell = self._moved and (_PIPE in separator or BACKGROUND in separator)
        is_other_branch = statement.type in _ALTERNATIVES and scope.folder != self._first_folder
        if is_own_shell or is_other_branch:
            scope.sure_of_folder = False
        if OR in separator and _LEAVES.match(self._tree.text(statement)):
            self._moved_in_chain, self._assigned_before_chain = False, None
        elif not (_PIPE in separator or self._is_joined()):
            self._end_chain()
        if self._assigned_before_chain is None and (OR in separator or AND in separator):
            self._assigned_before_chain = len(self._assigned)

    def after(self, statement: Node) -> None:
        scope = self._scope
        self._moved = scope.folder != self._folder
        self._end, self._folder = statement.end_byte, scope.folder
        if self._moved:
            may_fail = not scope.exits_on_error and self._may_be_missing(scope.folder)
            self._moved_in_chain |= may_fail or self._is_joined()
            scope.sure_of_folder &= OR not in self._separator and _PIPE not in self._separator

    def close(self, *, lasts: bool) -> None:
        """What a branch or a subshell has done may not last."""
        self._end_chain()
        if not lasts:
            self._scope.sure_of_folder &= self._scope.folder == self._first_folder
            self._doubt_from(self._first_assigned)

    def _is_joined(self) -> bool:
        return AND in self._separator or AFTER_CD in self._separator

    def _end_chain(self) -> None:
        self._scope.sure_of_folder &= not self._moved_in_chain
        if self._assigned_before_chain is not None:
            self._doubt_from(self._assigned_before_chain)
        self._moved_in_chain, self._assigned_before_chain = False, None

    def _doubt_from(self, start: int) -> None:
        for name in self._assigned[start:]:
            self._scope.assign(name, UNKNOWN, maybe=True)
        del self._assigned[start:]
