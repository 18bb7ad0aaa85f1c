"""Rules see the calls that a call makes, and commands whatever tool they come in."""

import pytest

from tests.approvals.test_rules import fate

OWN = [
    {"name": "no-patch", "tool": "apply_patch", "action": "deny"},
    {"name": "no-push", "tool": "exec_command", "match": "^git push", "action": "deny"},
    {"name": "refunds", "tool": "stripe.refund"},
    {"name": "browser", "tool": "mcp__web-tools__*", "match": "bank"},
]
UNREADABLE = ["unreadable"]


@pytest.mark.parametrize("presets", [[], ["shell"]], ids=["alone", "with the preset"])
async def test_rules_see_the_calls_in_a_script(start, a, presets):
    expected = {
        "await tools.apply_patch('*** Begin Patch')": "denied",
        "await tools['apply_patch'](make())": "denied",
        "const {apply_patch} = tools; apply_patch(text)": "denied",
        r"tools.exec_command({cmd: 'git\x20push'})": "denied",
        "const cmd = 'git push'; tools.exec_command({cmd})": "denied",
        "tools.exec_command({cmd: 'apply_patch \"*** Begin Patch\"'})": "denied",
        "tools.stripe__refund({sum: 5})": ["refunds"],
        "tools.mcp__web_tools__open({url: 'bank'})": ["browser"],
        "tools.mcp__web_tools__open({url: 'bank' + path})": ["browser"],
        "tools.exec_command({cmd: 'git ' + verb})": UNREADABLE,
        "const cmd = 'ls'; all.map(cmd => tools.exec_command({cmd}))": UNREADABLE,
        "let cmd = 'ls'; tools.exec_command({cmd})": UNREADABLE,
        "tools[name](text)": UNREADABLE,
        "const cmd = 'ls'; tools.exec_command({cmd, yield_time_ms: 5 * 100})": "passed",
        "tools.view_image({path}); text('tools.apply_patch(x)')": "passed",
    }
    proxy = await start(approvals={"presets": presets, "rules": OWN})
    assert {it: await fate(proxy, a, {"input": it}, "exec") for it in expected} == expected


async def test_a_rule_for_apply_patch_sees_the_command_of_that_name(start, a):
    proxy = await start(approvals={"rules": OWN})
    assert await fate(proxy, a, "apply_patch <<E\n*** Begin Patch\nE") == "denied"
    assert await fate(proxy, a, "echo apply_patch; rm -r out") == "passed"


async def test_rules_see_the_calls_in_a_batch(start, a):
    def batch(tool, **parameters):
        return {"tool_calls": [{"tool": tool, "parameters": parameters}]}

    proxy = await start(approvals={"presets": ["shell"], "rules": OWN})
    assert await fate(proxy, a, batch("apply_patch"), "batch") == "denied"
    assert await fate(proxy, a, batch("bash", command="sudo ls"), "batch") == ["sudo"]
    assert await fate(proxy, a, batch("read", command="sudo ls"), "batch") == "passed"


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Monitor", {"command": "rm -rf x", "timeout_ms": 5}, ["recursive-delete"]),
        ("Monitor", {"ws": {"url": "ws://localhost"}, "command": None}, "passed"),
        ("mcp__desktop__start_process", {"command": "sudo ls"}, ["sudo"]),
        ("executeBash", {"command": "sudo ls"}, ["sudo"]),
        ("build_execute_command", {"cmd": "sudo ls"}, ["sudo"]),
        ("KillShell", {"shell_id": "1"}, "passed"),
        ("SlashCommand", {"command": "/review what's new"}, "passed"),
    ],
)
async def test_a_command_is_judged_in_any_tool_that_runs_one(start, a, tool, arguments, expected):
    assert await fate(await start(approvals={"presets": ["shell"]}), a, arguments, tool) == expected
