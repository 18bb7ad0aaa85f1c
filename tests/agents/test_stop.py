"""A stopped agent ends by itself, and stays away from the provider."""

import asyncio

import aiohttp
import pytest

from proxy.simulator import Answer, Call, Reply, Silence
from tests.support.process import running
from tests.support.rig import Rig, config_for

pytestmark = pytest.mark.agents

MOMENTS = {
    "before any reply": Silence(),
    "in text": Reply(fault="hang", after=3),
    "in a tool call": Reply(Answer("", calls=[Call("bash", {"a": "b"})]), fault="hang", after=1),
}


@pytest.mark.parametrize("moment", MOMENTS)
async def test_an_agent_ends_after_a_stop(agent, sandbox, a, b, tmp_path, moment):
    step = MOMENTS[moment]
    a.script(lambda seen: step if agent.shell_call(seen.json, "") else Reply(), repeat=True)
    async with (
        running(config_for(a, b), tmp_path) as process,
        aiohttp.ClientSession() as http,
        agent.start(sandbox, process.url, "Say something.") as run,
    ):
        proxy, pieces = Rig(process.url, process, http), getattr(step, "after", 0)
        await a.until(lambda: any(it.step is step and it.sent == pieces for it in a.requests), 60)
        await proxy.act("stop", session := (await proxy.get("sessions"))["data"][0]["id"])
        asked = len(a.requests)
        await asyncio.wait_for(run.finished(), 30)
        turns = (await proxy.session(session))["turns"]

    assert "session_stopped" in run.output
    assert (len(a.requests), b.requests) == (asked, [])
    assert [turn["cancelled_by"] for turn in turns].count("stop") >= 1
    assert [turn["outcome"] for turn in turns].count("rejected") <= 2
