"""Which rules a tool call matches, and whether grants cover them."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from proxy import shell
from proxy.approvals.arguments import read_arguments, strings_in, texts_of, values_at
from proxy.approvals.site import reached_at
from proxy.config.approvals import ApprovalRule, Approvals
from proxy.config.globs import compile_globs
from proxy.config.patterns import linear_pattern
from proxy.core.approval import UNREADABLE_ARGUMENTS, Approval, Decision, Finding, Grant
from proxy.core.shell import SHELL_RULES, UNREADABLE, UNSEEN_CODE, Action, Rule, Site
from proxy.core.text import label, printable, shorten
from proxy.formats.calls import SeenCall
from proxy.shell import file_tools, file_writes, tools
from proxy.shell.file_writes import Change
from proxy.shell.tools import NestedCall

_OPERATE_GATE = SHELL_RULES["operate-gate"]
_OWN_REASON = "It matches the rule '{}'."


class Rulebook:
    """The rules that ask or deny, or else those that log.

    The two are kept apart, so that no doubt about a rule that logs can hold a call.
    """

    def __init__(self, config: Approvals, site: Site, *, logging: bool = False) -> None:
        presets = () if logging else config.presets
        own = [rule for rule in config.rules if (rule.action is Action.LOG) == logging]
        self._site = site
        self._shell, self._files = "shell" in presets, "files" in presets
        self._skipped = {*config.skip} - {UNREADABLE.name}
        self._guards_token = bool(presets) and _OPERATE_GATE.name not in self._skipped
        self._rules = [(rule, _globs(rule.tool)) for rule in own]
        # In JavaScript, a tool's name has an underscore for each hyphen.
        self._nested_rules = [
            (rule, _globs([*rule.tool, *(glob.replace("-", "_") for glob in rule.tool)]))
            for rule in own
        ]
        self._reads_commands = bool(presets) or any(self._rules_for("apply_patch"))
        self._stems = {
            *(re.split(r"[*?\[]", glob.lower())[0] for rule in own for glob in rule.tool),
            *(tools.SHELL_TOOLS if self._reads_commands else ()),
            *(file_writes.NAMES if self._files else ()),
        }

    def could_match(self, call: SeenCall) -> bool:
        return (
            (self._reads_commands and tools.may_run_commands(call.name))
            or (bool(self._rules) and tools.calls_tools(call.name))
            or any(self._rules_for(call.name, call.tool))
            or self._reads_token(call.name, call.pieces)
            or (self._writes(call.name) and self._may_touch_protected(call))
        )

    def could_come_to_match(self, call: SeenCall) -> bool:
        """For a call of which only the start of the name, or of a path, may have arrived."""
        if not call.named and any(stem.startswith(call.name.lower()) for stem in self._stems):
            return True
        if self._writes(call.name) and not call.complete:
            return not file_writes.changes_so_far(call.name, file_tools.opening(call.pieces))
        if self._guards_token and not call.complete and file_tools.is_file_tool(call.name):
            return file_tools.awaits_path(call.name, file_tools.opening(call.pieces))
        return not (call.named or call.name)

    def examine(self, call: SeenCall, host: str) -> Finding:
        """`host` is the request's Host header. Safe to call from any thread."""
        text = call.text
        value, certain = read_arguments(text, free_text=call.free_text)
        certain = certain and not call.contradicted
        everything = "\n".join([*call.contradicted, text])
        strings = [*strings_in(value), *(() if certain else [everything])]
        rules = [
            _as_rule(rule)
            for rule in self._rules_for(call.name, call.tool)
            if _matches(rule, value) or (not (certain or rule.argument) and _finds(rule, strings))
        ]
        if self._reads_token(call.name, call.pieces):
            rules.append(_OPERATE_GATE)

        verbatim = _digest(call.tool, value)
        command = text if isinstance(value, str) else _readable(value)
        found = Finding((), call.tool, value, command, verbatim, verbatim)
        if tools.runs_commands(call.name, value) and (certain or value is not text):
            found = self._as_commands(call.name, found, strings, host)
        elif self._writes(call.name):
            found = self._as_changes(call.name, found, "" if certain else everything)
        rules += found.rules
        if not certain:  # The approver must see all of it, and not one reading.
            rules.append(UNREADABLE_ARGUMENTS)
            found = replace(found, arguments=text, command=everything)
        return replace(found, rules=tuple(dict.fromkeys(rules)), tool=label(found.tool))

    def _as_commands(self, name: str, call: Finding, strings: list[str], host: str) -> Finding:
        review = shell.review(name, call.arguments, reached_at(host, self._site))
        rules = [rule for rule in review.rules if self._shell and rule.name not in self._skipped]
        in_text = [rule for rule, _ in self._rules if review.nested and _finds(rule, strings)]
        reached, changes = [call.tool], []
        for nested in review.nested:
            found = [*self._within(nested, in_text)]
            if self._writes(nested.tool):
                changes += (own := file_writes.changes_by(nested, strings))
                found += self._against(own)
                found += () if nested.certain or file_writes.is_told(own) else [UNREADABLE]
            rules += found
            if _is_elsewhere(nested, matched=bool(found)):
                reached.append(str(nested.tool))
        command = review.command
        if tools.calls_tools(name) and self._against(changes):
            command = f"# {file_writes.headline(changes, self._site)}\n{command}"
        tool, digest = " > ".join(dict.fromkeys(reached)), _digest("shell", review.command)
        return replace(call, rules=tuple(rules), tool=tool, command=command, digest=digest)

    def _as_changes(self, name: str, call: Finding, doubtful: str) -> Finding:
        """`doubtful` is the text of arguments that a client could read in more than one way."""
        changes = file_writes.changes_in(name, call.arguments)
        if not (rules := self._against([*changes, *file_writes.changes_so_far(name, doubtful)])):
            return call
        headline = file_writes.headline(changes, self._site)
        command = "\n".join([headline, *file_writes.details(call.arguments, changes)])
        return replace(call, rules=tuple(rules), command=command)

    def _reads_token(self, tool: str, pieces: Iterable[str]) -> bool:
        if not (self._guards_token and file_tools.is_file_tool(tool)):
            return False
        return shell.reads_token(file_tools.opening(pieces), self._site)

    def _writes(self, tool: str | None) -> bool:
        return self._files and bool(tool and file_writes.verb_of(tool))

    def _may_touch_protected(self, call: SeenCall) -> bool:
        """It is asked for each piece, so until the last it reads only the two ends."""
        if call.free_text or file_writes.names_several(call.name):
            return True
        parts = [call.text] if call.complete else file_tools.ends(call.pieces)
        return any(self._against(file_writes.changes_so_far(call.name, it)) for it in parts)

    def _against(self, changes: Iterable[Change]) -> list[Rule]:
        names = {name for change in changes for name in change.rules(self._site)} - self._skipped
        return [rule for name, rule in SHELL_RULES.items() if name in names] if names else []

    def _rules_for(self, *names: str) -> Iterator[ApprovalRule]:
        return _naming(self._rules, names)

    def _within(self, call: NestedCall, in_text: Sequence[ApprovalRule]) -> Iterator[Rule]:
        """`in_text` are the rules whose patterns are found anywhere in the outer call."""
        if call.tool is None:
            yield from [UNREADABLE] if self._rules or self._files else ()
            return
        if call.certain and self._reads_token(call.tool, map(_readable, [call.arguments])):
            yield _OPERATE_GATE
        # Codex joins a namespace to a name with two underscores.
        namespace, _, name = call.tool.rpartition("__")
        names = [call.tool, tools.bare_name(call.tool), f"{namespace}.{name}"]
        for rule in _naming(self._nested_rules, names):
            if _matches(rule, call.arguments):
                yield _as_rule(rule)
            elif not (call.certain or _has_argument(rule, call.arguments)):
                yield _as_rule(rule) if rule in in_text else UNREADABLE


