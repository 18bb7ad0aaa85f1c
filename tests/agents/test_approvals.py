"""A real agent waits for the decision on a held command, and then abides by it."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from tests.agents.model import LAST_WORDS, runs

pytestmark = pytest.mark.agents

COMMAND = "mktemp ran.XXXXXX"  # Each run leaves one more file.
APPROVALS = {"presets": ["shell"], "rules": [{"name": "careful", "match": "mktemp"}]}


@pytest.fixture
def holding(sandbox, launch, a):
    """Runs an agent until its command is held."""

    @asynccontextmanager
    async def hold(agent, **settings):
        a.script(runs(COMMAND, agent), repeat=True)
        proxy = await launch(approvals=APPROVALS, **settings)
        async with agent.start(sandbox, proxy.url, "Make a temporary file.") as run:
            await a.until(lambda: tasks_sent(agent, a) > 0, 60)
            yield proxy, run, await proxy.held()

    return hold


def times_run(sandbox):
    return len(list(sandbox.work.glob("ran.*")))


def tasks_sent(agent, provider):
    """Requests on the side, such as for a title, do not count."""
    return sum(agent.shell_call(seen.json, "") is not None for seen in provider.requests)


def impatient(agent):
    return replace(agent, idle_limit=agent.shortest_idle_limit)


async def test_an_approved_command_runs_once(agent, sandbox, holding):
    async with holding(agent) as (proxy, run, approval):
        assert times_run(sandbox) == 0
        assert await proxy.decide(approval, "once") == 200
        assert await run.finished() == 0

    assert (times_run(sandbox), len(proxy.lines("approval.requested"))) == (1, 1)
    assert LAST_WORDS in run.output


async def test_a_denied_command_does_not_run_and_the_agent_ends(agent, sandbox, holding, a):
    async with holding(agent) as (proxy, run, approval):
        assert await proxy.decide(approval, "deny", reason="Not today") == 200
        assert await run.finished() == 0

    assert times_run(sandbox) == 0
    assert "was denied, and did not run. Reason: Not today." in run.output
    assert tasks_sent(agent, a) == 1


async def test_heartbeats_keep_an_agent_waiting_past_its_idle_limit(agent, sandbox, holding):
    agent = impatient(agent)
    async with holding(agent, heartbeat=agent.idle_limit / 5) as (proxy, run, approval):
        await asyncio.sleep(4 * agent.idle_limit)  # Here the passing of time is what is tested.
        assert times_run(sandbox) == 0
        assert await proxy.decide(approval, "once") == 200
        assert await run.finished() == 0

    assert (times_run(sandbox), len(proxy.lines("approval.requested"))) == (1, 1)
    assert LAST_WORDS in run.output


async def test_without_heartbeats_an_agent_leaves_at_that_limit(agent, sandbox, holding, a):
    agent = impatient(agent)
    async with holding(agent, heartbeat="1h") as (proxy, _, approval):
        await a.until(lambda: tasks_sent(agent, a) > 1, 4 * agent.idle_limit)
        resolved = (await proxy.logged("approval.resolved"))[0]

    assert (resolved["id"], resolved["decided_by"]) == (approval["id"], "withdrawn")
    assert times_run(sandbox) == 0
