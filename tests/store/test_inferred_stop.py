"""A stop on an inferred id covers what continues the stopped conversation, and no other."""

import asyncio

import pytest

from proxy.simulator import Reply
from tests.support.formats import CHAT, MESSAGES, RESPONSES
from tests.support.rig import read_until

STOPPED = ["hi", "Hello!", "Delete the logs.", "Which ones?", "All."]


async def is_refused(proxy, *turns, api=CHAT, **options):
    return "session_stopped" in await proxy.text(api, *turns, **{"session": None, **options})


async def stop_after(proxy, *requests, api=CHAT):
    for turns in requests:
        async with proxy.post(api, *turns, session=None) as response:
            await response.read()
    await proxy.act("stop", session := response.headers["x-backstay-session"])
    return session


@pytest.fixture
async def proxy(start, any_state):
    return await start(state=str(any_state))


async def test_only_what_continues_the_stopped_conversation_is_refused(proxy, api):
    session = await stop_after(proxy, STOPPED[:1], STOPPED[:3], STOPPED, api=api)
    proxy.clock.now += 86_400
    for other in (["hi"], ["hi", "Hello!", "Tell a joke."], ["hi", "Hey!", *STOPPED[2:]]):
        assert not await is_refused(proxy, *other, api=api)
    for same in (STOPPED, [*STOPPED, "Deleting.", "Go on."]):
        assert await is_refused(proxy, *same, api=api)
    assert await is_refused(proxy, "Anything", api=api, session=session)
    assert (await proxy.session(session))["stop"]["until"] is None

    await proxy.act("resume", session)
    assert not await is_refused(proxy, *STOPPED, api=api)


async def test_a_second_stop_covers_those_that_began_since_and_frees_none(proxy):
    await stop_after(proxy, STOPPED)
    await stop_after(proxy, ["hi", "Hey!", "Tell a joke."], ["hi"])
    assert await is_refused(proxy, "hi", "Its first answer.", "More.")
    proxy.clock.now += 3600
    assert not await is_refused(proxy, "hi")
    assert await is_refused(proxy, *STOPPED)
    assert await is_refused(proxy, "hi", "Hey!", "Tell a joke.")


def tool_use(api, call_id, result):
    if api is RESPONSES:
        return [
            {"type": "function_call", "call_id": call_id, "name": "ls", "arguments": "{}"},
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ]
    if api is MESSAGES:
        call = {"type": "tool_use", "id": call_id, "name": "ls", "input": {}}
        answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]
    call = {"id": call_id, "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


@pytest.mark.parametrize("call_id", ["call_0", "call_" + "a1" * 12])
async def test_an_agent_that_shortens_old_results_stays_stopped(start, api, call_id):
    proxy = await start()
    later = tool_use(api, "call_1", "x" * 100_000)
    await stop_after(proxy, ["hi", *tool_use(api, call_id, "x" * 100_000), *later], api=api)
    assert await is_refused(proxy, "hi", *tool_use(api, call_id, "[cut]"), *later, api=api)
    assert not await is_refused(proxy, "hi", *tool_use(api, "call_b", "[cut]"), *later, api=api)


async def test_a_last_message_that_changes_does_not_escape_the_stop(proxy, api):
    await stop_after(proxy, [*STOPPED[:-1], "All. <reminder>Be brief.</reminder>"], api=api)
    assert await is_refused(proxy, *STOPPED, "Deleting.", "Go on.", api=api)
    assert not await is_refused(proxy, "hi", "Hello!", "Tell a joke.", *STOPPED[3:], api=api)


@pytest.mark.parametrize("call_id", ["functions.read_file:0", "get_the_current_weather"])
async def test_a_long_call_id_that_is_not_random_tells_no_conversation(start, api, call_id):
    proxy, begun = await start(), ["hi", *tool_use(api, call_id, "ok")]
    await stop_after(proxy, [*begun, *tool_use(api, "call_1", "ok")], api=api)
    assert await is_refused(proxy, *begun, *tool_use(api, "call_1", "ok"), api=api)
    assert not await is_refused(proxy, *begun, *tool_use(api, "call_2", "ok"), api=api)


async def test_another_conversation_is_not_cut_by_a_later_stop_elsewhere(proxy, a):
    await stop_after(proxy, STOPPED)
    a.script(Reply(gate=(gate := asyncio.Event()), after=1))
    async with proxy.post(CHAT, "hi", session=None) as response:
        await read_until(response, "This")
        await proxy.act("stop", "unrelated")
        gate.set()
        assert "today" in await response.text()


async def test_it_holds_across_a_restart(launch):
    proxy = await launch()
    await stop_after(proxy, STOPPED)
    await proxy.process.kill()
    proxy = await launch()
    assert (await is_refused(proxy, *STOPPED), await is_refused(proxy, "hi")) == (True, False)


async def test_it_holds_while_redis_is_down_and_when_that_comes_back_empty(start, redis):
    proxy = await start(state=redis.url)
    await stop_after(proxy, STOPPED)
    for step, line in [(redis.kill, "state.failed"), (redis.start, "state.recovered")]:
        await step()
        await proxy.logged(line)
        assert (await is_refused(proxy, *STOPPED), await is_refused(proxy, "hi")) == (True, False)
