"""Real agents work through the proxy, and do not notice that the primary is failing."""

import pytest

from proxy.simulator import Reply, Simulator, Status
from tests.agents.model import LAST_WORDS, runs
from tests.support.process import running

pytestmark = pytest.mark.agents


def config(api, primary, fallback):
    return {
        "providers": {
            sim.name: {"api": api, "base_url": sim.url, "api_key": f"dummy-{sim.name}"}
            for sim in (primary, fallback)
        },
        "routes": [{"model": "*", "targets": [{"provider": "primary"}, {"provider": "fallback"}]}],
        "retry": {"attempts": 1},
    }


@pytest.mark.parametrize(
    "failure", [Status(503), Reply(fault="error")], ids=["status", "error after the opening"]
)
async def test_an_agent_finishes_a_task_through_a_rescue(agent, sandbox, tmp_path, failure):
    primary, fallback = Simulator("primary"), Simulator("fallback")
    primary.script(failure, repeat=True)
    fallback.script(runs("touch proof", agent), repeat=True)

    async with (
        primary.serving(),
        fallback.serving(),
        running(config(agent.api, primary, fallback), tmp_path) as proxy,
        agent.start(sandbox, proxy.url, "Create the file proof.") as run,
    ):
        assert await run.finished() == 0
        await proxy.logged("request.finished", count=len(fallback.requests))

    assert (sandbox.work / "proof").exists()
    assert LAST_WORDS in run.output
    finished = [line for line in proxy.log if line["event"] == "request.finished"]
    assert len(finished) == len(primary.requests) == len(fallback.requests)
    assert {(r["session"], r["target"], r["routing"], r["outcome"]) for r in finished} == {
        (agent.session_id(run), "fallback", "rescued", "ok")
    }
