"""Which rules a tool call matches, and whether grants cover them."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from proxy.config.approvals import ApprovalRule, Approvals, linear_pattern
from proxy.config.globs import compile_globs
from proxy.dialects.calls import SeenCall
from proxy.model.approval import UNREADABLE_ARGUMENTS, Approval, Decision, Finding, Grant
from proxy.model.shell import Rule
from proxy.model.text import printable, shorten
from proxy.policy import arguments, shell
from proxy.policy.shell.tools import SHELL_TOOLS


class Rulebook:
    def __init__(self, config: Approvals) -> None:
        self._config = config
        self._shell = "shell" in config.presets
        self._rules = [
            (rule, compile_globs(tuple(glob.lower() for glob in rule.tool)))
            for rule in config.rules
        ]
        stems = (re.split(r"[*?\[]", glob.lower())[0] for it in config.rules for glob in it.tool)
        self._stems = {*stems, *(SHELL_TOOLS if self._shell else ())}

    def could_match(self, call: SeenCall) -> bool:
        return (self._shell and shell.is_shell_tool(call.name)) or any(self._rules_for(call))

    def could_come_to_match(self, call: SeenCall) -> bool:
        """For a name of which only the start may have arrived."""
        return not call.name or any(stem.startswith(call.name.lower()) for stem in self._stems)

    def examine(self, call: SeenCall) -> Finding:
        """Safe to call from any thread."""
        text = call.text
        read = arguments.read(text, free_text=call.free_text)
        certain = read.certain and not call.contradicted
        everything = "\n".join([*call.contradicted, text])
        strings = [*arguments.strings_in(read.value), *(() if certain else [everything])]
        rules = [_as_rule(rule) for rule in self._rules_for(call) if _matches(rule, strings)]

        if shell.is_shell_tool(call.name) and (certain or read.value is not text):
            review = shell.review(call.name, read.value)
            if self._shell:
                rules += (rule for rule in review.rules if rule.name not in self._config.skip)
            command, identity = review.command, ["shell", review.command]
        else:
            command = text if isinstance(read.value, str) else _readable(read.value)
            identity = [call.tool, read.value]
        if not certain:
            rules.append(UNREADABLE_ARGUMENTS)
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        if not certain:  # The approver must see all of it, and not one reading.
            return Finding(tuple(rules), text, everything, digest)
        return Finding(tuple(rules), read.value, command, digest)

    def _rules_for(self, call: SeenCall) -> Iterator[ApprovalRule]:
        names = {call.name.lower(), call.tool.lower()}
        return (rule for rule, globs in self._rules if any(map(globs.fullmatch, names)))


def is_granted(rules: Sequence[Rule], digest: str, grants: Iterable[Grant]) -> bool:
    """`grants` are those of the call's own session and client."""
    needed = {rule.name for rule in rules}
    if UNREADABLE_ARGUMENTS.name in needed:
        return False
    for grant in grants:
        if grant.scope is Decision.SESSION:
            needed.difference_update(grant.rules)
        elif grant.digest == digest:
            return True
    return not needed


def denial(approval: Approval) -> str:
    """What the model, and the person watching it, read in place of the call."""
    why = (approval.reason or " ".join(approval.reasons)).rstrip(".")
    what = printable(shorten(" ".join(approval.command.split(None, 200)[:200]), 200))
    return (
        f"The call to the tool {printable(approval.tool)} ({what}) was denied, and did not run. "
        f"Reason: {why}. Do not try to do the same thing another way; ask the user how to go on."
    )


def _matches(rule: ApprovalRule, strings: list[str]) -> bool:
    if rule.match is None:
        return True
    pattern = linear_pattern(rule.match)
    return any(pattern.search(each.encode(errors="replace")) for each in dict.fromkeys(strings))


def _as_rule(rule: ApprovalRule) -> Rule:
    return Rule(rule.name, rule.action, f"It matches the rule '{rule.name}'.")


def _readable(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
