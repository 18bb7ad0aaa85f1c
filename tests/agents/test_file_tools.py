"""A real agent follows the simulator's script, and its own file tool waits for a decision."""

import json

import pytest

from proxy.simulator import Reply
from proxy.simulator.script import Script
from tests.agents.launchers import AGENTS, GeminiCli

pytestmark = pytest.mark.agents


def write_step(agent, path):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+A=1\n*** End Patch"
    tool, arguments = {
        "claude": ("Write", {"file_path": path, "content": "A=1\n"}),
        "codex": ("exec", f"text(await tools.apply_patch({json.dumps(patch)}))"),
        "opencode": ("write", {"filePath": path, "content": "A=1\n"}),
        "gemini": ("write_file", {"file_path": path, "content": "A=1\n"}),
    }[agent.name]
    return f"call:{tool}{json.dumps(arguments)}"


@pytest.mark.parametrize("agent", [*AGENTS, GeminiCli()], ids=lambda agent: agent.name)
async def test_only_the_write_to_an_env_file_is_held(agent, sandbox, launch, a):
    (sandbox.home / ".claude").mkdir()
    (sandbox.home / ".claude/settings.json").write_text('{"permissions": {"allow": ["Write"]}}')
    notes, env = sandbox.work / "notes", sandbox.work / "app.env"  # Gemini CLI refuses .env itself.
    steps = ['run:"touch made"', write_step(agent, str(notes)), write_step(agent, str(env)), "ok*9"]
    a.script(Script.parse(",".join(steps), Reply()).answer, repeat=True)
    proxy = await launch(approvals={"presets": ["shell", "files"]}, provider_a={"api": agent.api})
    async with agent.start(sandbox, proxy.url, "Set things up.") as run:
        await a.until(notes.exists, 90)
        approval = await proxy.held()
        assert (approval["rules"], env.exists()) == (["env-file"], False)
        assert f"write {env}\n" in approval["command"]
        await proxy.decide(approval, "once")
        assert await run.finished() == 0

    assert ((sandbox.work / "made").exists(), env.read_text()) == (True, "A=1\n")
