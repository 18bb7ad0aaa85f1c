"""`backstay approvals test`."""

import json
from types import SimpleNamespace

import pytest

from proxy.approvals.trial import Trial
from proxy.config import parse_config
from proxy.config.load import STAND_IN
from proxy.core.history import KeptCall
from tests.approvals.test_rules import fate

CONFIG = """
providers: {openai: {api_key: "${NOT_SET}"}}
routes: [{model: "*", targets: [{provider: openai}]}]
state: STATE
approvals:
  presets: [shell]
  skip: [sudo]
  rules:
    - {name: no-push, tool: bash, argument: command, match: "^git push", action: deny}
    - {name: git, match: "^git", action: log}
"""


async def verdict(run, *arguments):
    answer = json.loads(await run("approvals", "test", "--json", *arguments))
    return answer["action"], answer["rules"]


async def test_with_no_config_the_presets_judge(run):
    assert await verdict(run, "true") == ("pass", [])
    assert await verdict(run, "--tool", "Write", '{"file_path": ".env"}') == ("ask", ["env-file"])
    said = await run("approvals", "test", "sudo reboot")
    assert said.startswith("deny\n  shutdown (deny): Shuts down")
    assert "takes a JSON object" in await run("approvals", "test", "--tool=Write", ".env", code=2)
    assert "no history at" in await run("approvals", "test", "--since", "1d", code=1)


async def test_a_config_s_rules_judge_though_its_variables_are_unset(run, tmp_path):
    (config := tmp_path / "c.yaml").write_text(CONFIG.replace("STATE", "${NOT_SET}"))
    assert await verdict(run, "-c", str(config), "git push") == ("deny", ["no-push", "git"])
    assert await verdict(run, "-c", str(config), "git log; sudo ls") == ("pass", ["git"])
    config.write_text(CONFIG.replace("sudo", "suod"))
    assert "c.yaml:7: approvals.skip" in await run("approvals", "test", f"-c{config}", "ls", code=2)


@pytest.mark.parametrize(
    ("reason", "changes"), [("A hook objected to it.", 0), ("It matches the rule 'x'.", 1)]
)
def test_what_a_hook_held_is_no_change_of_the_rules(reason, changes):
    call = KeptCall(id="c", name="bash", status="withheld", arguments="{}", approval="a")
    request = SimpleNamespace(started_at=0, session="s", tool_calls=[call])
    held = {"a": {"rules": ["x"], "reasons": [reason], "decided_by": "timeout"}}
    assert len(Trial(parse_config(STAND_IN)).compare([request], held).changes) == changes


async def test_since_lists_what_would_change_with_or_without_a_proxy(run, launch, a, tmp_path):
    state = str(tmp_path / "state.db")
    (config := tmp_path / "c.yaml").write_text(CONFIG.replace("STATE", state))
    settings = {"approvals": {"presets": ["shell"]}, "state": state}
    proxy = await launch(**settings)
    for command in ("git push unkept", "sudo ls", "reboot"):
        await fate(proxy, a, command)
    await proxy.get("requests")  # Which writes them.
    await proxy.process.kill()
    proxy = await launch(**settings, history={"tool_calls": "all"})
    for command in ("ls", "git push", f"echo {'x' * 5000}"):
        await fate(proxy, a, command)
    trial = ("approvals", "test", "--since", "1d", "-c", str(config))

    result = json.loads(await run(*trial, "--json"))
    changes = [(it["command"], it["was"], it["action"]) for it in result.pop("changes")]
    assert changes == [("sudo ls", "ask", "pass"), ("git push", "pass", "deny")]
    assert result == {"calls": 6, "tried": 4, "not_kept": 1, "cut": 1}

    await proxy.process.kill()
    said = await run(*trial)
    assert "Tried 4 of 6 calls: 2 would change." in said
    assert "The arguments of 1 call were not kept" in said
