"""Which tool calls are held for a person, or refused outright."""

import posixpath
import re
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from proxy.config.errors import Problem, refuse
from proxy.config.fields import Name, NotEmpty, OneOrMany, Section, one_of
from proxy.config.patterns import Pattern
from proxy.config.routes import repeated_names
from proxy.config.units import Duration
from proxy.core.approval import UNREADABLE_ARGUMENTS
from proxy.core.shell import SHELL_RULES, TEMP_FOLDERS, Action

_PRESETS = ("shell", "files")
_ABSOLUTE = re.compile(r"(?:[A-Za-z]:)?/")
_ROOT_OR_HOME = re.compile(
    r"(?:[a-z]:|/mnt/[a-z]|/[a-z](?=/|\Z))?(?:/|/root|/var/root|/(?:home|users)(?:/[^/]+)?)?",
    re.IGNORECASE,
)


def _scratch_folder(text: str) -> str:
    if text in TEMP_FOLDERS:
        return text
    path = text.replace("\\", "/")
    if not _ABSOLUTE.match(path) or re.search(r"[*?]|(?:\A|/)\.\.(?:/|\Z)", path):
        raise ValueError("not an absolute folder; write it in full, as in /srv/scratch")
    folder = posixpath.normpath(re.sub("/+", "/", path))
    if _ROOT_OR_HOME.fullmatch(folder) or folder == posixpath.expanduser("~"):
        raise ValueError("is the root or a home folder; name one that holds only throwaway files")
    return folder


_ScratchFolder = Annotated[Name, AfterValidator(_scratch_folder)]


class ApprovalRule(Section):
    """A rule of your own."""

    name: Name
    """Shown to the approver, and granted by a `session` decision."""
    tool: Annotated[tuple[Name, ...], OneOrMany, NotEmpty] = ("*",)
    """A glob for the tool's name, in any case, or a list of them. Default: every tool."""
    argument: Name | None = None
    """The one argument to look at, or a path to it such as `options.force`. Default: all."""
    match: Pattern | None = None
    """A regular expression, searched in each string of the arguments. Default: every call."""
    action: Annotated[Action, one_of("action", tuple(Action))] = Action.ASK
    """`log` holds nothing, and only records the match."""


class Approvals(Section):
    """Holds tool calls until a person decides."""

    presets: Annotated[tuple[Annotated[str, one_of("preset", _PRESETS)], ...], OneOrMany] = ()
    """Built-in sets of rules: shell, files."""
    skip: Annotated[tuple[Annotated[str, one_of("rule", (*SHELL_RULES,))], ...], OneOrMany] = ()
    """The preset rules to leave out. `unreadable` cannot be."""
    timeout: Duration = 300.0
    """How long a call waits before it is denied."""
    after_deny: Annotated[Literal["end", "continue"], one_of("choice", ("end", "continue"))] = "end"
    """With `continue`, the model is given a denial as the call's result, and answers again."""
    scratch: Annotated[tuple[_ScratchFolder, ...], OneOrMany] | None = None
    """Deleting a literal path below these folders passes. Default: the usual temp folders.

    Those are /tmp, /var/tmp, and those of macOS and Windows. None may be the root or a home folder.
    """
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
