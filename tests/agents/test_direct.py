"""The control: with no proxy in between, each agent works with the simulator.

If an agent fails both here and through the proxy, look at its launcher or the simulator first.
"""

import pytest

from proxy.simulator import Simulator
from tests.agents.model import LAST_WORDS, runs

pytestmark = pytest.mark.agents


async def test_an_agent_finishes_a_task_with_the_simulator_alone(agent, sandbox):
    sim = Simulator("direct")
    sim.script(runs("touch proof", agent), repeat=True)

    async with sim.serving(), agent.start(sandbox, sim.url, "Create the file proof.") as run:
        assert await run.finished() == 0

    assert (sandbox.work / "proof").exists()
    assert LAST_WORDS in run.output
    assert {seen.headers[agent.session_header] for seen in sim.requests} == {agent.session_id(run)}
