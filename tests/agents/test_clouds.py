"""Claude Code goes on at a cloud, and Gemini CLI works at any target."""

import json

import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.agents.launchers import ClaudeCode, GeminiCli
from tests.agents.model import LAST_WORDS, runs
from tests.support import sign_in

pytestmark = pytest.mark.agents


@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
async def test_claude_code_moves_to_a_cloud_with_its_thinking_and_cache_marks(
    launch, a, b, sandbox, monkeypatch, tmp_path, cloud
):
    agent, b.vendor = ClaudeCode(), cloud
    sign_in.aws(b, monkeypatch) if cloud == "bedrock" else sign_in.google(b, monkeypatch, tmp_path)
    model = runs("touch made", agent)
    b._slug = a._slug  # One Claude knows its signatures on any cloud.
    a.script(
        lambda seen: Status(529) if agent.has_tool_result(seen.json) else model(seen), repeat=True
    )
    b.script(model, repeat=True)
    proxy = await launch(provider_b={"preset": cloud, "api": "messages", "api_key": None})
    async with agent.start(sandbox, proxy.url, "Make a file.") as run:
        assert await run.finished() == 0

    assert LAST_WORDS in run.output and (sandbox.work / "made").exists()
    [there] = b.requests
    refused = a.requests[-1]
    assert refused.json["model"] in there.model
    assert b'"signature":"signed_A_' in there.body and b'"cache_control"' in there.body
    for name in refused.json.keys() - {"model", "stream"}:
        assert there.json[name] == refused.json[name]


async def test_claude_code_finishes_a_task_at_gemini(launch, a, sandbox):
    agent, a.vendor = ClaudeCode(), "google"
    a.script(
        Reply(Answer("", "Hmm.", [Call("Bash", {"command": "touch made"})])),
        Reply(Answer(LAST_WORDS)),
    )
    proxy = await launch(provider_a={"api": "gemini"}, target_a={"model": "gemini-3-pro"})
    async with agent.start(sandbox, proxy.url, "Make a file.") as run:
        assert await run.finished() == 0
    assert json.loads(run.output)["result"] == LAST_WORDS and (sandbox.work / "made").exists()
    assert [type(it.step) for it in a.requests] == [Reply, Reply]


@pytest.mark.parametrize(("speaks", "vendor"), [("messages", "anthropic"), ("gemini", "google")])
@pytest.mark.parametrize("decision", ["once", "deny"])
async def test_gemini_cli_has_a_call_held(launch, a, sandbox, speaks, vendor, decision):
    agent, a.vendor = GeminiCli(), vendor
    (sandbox.work / "build").mkdir()
    a.script(runs("rm -rf build", agent), repeat=True)
    target = {"model": "claude-sonnet-4-6"} if speaks == "messages" else {}
    proxy = await launch(
        provider_a={"api": speaks},
        target_a=target,
        approvals={"presets": ["shell"]},
        heartbeat=0.01,
    )
    async with agent.start(sandbox, proxy.url, "Clean up.") as run:
        await a.until(lambda: a.requests, within=90)
        approval = await proxy.held()
        assert (approval["command"], (sandbox.work / "build").exists()) == ("rm -rf build", True)
        await proxy.decide(approval, decision)
        assert await run.finished() == 0

    assert (sandbox.work / "build").exists() == (decision == "deny")
    assert (LAST_WORDS in run.output) == (decision == "once")
    assert all(type(it.step) is Reply for it in a.requests)
    if decision == "once" and speaks == "messages":
        assert b'"signature":"signed_A_1"' in a.requests[-1].body
