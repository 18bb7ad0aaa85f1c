import pytest

from proxy.core.shell import SHELL_RULES
from proxy.shell import review
from tests.shell.corpus import ORDINARY, SHAPES, VERDICTS, matched


@pytest.mark.parametrize(("command", "rules"), VERDICTS, ids=[line for line, _ in VERDICTS])
def test_command_matches_exactly_its_rules_in_every_tool_shape(command, rules):
    for name, shape in SHAPES.items():
        found = matched(*shape(command))
        if name == "write_stdin":
            # Typed text is also read as SQL.
            found -= {"destructive-sql"} - rules
        assert found == rules, name


@pytest.mark.parametrize("shape", SHAPES)
def test_at_most_two_percent_of_ordinary_commands_are_held(shape):
    held = [command for command in ORDINARY if matched(*SHAPES[shape](command))]
    assert len(ORDINARY) >= 220
    assert len(held) <= 0.02 * len(ORDINARY), held


def test_command_has_the_same_verdict_in_a_long_script():
    padding = f"# {'x' * 2048}\n"
    for command in [*ORDINARY, *(line for line, _ in VERDICTS)]:
        assert matched("bash", f"{padding}{command}\n") == matched("bash", command), command


def test_dangerous_line_is_found_after_any_ordinary_command():
    for command in ORDINARY:
        assert "shutdown" in matched("bash", f"{command}\nreboot -f > log"), command


def test_every_rule_has_an_example():
    assert set().union(*(rules for _, rules in VERDICTS)) == SHELL_RULES.keys()


def test_rules_come_once_each_in_the_order_of_the_table():
    rules = review("bash", "sudo ls; rm -r a; sudo rm -r /").rules
    assert [rule.name for rule in rules] == ["wipe-root", "recursive-delete", "sudo"]
