"""What a config's rules would make of a call, with no request: for `backstay approvals test`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from proxy.approvals.arguments import read_arguments
from proxy.approvals.rules import Rulebook, is_from_config
from proxy.approvals.site import site_of
from proxy.config import Config
from proxy.config.approvals import Approvals
from proxy.core.approval import Decider
from proxy.core.history import KeptCall, RequestRecord
from proxy.core.shell import Action, Rule
from proxy.core.turn import LONGEST_KEPT
from proxy.formats.calls import SeenCall
from proxy.shell import file_writes, tools

PASS = "pass"
_COMMAND_KEYS = {"exec_command": "cmd", "write_stdin": "chars"}


@dataclass(frozen=True, slots=True)
class Verdict:
    rules: list[Rule]
    command: str

    @property
    def action(self) -> str:
        actions = {rule.action for rule in self.rules}
        return next((it.value for it in (Action.DENY, Action.ASK) if it in actions), PASS)


class Difference(Struct):
    at: float
    session: str | None
    tool: str
    command: str
    was: str
    action: str
    rules: list[str]
    """Those that match now, or else those that matched then."""


@dataclass(slots=True)
class Comparison:
    calls: int = 0
    tried: int = 0
    not_kept: int = 0
    cut: int = 0
    """Those of which too little was kept to judge them."""
    changes: list[Difference] = field(default_factory=list)


class Trial:
    """Grants and hooks play no part."""

    def __init__(self, config: Config) -> None:
        approvals, site = config.approvals or Approvals(), site_of(config)
        self._books = Rulebook(approvals, site), Rulebook(approvals, site, logging=True)

    def judge(self, call: SeenCall) -> Verdict:
        rules, commands = [], []
        for book, logs in zip(self._books, (False, True), strict=True):
            if book.could_match(call):
                finding = book.examine(call, "")
                rules += [rule for rule in finding.rules if (rule.action is Action.LOG) == logs]
                commands.append(finding.command)
        return Verdict(rules, next(iter(commands), call.text))

    def compare(
        self, requests: Iterable[RequestRecord], decisions: Mapping[str, Mapping[str, Any]]
    ) -> Comparison:
        """`requests` has the newest first. `decisions` are `approval.resolved`'s data, by id."""
        result = Comparison()
        for request, kept in _calls_in(requests):
            result.calls += 1
            held = decisions.get(kept.approval or "", {})
            if kept.arguments is None:
                result.not_kept += 1
            elif (call := _as_it_was(kept, kept.arguments, held)) is None:
                result.cut += 1
            else:
                result.tried += 1
                now = self.judge(call)
                if now.action != (before := _action_of(held) if kept.approval else PASS):
                    rules = [it.name for it in now.rules] if now.rules else held.get("rules", [])
                    where = request.started_at, request.session, call.tool
                    result.changes.append(
                        Difference(*where, now.command, before, now.action, rules)
                    )
        result.changes.reverse()
        return result


def typed_call(tool: str, text: str) -> SeenCall:
    """From a JSON object, a shell's command line or a free-text tool's input. Raises ValueError."""
    name, arguments = tools.bare_name(tool), text
    with suppress(ValueError, RecursionError):
        arguments = json.loads(text)
    takes_text = name == "exec" or file_writes.verb_of(tool) == "patch"
    if isinstance(arguments, dict) or takes_text:
        return _whole(tool, text, free_text=not isinstance(arguments, dict))
    if tools.may_run_commands(tool) and not tools.calls_tools(tool):
        return _whole(tool, json.dumps({_COMMAND_KEYS.get(name, "command"): text}))
    raise ValueError(f"""{tool} takes a JSON object, as in '{{"file_path": ".env"}}'""")


def _calls_in(requests: Iterable[RequestRecord]) -> Iterator[tuple[RequestRecord, KeptCall]]:
    return ((request, call) for request in requests for call in reversed(request.tool_calls))


def _action_of(held: Mapping[str, Any]) -> str:
    """What the config's rules made of a held call. One with no decision yet was asked about."""
    if held and not any(map(is_from_config, held["rules"], held["reasons"])):
        return PASS
    return (Action.DENY if held.get("decided_by") == Decider.RULE else Action.ASK).value


def _as_it_was(kept: KeptCall, text: str, held: Mapping[str, Any]) -> SeenCall | None:
    """None if it was cut short, or if masking has broken its JSON."""
    is_json = text.lstrip().startswith("{")
    if is_json and read_arguments(text, free_text=False)[0] is text:
        return None
    if not is_json and len(text.encode()) > LONGEST_KEPT - 4:  # A cut leaves whole characters.
        return None
    tool = held.get("tool", kept.name).partition(" > ")[0]  # With its namespace.
    return _whole(tool, text, free_text=not is_json)


def _whole(tool: str, text: str, *, free_text: bool = False) -> SeenCall:
    namespace, _, name = tool.rpartition(".")
    return SeenCall("", name, namespace, free_text, [text], complete=True)
