"""A rule that logs records its matches, and changes no call's fate."""

from proxy.history import report
from tests.approvals.test_rules import fate

RULES = [
    {"name": "etc", "tool": "Write", "argument": "file_path", "match": "^/etc/", "action": "log"},
    {"name": "git", "tool": ["bash", "exec_command"], "match": "^git ", "action": "log"},
]


async def test_a_match_is_recorded_and_is_no_approval(start, a, tmp_path):
    proxy = await start(approvals={"rules": RULES}, state=str(tmp_path / "state.db"))
    command = "git clone https://me:hunter22@example.com/a"
    for tool, arguments in [
        ("Write", {"file_path": "notes", "content": "/etc/hosts"}),
        ("Write", '{"file_path": "bro'),
        ("exec", {"input": "tools[name](text)"}),
        ("Write", {"file_path": "/etc/hosts"}),
        ("bash", command),
    ]:
        assert await fate(proxy, a, arguments, tool) == "passed"

    assert [line["rules"] for line in proxy.lines("rule.matched")] == [["etc"], ["git"]]
    newest, oldest = (await proxy.get("audit"))["data"]
    assert (newest["type"], oldest["data"]["tool"]) == ("rule.matched", "Write")
    assert "git clone https://me:[redacted]@" in newest["data"]["command"]
    run = await proxy.get("sessions/s/report")
    assert ([it["rules"] for it in run["logged"]], run["decisions"]) == ([["etc"], ["git"]], [])
    assert not any(call["approval"] for call in run["tool_calls"])


async def test_it_neither_lifts_nor_crowds_out_a_decision(start, a, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_MOST", 2)
    approvals = {"presets": ["shell"], "rules": RULES}
    proxy = await start(approvals=approvals, state=str(tmp_path / "state.db"))
    assert await fate(proxy, a, "git push --force") == ["git-rewrite-remote"]
    assert await fate(proxy, a, "git gc; reboot") == "denied"
    for _ in range(2):
        assert await fate(proxy, a, "git log") == "passed"

    assert len(proxy.lines("rule.matched")) == 4
    assert len((await proxy.get("sessions/s/report"))["decisions"]) == 2