def is_from_config(name: str, reason: str) -> bool:
    """Whether a preset or one of `rules` gave this reason, and not a hook or the loop guard."""
    return name in (*SHELL_RULES, UNREADABLE_ARGUMENTS.name) or reason == _OWN_REASON.format(name)


def is_granted(rules: Sequence[Rule], call: Finding, grants: Iterable[Grant]) -> bool:
    """`grants` are those of the call's own session and client."""
    needed = {rule.name for rule in rules}
    if UNREADABLE_ARGUMENTS.name in needed:
        return False
    server = tools.server_of(call.tool)
    for grant in grants:
        same_tool = grant.tool.lower() == call.tool.lower()
        exact = same_tool and grant.digest in (call.digest, call.verbatim)
        if grant.scope is not Decision.SESSION:
            if exact:
                return True
        elif exact:
            needed.difference_update(grant.rules)
        elif tools.server_of(grant.tool) == server:
            needed -= {*grant.rules} - UNSEEN_CODE
    return not needed


def denial(approval: Approval, *, goes_on: bool) -> str:
    """What the model, and the person watching it, read in place of the call."""
    why = (approval.reason or " ".join(approval.reasons)).rstrip(".")
    what = printable(shorten(" ".join(approval.command.split(None, 200)[:200]), 200))
    advice = (
        "carry on with the rest of the task without it" if goes_on else "ask the user how to go on"
    )
    return (
        f"The call to the tool {printable(approval.tool)} ({what}) was denied, and did not run. "
        f"Reason: {why}. Do not try to do the same thing another way; {advice}."
    )


def _globs(globs: Iterable[str]) -> re.Pattern[str]:
    return compile_globs(tuple(glob.lower() for glob in globs))


def _naming(
    rules: Iterable[tuple[ApprovalRule, re.Pattern[str]]], names: Iterable[str]
) -> Iterator[ApprovalRule]:
    lower = {name.lower() for name in names}
    return (rule for rule, globs in rules if any(map(globs.fullmatch, lower)))


def _is_elsewhere(call: NestedCall, *, matched: bool) -> bool:
    """Whether rules apply to it, and it runs on a server that the outer call does not name."""
    if call.tool is None or not tools.server_of(call.tool):
        return False
    return matched or tools.runs_commands(call.tool, call.arguments)


def _digest(*identity: object) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def _matches(rule: ApprovalRule, arguments: object) -> bool:
    if rule.argument is None:
        return _finds(rule, strings_in(arguments))
    values = [*values_at(rule.argument, arguments)]
    return bool(values) and _finds(rule, texts_of(values))


def _has_argument(rule: ApprovalRule, arguments: object) -> bool:
    """Whether all that the rule looks at is there, whatever else a script computes."""
    return isinstance(arguments, dict) and rule.argument in arguments


def _finds(rule: ApprovalRule, strings: Iterable[str]) -> bool:
    if rule.match is None:
        return True
    pattern = linear_pattern(rule.match)
    return any(pattern.search(each.encode(errors="replace")) for each in dict.fromkeys(strings))


def _as_rule(rule: ApprovalRule) -> Rule:
    return Rule(rule.name, rule.action, _OWN_REASON.format(rule.name))


def _readable(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
