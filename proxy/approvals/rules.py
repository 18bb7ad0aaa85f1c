"""Which rules a tool call matches, and whether grants cover them."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from proxy import shell
from proxy.config.approvals import ApprovalRule, Approvals
from proxy.config.globs import compile_globs
from proxy.config.patterns import linear_pattern
from proxy.core.approval import UNREADABLE_ARGUMENTS, Approval, Decision, Finding, Grant
from proxy.core.shell import SHELL_RULES, UNREADABLE, UNSEEN_CODE, Rule, Site
from proxy.core.text import label, printable, shorten
from proxy.formats.calls import SeenCall
from proxy.formats.json import nests_deeper
from proxy.shell import file_tools, tools
from proxy.shell.tools import NestedCall

_OPERATE_GATE = SHELL_RULES["operate-gate"]
_LONGEST_ARGUMENTS = 1024 * 1024
_DEEPEST = 64


class Rulebook:
    def __init__(self, config: Approvals, site: Site) -> None:
        self._site = site
        self._shell = "shell" in config.presets
        self._skipped = {*config.skip} - {UNREADABLE.name}
        self._guards_token = self._shell and _OPERATE_GATE.name not in self._skipped
        self._rules = [(rule, _globs(rule.tool)) for rule in config.rules]
        # In JavaScript, a tool's name has an underscore for each hyphen.
        self._nested_rules = [
            (rule, _globs([*rule.tool, *(glob.replace("-", "_") for glob in rule.tool)]))
            for rule in config.rules
        ]
        self._reads_commands = self._shell or any(self._rules_for("apply_patch"))
        stems = (re.split(r"[*?\[]", glob.lower())[0] for it in config.rules for glob in it.tool)
        self._stems = {*stems, *(tools.SHELL_TOOLS if self._reads_commands else ())}

    def could_match(self, call: SeenCall) -> bool:
        return (
            (self._reads_commands and tools.may_run_commands(call.name))
            or (bool(self._rules) and tools.calls_tools(call.name))
            or any(self._rules_for(call.name, call.tool))
            or self._reads_token(call.name, call.pieces)
        )

    def could_come_to_match(self, call: SeenCall) -> bool:
        """For a call of which only the start of the name, or of a path, may have arrived."""
        if not call.named and any(stem.startswith(call.name.lower()) for stem in self._stems):
            return True
        if self._guards_token and not call.complete and file_tools.is_file_tool(call.name):
            return file_tools.awaits_path(call.name, file_tools.opening(call.pieces))
        return not (call.named or call.name)

    def examine(self, call: SeenCall, host: str) -> Finding:
        """`host` is the request's Host header. Safe to call from any thread."""
        text = call.text
        value, certain = _read_arguments(text, free_text=call.free_text)
        certain = certain and not call.contradicted
        everything = "\n".join([*call.contradicted, text])
        strings = [*_strings_in(value), *(() if certain else [everything])]
        own = self._rules_for(call.name, call.tool)
        rules = [_as_rule(rule) for rule in own if _matches(rule, strings)]
        if self._reads_token(call.name, call.pieces):
            rules.append(_OPERATE_GATE)

        reached = [call.tool]
        digest = verbatim = _digest(call.tool, value)
        if tools.runs_commands(call.name, value) and (certain or value is not text):
            review = shell.review(call.name, value, _reached_at(host, self._site))
            if self._shell:
                rules += (rule for rule in review.rules if rule.name not in self._skipped)
            in_text = [rule for rule, _ in self._rules if review.nested and _matches(rule, strings)]
            for nested in review.nested:
                rules += (found := [*self._within(nested, in_text)])
                if _is_elsewhere(nested, matched=bool(found)):
                    reached.append(str(nested.tool))
            command, digest = review.command, _digest("shell", review.command)
        else:
            command = text if isinstance(value, str) else _readable(value)
        if not certain:  # The approver must see all of it, and not one reading.
            rules.append(UNREADABLE_ARGUMENTS)
            value, command = text, everything
        tool = label(" > ".join(dict.fromkeys(reached)))
        return Finding(tuple(dict.fromkeys(rules)), tool, value, command, digest, verbatim)

    def _reads_token(self, tool: str, pieces: Iterable[str]) -> bool:
        if not (self._guards_token and file_tools.is_file_tool(tool)):
            return False
        return shell.reads_token(file_tools.opening(pieces), self._site)

    def _rules_for(self, *names: str) -> Iterator[ApprovalRule]:
        return _naming(self._rules, names)

    def _within(self, call: NestedCall, in_text: Sequence[ApprovalRule]) -> Iterator[Rule]:
        """`in_text` are the rules whose patterns are found anywhere in the outer call."""
        if call.tool is None:
            yield from [UNREADABLE] if self._rules else ()
            return
        if call.certain and self._reads_token(call.tool, map(_readable, [call.arguments])):
            yield _OPERATE_GATE
        # Codex joins a namespace to a name with two underscores.
        namespace, _, name = call.tool.rpartition("__")
        names = [call.tool, tools.bare_name(call.tool), f"{namespace}.{name}"]
        for rule in _naming(self._nested_rules, names):
            if _matches(rule, [*_strings_in(call.arguments)]):
                yield _as_rule(rule)
            elif not call.certain:
                yield _as_rule(rule) if rule in in_text else UNREADABLE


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


def denial(approval: Approval) -> str:
    """What the model, and the person watching it, read in place of the call."""
    why = (approval.reason or " ".join(approval.reasons)).rstrip(".")
    what = printable(shorten(" ".join(approval.command.split(None, 200)[:200]), 200))
    return (
        f"The call to the tool {printable(approval.tool)} ({what}) was denied, and did not run. "
        f"Reason: {why}. Do not try to do the same thing another way; ask the user how to go on."
    )


def _read_arguments(text: str, *, free_text: bool) -> tuple[Any, bool]:
    """The best reading, or else the text, and whether no client could read it otherwise."""
    if len(text) > _LONGEST_ARGUMENTS:
        return text, False
    if free_text:
        return text, True
    repeats = []

    def to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        repeats.append(len(members) < len(pairs))
        return members

    try:
        value = json.loads(
            text.strip() or "{}",
            object_pairs_hook=to_object,
            parse_float=_finite,
            parse_constant=_finite,
        )
    except (ValueError, RecursionError):
        return text, False
    if nests_deeper(text.encode(errors="replace"), _DEEPEST):
        return text, False
    return value, not any(repeats)


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings_in([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item)


def _finite(text: str) -> float:
    """Any other would be shown as null, and would share its grants with every number as large."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _reached_at(host: str, site: Site) -> Site:
    """Behind a load balancer or a mapped port, only the request tells the proxy's address."""
    _, colon, port = host.rpartition(":")
    address = f":{port}" if colon and port.isdecimal() else host
    return replace(site, addresses=(*site.addresses, address)) if address else site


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


def _matches(rule: ApprovalRule, strings: list[str]) -> bool:
    if rule.match is None:
        return True
    pattern = linear_pattern(rule.match)
    return any(pattern.search(each.encode(errors="replace")) for each in dict.fromkeys(strings))


def _as_rule(rule: ApprovalRule) -> Rule:
    return Rule(rule.name, rule.action, f"It matches the rule '{rule.name}'.")


def _readable(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
