"""What is asked about, and what a grant covers."""

import asyncio

import pytest

from proxy.config import ConfigError, load_config, parse_config
from proxy.simulator import Answer, Call, Reply
from tests.support.formats import CHAT
from tests.support.rig import config_for

RULES = {
    "presets": ["shell"],
    "skip": ["kill-process"],
    "rules": [
        {"name": "refunds", "tool": "Stripe_*", "match": "^re.und"},
        {"name": "payouts", "tool": "stripe_*", "match": "payout", "action": "deny"},
        {"name": "slow", "tool": "grep", "match": "(a+)+$"},
        {"name": "etc", "tool": "copy", "argument": "to", "match": "^/etc/"},
        {"name": "forced", "tool": "copy", "argument": "jobs.force", "match": "^true$"},
        {"name": "as-user", "tool": "copy", "argument": "user"},
    ],
}
CLIENTS = {"red": {"key": "red-key"}, "blue": {"key": "blue-key"}}


async def fate(proxy, a, arguments, tool="bash", decision="deny", **options):
    """`passed`, `denied`, or the rules that a person was asked about before making `decision`."""
    is_command = tool.lower() == "bash" and isinstance(arguments, str)
    call = Call(tool, {"command": arguments} if is_command else arguments, "secret")
    a.script(Reply(Answer("", calls=[call])))
    request = asyncio.create_task(proxy.text(CHAT, **options))
    held = asyncio.create_task(proxy.held(len(proxy.lines("approval.requested")) + 1))
    await asyncio.wait([request, held], return_when=asyncio.FIRST_COMPLETED)
    if held.cancel():
        return "passed" if '"secret"' in await request else "denied"
    await proxy.decide(held.result(), decision)
    assert ('"secret"' in await request) == (decision != "deny")
    return held.result()["rules"]


