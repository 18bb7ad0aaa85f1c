"""The closed sets that users match on: events, error codes, label values, rules and exports."""

import re
from dataclasses import fields

import pytest

import proxy
from proxy.core.approval import Decider, Decision
from proxy.core.failure import FailureKind
from proxy.core.hooks import EVENT_TYPES, HOOK_METHODS
from proxy.core.shell import SHELL_RULES
from proxy.core.turn import CancelCause, Outcome, Routing, Turn
from proxy.core.usage import Usage
from proxy.server.paths import model_paths
from proxy.shell import limits, review
from proxy.shell.tools import SHELL_TOOLS
from proxy.simulator import Reply
from proxy.simulator.script import Script
from proxy.simulator.strict import VENDORS
from proxy.telemetry import events
from tests.docs import source
from tests.docs.reference import Reference, passage
from tests.shell.corpus import ORDINARY
from tests.support.manual import ROOT, codes, example, manual, read_yaml

HOOKS, MONITORING, HTTP = "docs/hooks.md", "docs/monitoring.md", "docs/http.md"
FAILOVER, SHELL, CLI = "docs/failover.md", "docs/shell.md", "docs/cli.md"


def first_column(page, column, under=None):
    return lambda pages: {it for row in pages[page].rows(column, under) for it in codes(row[0])}


def documented_events(pages):
    """Each one's fields. A row that only links to a record, such as the turn, names none."""
    facts = {}
    for types, data in pages[HOOKS].rows("type"):
        named = set(codes(re.sub(r" \(.*?\)", "", data)))
        has_session = not data.startswith("no session") and "](" not in data
        facts |= dict.fromkeys(codes(types), named | {"session"} if has_session else named)
    return facts


def actual_events():
    kinds = {getattr(each, "type", None): each for each in vars(events).values()}
    unpublished = {"turn", "notes", "approval", "by"}
    return {it: set(kinds[it].__struct_fields__) - unpublished for it in EVENT_TYPES}


def actual_log_events():
    calls = source.calls_to(r"_?log\.(info|warning|error|exception)")
    return {name for name, *_ in calls if name} - set(EVENT_TYPES)


def documented_errors(pages):
    rows = pages[HTTP].rows("status")
    final = codes(passage(pages[HTTP], "### Final errors", "must end"))
    facts = {code: int(status) for status, cell in rows for code in codes(cell)}
    return facts | dict.fromkeys(final, "final")


def actual_errors():
    calls = [each for each in source.calls_to("ProxyError") if each[1:]]
    facts = {code: status for status, code, *_ in calls if code}
    return facts | {code: "final" for _, code, *_ in source.calls_to(r"(.*\.)?final_error")}


def documented_labels(pages):
    return {codes(name)[0]: set(codes(values)) for name, values in pages[MONITORING].rows("label")}


def actual_labels():
    return {
        "outcome": set(Outcome),
        "routing": set(Routing),
        "result": {"ok", "cancelled", *FailureKind},
        "cause": set(CancelCause),
        "decision": {*Decision, *Decider},
        "kind": set(Usage.__struct_fields__),
    }


def documented_methods(pages):
    return {codes(name)[0]: codes(takes) for name, takes, _ in pages[HOOKS].rows("method")}


def actual_methods():
    kinds = (proxy.Event, proxy.HookRequest, proxy.ToolCall)
    given = ([kind.__name__, *(field.name for field in fields(kind))] for kind in kinds)
    return dict(zip(HOOK_METHODS, given, strict=True))


def documented_rules(pages):
    return {
        codes(name)[0]: [action, reason]
        for action in ("deny", "ask")
        for name, reason in pages[SHELL].rows("rule", f"Rules that {action}")
    }


def documented_endpoints(pages):
    rows = [row for row in pages[HTTP].rows("path") if row[0].startswith("`POST")]
    return {each.split("/", 2)[2] for row in rows for each in codes(row[0])}


def actual_attributes():
    names = source.strings(r"(backstay|gen_ai|http|server|error)\.[a-z_.]+")
    return names - {"backstay.db", "backstay.yaml", *actual_log_events()}


