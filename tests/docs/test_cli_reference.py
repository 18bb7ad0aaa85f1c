"""The commands, their options and the environment variables."""

import re

import pytest
from opentelemetry.environment_variables import OTEL_PROPAGATORS
from opentelemetry.sdk import environment_variables as otel
from typer.main import get_command

from proxy.cli import application
from proxy.providers.presets import PRESETS
from tests.docs import source
from tests.docs.reference import Reference, passage
from tests.support.manual import codes, manual

CLI, TRACES = "docs/cli.md", "docs/monitoring.md"

# These are read by the standard library and by platformdirs.
READ_BY_LIBRARIES = {"HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_FILE", "XDG_STATE_HOME"}


def commands_under(command, *path):
    yield " ".join(path), command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands_under(each, *path, name)


COMMANDS = dict(commands_under(get_command(application())))


def options_of(command):
    return {name: it for it in command.params for name in it.opts if name.startswith("-")}


def actual_commands():
    facts = {}
    for name, command in COMMANDS.items():
        if not hasattr(command, "commands"):
            facts[name] = len([it for it in command.params if not it.opts[0].startswith("-")])
            for flag, option in options_of(command).items():
                facts[f"{name} {flag}"] = "a switch" if option.is_flag else "a value"
    return facts


def documented_commands(pages):
    """A command's count of arguments, and an option's kind."""
    facts, page = {}, pages[CLI]
    short, long = re.search(r"`(\S+)` is short for `(\S+)`", page.text).groups()
    every, exception, most = codes(passage(page, "All take", ". A `TIME`"))
    for table in (it for it in page.tables if it.columns[0] == "command"):
        for synopses, cell in table.rows:
            for _, *words in map(str.split, codes(synopses)):
                name = " ".join(filter(str.islower, words))
                facts[name] = sum(map(str.isupper, words))
                options = codes(cell)
                if table.heading == "Operating a running proxy":
                    options += [every] if name == exception else [every, most]
                for flag, *value in map(str.split, options):
                    for spelling in (flag, short) if flag == long else (flag,):
                        facts[f"{name} {spelling}"] = "a value" if value else "a switch"
    return facts


def variables_in(page):
    return {name for row in page.rows("variable") for name in codes(row[0])}


def actual_variables():
    read = {it[0] for it in source.calls_to(r"(os\.)?(environ\.get|getenv)") if it[0]}
    read |= {name for it in source.calls_to("_first_set") for name in it if name}
    ours = read | source.strings(r"BACKSTAY_\w+") | {it.url_variable for it in PRESETS.values()}
    return {it for it in ours if it and not it.startswith("OTEL_")} | READ_BY_LIBRARIES


def documented_trace_variables(pages):
    """Less those that only the SDK reads."""
    known = {*vars(otel), OTEL_PROPAGATORS} - source.strings(r"OTEL_\w+")
    names = variables_in(pages[TRACES])
    return {it for it in names if not any(re.fullmatch(it.replace("*", ".+"), k) for k in known)}


REFERENCES = {
    "commands": Reference(
        documented_commands,
        actual_commands,
        [
            (CLI, "`backstay keygen`", "`backstay key`"),
            (CLI, "`backstay grants revoke ID`", "`backstay grants revoke`"),
            (CLI, "`-c` is short", "`-f` is short"),
            (CLI, "`--stay` |", "`--stay`, `--loud` |"),
            (CLI, "`approvals watch`", "`approvals list`"),
            (CLI, "`--reason TEXT`", "`--reason`"),
        ],
    ),
    "variables": Reference(
        lambda pages: variables_in(pages[CLI]),
        actual_variables,
        [(CLI, "| `BACKSTAY_CONFIG` |", "| `BACKSTAY_FILE` |")],
    ),
    "trace variables": Reference(
        documented_trace_variables,
        lambda: source.strings(r"OTEL_\w+"),
        [
            (TRACES, "`OTEL_SERVICE_NAME`", "`OTEL_NAME`"),
            (TRACES, ", `OTEL_SDK_DISABLED`", ""),
        ],
    ),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_the_reference_agrees_with_the_code_and_a_mistake_is_noticed(name):
    REFERENCES[name].check()


def test_help_describes_every_command_and_option():
    bare = [name for name, command in COMMANDS.items() if not command.help]
    for name, command in COMMANDS.items():
        bare += [f"{name} {flag}" for flag, it in options_of(command).items() if not it.help]
    assert bare == []


def is_a_command(span):
    command, words = COMMANDS[""], [word for word in span.split()[1:] if word != "…"]
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        if (command := command.commands.get(words.pop(0))) is None:
            return False
    return {word for word in words if word.startswith("--")} <= {*options_of(command), "--help"}


def test_each_command_that_the_prose_names_exists():
    spans = {it for page in manual().values() for it in page.spans if it.startswith("backstay ")}
    assert [span for span in spans if not is_a_command(span)] == []
    wrong = ("backstay start", "backstay sessions kill ID", "backstay check --fast")
    assert not any(map(is_a_command, wrong))