UNREADABLE = ["unreadable-arguments"]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("stripe_api", {"calls": [{"op": "refund"}]}, ["refunds"]),
        ("stripe_api", '{"op": "\\u0072efund", "cut": "\\ud83d"}', ["refunds"]),
        ("stripe_api", {"op": "list refunds"}, "passed"),
        ("stripe_api", "", "passed"),
        ("stripe_api", {"op": "refund", "then": "payout"}, "denied"),
        ("paypal_api", {"op": "refund"}, "passed"),
        ("grep", {"for": "a" * 50_000 + "!"}, "passed"),
        ("copy", {"from": "/etc/hosts", "to": "hosts"}, "passed"),
        ("copy", {"from": "/etc/hosts", "user": None}, "passed"),
        ("copy", {"to": ["a", {"path": "/etc/hosts"}]}, ["etc"]),
        ("copy", {"jobs": [{"force": False}, {"force": True}]}, ["forced"]),
        ("copy", {"jobs": [{"force": False, "to": "/etc/a"}], "force": True}, "passed"),
        ("copy", {"user": ""}, ["as-user"]),
        ("copy", '{"to": "/etc/hosts", "to": "a"}', UNREADABLE),
        ("bash", "kill -9 1234", "passed"),
        ("bash", "sudo kill -9 1234", ["sudo"]),
        ("bash", "sudo rm -rf /", "denied"),
        ("stripe_api", '{"op": "lis', UNREADABLE),
        ("stripe_api", '{"op": "refund", "op": "list"}', UNREADABLE),
        ("stripe_api", '{"op": "payout", "op": "list"}', "denied"),
        ("stripe_api", '{"op": NaN}', UNREADABLE),
        ("stripe_api", "[" * 65 + "]" * 65, UNREADABLE),
        ("stripe_api", "[" * 100_000, UNREADABLE),
        ("stripe_api", {"op": "x" * 2**20}, UNREADABLE),
        ("paypal_api", '{"op": "lis', "passed"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_call_meets_its_fate(start, a, tool, arguments, expected):
    assert await fate(await start(approvals=RULES), a, arguments, tool) == expected


async def test_scratch_takes_the_place_of_the_usual_temp_folders(start, a):
    for scratch, passing in ((None, "/tmp/a"), ("/srv/work/", "/srv/work/a"), ([], None)):
        proxy = await start(approvals={"presets": "shell", "scratch": scratch})
        for path in ("/tmp/a", "/srv/work/a"):
            assert (await fate(proxy, a, f"rm -r {path}") == "passed") == (path == passing)


async def test_once_grants_nothing(start, a):
    proxy = await start(approvals=RULES)
    for _ in range(2):
        assert await fate(proxy, a, "sudo ls", decision="once") == ["sudo"]


async def test_a_session_grant_covers_its_rules_in_its_session_until_a_delete(start, a):
    proxy = await start(approvals=RULES)
    await fate(proxy, a, "rm -rf build", decision="session")
    assert await fate(proxy, a, "rm -r dist") == "passed"
    assert await fate(proxy, a, "sudo rm -r dist") == ["recursive-delete", "sudo"]
    assert await fate(proxy, a, "rm -rf /") == "denied"
    assert await fate(proxy, a, "rm -r dist", session="other") == ["recursive-delete"]
    await proxy.act("delete")
    assert await fate(proxy, a, "rm -r dist") == ["recursive-delete"]


async def test_an_inferred_session_gets_no_session_grant(start, a):
    proxy = await start(approvals=RULES)
    for _ in range(2):
        assert await fate(proxy, a, "sudo ls", decision="session", session=None) == ["sudo"]


@pytest.mark.parametrize("decision", ["session", "always"])
async def test_unreadable_arguments_are_never_granted(start, a, decision):
    proxy = await start(approvals=RULES)
    for _ in range(2):
        assert await fate(proxy, a, "{", "stripe_api", decision) == UNREADABLE


async def test_always_covers_that_call_for_that_client_across_kill_9(launch, a):
    red, blue = ({"headers": {"x-api-key": f"{name}-key"}} for name in CLIENTS)
    proxy = await launch(approvals=RULES, clients=CLIENTS)
    await fate(proxy, a, {"command": "sudo ls", "description": "Look"}, decision="always", **red)
    await fate(proxy, a, {"op": "refund", "n": 1}, "stripe_api", "always", **red)
    await proxy.process.kill()

    proxy = await launch(approvals=RULES, clients=CLIENTS)
    assert await fate(proxy, a, "sudo ls", "Bash", session="new", **red) == "passed"
    assert await fate(proxy, a, {"n": 1, "op": "refund"}, "stripe_api", **red) == "passed"
    assert await fate(proxy, a, {"n": 2, "op": "refund"}, "stripe_api", **red) == ["refunds"]
    assert await fate(proxy, a, "sudo ls -l", **red) == ["sudo"]
    assert await fate(proxy, a, "sudo ls", **blue) == ["sudo"]
    first, _ = (await proxy.get("grants"))["data"]
    assert (await proxy.admin("DELETE", f"grants/{first['id']}")).status == 200
    assert await fate(proxy, a, "sudo ls", **red) == ["sudo"]


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ('rules: [{name: x, match: "(?<=a)b"}]', r"4: approvals.rules\[0\].match: not a pattern"),
        ("{presets: shell, skip: [suod]}", "4: approvals.skip.*did you mean sudo"),
        ("presets: [bash]", "4: approvals.presets.*no such preset"),
        ("skip: [sudo]", "4: approvals.skip: has no preset"),
        ("{presets: shell, rules: [{name: sudo}]}", "4: .*built-in"),
        ("scratch: [/tmp, //]", r"4: approvals.scratch\[1\]: is the root or a home"),
        ("scratch: /home/dev/", "4: approvals.scratch.*is the root or a home"),
        (r"scratch: C:\Users\dev", "4: approvals.scratch.*is the root or a home"),
        ("scratch: build", "4: approvals.scratch.*not an absolute folder"),
        ("scratch: /tmp/..", "4: approvals.scratch.*not an absolute folder"),
        ("after_deny: retry", "4: approvals.after_deny: no such choice"),
        ("rules: [{name: x, action: allow}]", "4: .*no such action"),
    ],
)
def test_a_bad_rule_fails_the_check_with_its_line(tmp_path, block, words):
    head = (
        "providers: {ollama: }\nroutes: [{model: m, targets: [{provider: ollama}]}]\napprovals:\n"
    )
    (tmp_path / "c.yaml").write_text(f"{head}  {block}\n")
    with pytest.raises(ConfigError, match=words):
        load_config(tmp_path / "c.yaml")


async def test_a_reviewing_hook_needs_an_approvals_block(a, b, python_hook):
    hook = python_hook("class hook:\n    async def review_tool_call(self, call): ...")
    with pytest.raises(ConfigError, match="never called without approvals"):
        parse_config(config_for(a, b, hooks=[hook]))
