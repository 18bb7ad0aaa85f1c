import re
from pathlib import Path

from proxy.model.shell import SHELL_RULES
from proxy.policy.shell import limits
from proxy.policy.shell.tools import SHELL_TOOLS

PAGE = (Path(__file__).parents[3] / "docs/shell-preset.md").read_text(encoding="utf-8")


def test_rules_table_lists_every_rule_with_its_action_and_reason():
    rows = re.findall(r"^\| `([\w-]+)` \| (ask|deny) \| (.+?) \|", PAGE, re.MULTILINE)
    assert rows == [(rule.name, rule.action, rule.reason) for rule in SHELL_RULES.values()]


def test_page_names_every_tool():
    assert [tool for tool in SHELL_TOOLS if f"`{tool}`" not in PAGE] == []


def test_page_states_the_limits():
    for limit in (limits.MAX_LENGTH, limits.MAX_WORK, limits.MAX_DEPTH, limits.MAX_BRACE_WORDS):
        assert f"| {limit:,}" in PAGE