def actual_runbook():
    alerts = read_yaml((ROOT / "config/alerts.yml").read_text("utf-8"))["groups"][0]["rules"]
    for each in alerts:
        assert each["annotations"]["runbook_url"] == f"{MONITORING}#{each['alert'].lower()}"
    return {each["alert"].lower() for each in alerts}


REFERENCES = {
    "events": Reference(
        documented_events,
        actual_events,
        [
            (HOOKS, "`session.cancelled`, ", ""),
            (HOOKS, "`from_target`, `to_target`", "`from`, `to`"),
            (HOOKS, "| `target.up` | no session, but", "| `target.up` |"),
        ],
    ),
    "log events": Reference(
        first_column(MONITORING, "event"),
        actual_log_events,
        [(MONITORING, "`draining`", "`stopping`")],
    ),
    "error codes": Reference(
        documented_errors,
        actual_errors,
        [(HTTP, "| 413 |", "| 400 |"), (HTTP, "`session_cancelled`, ", "")],
    ),
    "label values": Reference(
        documented_labels, actual_labels, [(MONITORING, "`diverted` |", "`rerouted` |")]
    ),
    "failure kinds": Reference(
        first_column(FAILOVER, "kind"),
        lambda: set(FailureKind),
        [(FAILOVER, "| `filtered` |", "| `blocked` |")],
    ),
    "endpoints": Reference(
        documented_endpoints,
        lambda: {it.endpoint.path for it in model_paths()},
        [(HTTP, "`/v1/embeddings`", "`/v1/files`")],
    ),
    "a turn's fields": Reference(
        first_column(HTTP, "field", "Turns"),
        lambda: Turn.__struct_fields__,
        [(HTTP, "| `status`, `error` |", "| `status` |")],
    ),
    "hook methods": Reference(
        documented_methods, actual_methods, [(HOOKS, "`api`, `model`, `body`", "`model`, `body`")]
    ),
    "shell rules": Reference(
        documented_rules,
        lambda: {name: [rule.action, rule.reason] for name, rule in SHELL_RULES.items()},
        [(SHELL, "| `sudo` |", "| `doas` |"), (SHELL, "that deny", "that ask")],
    ),
    "span attributes": Reference(
        first_column(MONITORING, "attribute"),
        actual_attributes,
        [(MONITORING, "`backstay.result`", "`backstay.verdict`")],
    ),
    "runbook": Reference(
        lambda pages: [it for it in pages[MONITORING].anchors if it.startswith("backstay")],
        actual_runbook,
        [(MONITORING, "## BackstayPinWave", "## Pins")],
    ),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_the_reference_agrees_with_the_code_and_a_mistake_is_noticed(name):
    REFERENCES[name].check()


def test_the_simulator_takes_the_steps_and_the_vendors_on_its_page():
    steps = [each.replace(":N", ":1") for each in first_column(CLI, "step")(manual())]
    assert len(Script.parse(",".join(steps), Reply()).steps) == len(steps)
    assert codes(passage(manual()[CLI], "and one of", "a request")) == list(VENDORS)


def test_every_export_is_documented():
    assert set(proxy.__all__) <= {span for page in manual().values() for span in page.spans}


def test_the_shell_page_has_every_tool_and_the_true_figures():
    page = manual()[SHELL]
    assert set(SHELL_TOOLS) <= set(page.spans)
    for limit in (limits.MAX_LENGTH, limits.MAX_WORK, limits.MAX_DEPTH, limits.MAX_BRACE_WORDS):
        assert f" {limit:,} " in passage(page, "The limits", "The approver")
    assert not [command for command in ORDINARY if review("bash", {"command": command}).rules]
    assert passage(page, "Of the ", " ordinary") == str(len(ORDINARY))


def test_the_shell_page_tells_truly_what_is_scratch_work():
    for passing, held in manual()[SHELL].rows("passes"):
        assert not any(review("bash", command).rules for command in codes(passing))
        assert all(review("bash", command).rules for command in codes(held))


def test_the_shell_page_shows_a_command_as_the_approver_sees_it():
    shown = example(SHELL, "workdir")
    call = {"cmd": "rm -r build", "workdir": "/srv/app"}
    assert review("exec_command", call).command == shown.text.strip()
