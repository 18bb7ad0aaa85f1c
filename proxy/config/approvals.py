"""Which tool calls are held for a person, or refused outright."""

from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Self

from pydantic import model_validator

from proxy.config.errors import Problem, refuse
from proxy.config.fields import Name, NotEmpty, OneOrMany, Section, one_of
from proxy.config.patterns import Pattern
from proxy.config.routes import repeated_names
from proxy.config.units import Duration
from proxy.core.approval import UNREADABLE_ARGUMENTS
from proxy.core.shell import SHELL_RULES, Action

_PRESETS = ("shell",)


class ApprovalRule(Section):
    """A rule of your own."""

    name: Name
    """Shown to the approver, and granted by a `session` decision."""
    tool: Annotated[tuple[Name, ...], OneOrMany, NotEmpty] = ("*",)
    """A glob for the tool's name, in any case, or a list of them. Default: every tool."""
    match: Pattern | None = None
    """A regular expression, searched in each string of the arguments. Default: every call."""
    action: Annotated[Action, one_of("action", tuple(Action))] = Action.ASK


class Approvals(Section):
    """Holds tool calls until a person decides."""

    presets: Annotated[tuple[Annotated[str, one_of("preset", _PRESETS)], ...], OneOrMany] = ()
    """Built-in sets of rules: shell."""
    skip: Annotated[tuple[Annotated[str, one_of("rule", (*SHELL_RULES,))], ...], OneOrMany] = ()
    """The preset rules to leave out. `unreadable` cannot be."""
    timeout: Duration = 300.0
    """How long a call waits before it is denied."""
    rules: tuple[ApprovalRule, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        refuse(chain(repeated_names("rules", (it.name for it in self.rules)), self._problems()))
        return self

    def _problems(self) -> Iterator[Problem]:
        if self.skip and not self.presets:
            yield Problem(("skip",), "has no preset to apply to; add `presets: [shell]`")
        taken = {
            UNREADABLE_ARGUMENTS.name,
            *(SHELL_RULES.keys() - {*self.skip} if self.presets else ()),
        }
        for index, rule in enumerate(self.rules):
            if rule.name in taken:
                yield Problem(("rules", index, "name"), "is a built-in rule's; choose another")
