"""Requests that arrive together pause between their stages, and may be ended at any pause."""

import asyncio
from types import SimpleNamespace

import pytest

from proxy.relay.cohorts import Cohorts
from tests.support.formats import CHAT


async def test_only_requests_that_arrive_together_keep_step():
    cohorts, (*together, alone) = Cohorts(), (SimpleNamespace() for _ in range(4))
    await asyncio.gather(*map(cohorts.join, together))
    await cohorts.join(alone)
    assert [it.in_cohort for it in (*together, alone)] == [True, True, True, False]


@pytest.mark.parametrize("stream", [True, False])
async def test_a_stop_at_any_pause_leaves_each_client_an_answer_that_its_turn_agrees_with(
    start, stream
):
    proxy, size, endings = await start(), 3, []

    async def ask(session):
        async with proxy.post(CHAT, "Hello", stream=stream, session=session) as response:
            stopped = "session_stopped" in await response.text()
            endings.append((response.headers["x-backstay-request-id"], stopped))

    async def stop(session, turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        await proxy.act("stop", session)

    for turns in range(30):
        await asyncio.gather(*(ask(f"s{turns}") for _ in range(size)), stop(f"s{turns}", turns))

    finished = await proxy.logged("request.finished", len(endings))
    assert sorted(endings) == sorted((it["id"], it["outcome"] != "ok") for it in finished)
    assert {stopped for _, stopped in endings} == {True, False}
