"""Real agents finish a task at another vendor when their own dies part-way, and can come back."""

import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from proxy.simulator import Answer, Call, Reply, Simulator, Status
from tests.agents.model import LAST_WORDS
from tests.support.process import running

pytestmark = pytest.mark.agents

EXAMPLES = Path(__file__).parents[2] / "config"
EXAMPLE = {"claude": "claude-code", "codex": "codex", "opencode": "opencode"}
STEPS = ("first", "second", "third")


def example(agent, primary, fallback, api):
    """The agent's example config, with simulators in its providers' places."""
    config = YAML(typ="safe").load(EXAMPLES / f"backstay.{EXAMPLE[agent.name]}.yaml")
    [route] = config["routes"]
    route["model"] = "*"
    first, second = (target["provider"] for target in route["targets"])
    if api != config["providers"][second].get("api", ["messages"])[0]:
        config["providers"][second] = {"preset": "openai", "api": api}  # The example has the other.
    if api == "chat":
        route["targets"][1]["model"] = "gpt-5.2"  # The example's takes no tools in chat.
    for name, simulator in ((first, primary), (second, fallback)):
        config["providers"][name] |= {"base_url": simulator.url, "api_key": "dummy"}
    return config | {"retry": {"attempts": 1}}


def shell_call(agent, command, *, translated):
    if agent.name != "codex":
        return Call("Bash" if agent.name == "claude" else "bash", {"command": command})
    script = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
    return Call("exec", {"input": script}) if translated else Call("exec", script, custom=True)


@pytest.mark.parametrize("other", [0, 1], ids=["one format", "the other"])
async def test_an_agent_goes_on_at_another_vendor_and_comes_back(agent, sandbox, tmp_path, other):
    """The primary runs the first command, the fallback the others, and the primary concludes."""
    api = [each for each in ("messages", "responses", "chat") if each != agent.api][other]
    primary = Simulator("primary")
    fallback = Simulator("fallback", vendor="anthropic" if api == "messages" else "openai")

    def model(simulator):
        def step(seen):
            if b'"name":"bash"' not in seen.body.lower() and b'"name":"exec"' not in seen.body:
                return Reply()  # A request on the side, such as for a title.
            done = sum((sandbox.work / name).exists() for name in STEPS)
            if simulator is primary and 0 < done < len(STEPS):
                return Status(503)
            if done == len(STEPS):
                return Reply(Answer(LAST_WORDS))
            call = shell_call(agent, f"touch {STEPS[done]}", translated=simulator is fallback)
            thinks = simulator is primary or api != "chat"
            return Reply(Answer("I will run it.", "This needs the shell." * thinks, [call]))

        return step

    for simulator in (primary, fallback):
        simulator.script(model(simulator), repeat=True)
    async with (
        primary.serving(),
        fallback.serving(),
        running(example(agent, primary, fallback, api), tmp_path) as proxy,
        agent.start(sandbox, proxy.url, "Create three files.") as run,
    ):
        assert await run.finished() == 0

    assert LAST_WORDS in run.output
    assert [type(seen.step) for seen in fallback.requests] == [Reply, Reply]
    there, back = fallback.requests[-1].body, primary.requests[-1].body
    assert b"touch first" in there and b'_primary_1"' not in there
    assert b"touch third" in back and b"BACKSTAY1_" not in back
    if agent.api != "chat" and api != "chat":  # opencode sends back no opaque field.
        assert b'ed_fallback_1"' in there
