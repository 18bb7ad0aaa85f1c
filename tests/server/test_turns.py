"""What a session's record says had happened, and the repair of a history."""

import pytest

from proxy.sessions.repair import UNKNOWN_OUTCOME
from proxy.sessions.transcript import INCOMPLETE
from proxy.simulator import Answer, Call, Raw, Reply
from tests.support.formats import CHAT, MESSAGES, RESPONSES, called, chunk, result
from tests.support.rig import read_until

TWO_CALLS = Answer("Checking.", calls=[Call("run", {"n": 1}, "c1"), Call("run", {"n": 2}, "c2")])
GO_ON = {"role": "user", "content": "Go on"}


async def last_turn(proxy):
    return (await proxy.session())["turns"][-1]


async def statuses(proxy, turn=0):
    session = await proxy.session()
    return session["effects"], [call["status"] for call in session["turns"][turn]["tool_calls"]]


async def test_partial_text_is_exactly_what_the_client_was_sent(start, a, api):
    a.script(Reply(Answer(["Red, ", "grün, ", "blue"], reasoning="Hmm"), fault="hang", after=3))
    proxy = await start()
    response = await proxy.post(api)
    await read_until(response, "n, ")
    await proxy.act("cancel")
    assert "blue" not in await response.text()
    assert (await last_turn(proxy))["partial_text"] == f"Red, grün, \n{INCOMPLETE}"
    assert "Red" not in str(proxy.process.log)


async def test_a_stream_that_had_begun_with_no_text_leaves_the_marker_alone(start, a, api):
    a.script(Reply(fault="hang"))
    proxy = await start(heartbeat=0.2)
    response = await proxy.post(api)
    await a.until(lambda: a.requests)
    await read_until(response, "alive\n: keep-alive")
    await proxy.act("cancel")
    assert (await last_turn(proxy))["partial_text"] == INCOMPLETE


async def test_a_broken_answer_keeps_its_last_64_kib(start, a):
    a.script(Reply(Answer(["é" * 100] * 900 + ["end"]), fault="close", after=901))
    proxy = await start()
    await proxy.text(CHAT)
    turn = await last_turn(proxy)
    assert (turn["outcome"], turn["partial_text"]) == (
        "interrupted",
        f"{'é' * 32766}end\n{INCOMPLETE}",
    )


@pytest.mark.parametrize(("fault", "keep"), [(None, True), ("close", False)])
async def test_no_other_text_is_kept(start, a, api, fault, keep):
    a.script(Reply(fault=fault, after=3))
    proxy = await start(sessions={"keep_partial": keep})
    await proxy.text(api)
    assert (await last_turn(proxy))["partial_text"] is None


async def test_text_reaches_the_client_before_the_call_that_follows_it(start, a, api):
    a.script(Reply(TWO_CALLS))
    text = await (await start()).text(api)
    assert text.index("Checking.") < text.index('"c1"') < text.index('"c2"')


async def test_effects_go_from_none_to_unknown_to_partial(start, a, api, stream):
    a.script(Reply(), Reply(TWO_CALLS))
    proxy = await start()
    await proxy.text(api, stream=stream)
    assert await statuses(proxy) == ("none", [])
    await proxy.text(api, stream=stream)
    assert await statuses(proxy, 1) == ("unknown", ["delivered", "delivered"])
    history = ["Hello", *called(api, "c1", "c2"), result(api, "c1")]
    await proxy.text(api, *history)
    assert await statuses(proxy, 1) == ("unknown", ["answered", "delivered"])
    await proxy.text(api, *history, result(api, "c2"))
    assert await statuses(proxy, 1) == ("partial", ["answered", "answered"])


async def test_a_half_sent_call_never_left(start, a, api):
    a.script(Reply(TWO_CALLS, fault="close", after=2))
    proxy = await start()
    await proxy.text(api)
    assert await statuses(proxy) == ("none", ["withheld"])


async def test_a_call_may_have_run_once_the_client_has_all_of_its_arguments(start, a, api):
    a.script(Reply(TWO_CALLS, fault="close", after=4))
    proxy = await start()
    await proxy.text(api)
    expected = ("none", ["withheld"]) if api is CHAT else ("unknown", ["delivered"])
    assert await statuses(proxy) == expected


async def test_a_call_in_a_stream_that_is_still_running_may_have_run(start, a):
    a.script(Reply(TWO_CALLS, fault="hang", after=3))
    proxy = await start()
    async with proxy.post(MESSAGES) as response:
        await read_until(response, '}"}')
        assert (await proxy.session())["effects"] == "unknown"


async def test_an_id_used_again_is_not_answered_by_its_old_result(start, a, api):
    a.script(Reply(Answer("", calls=[Call("run", {}, "c1")])))
    proxy = await start()
    await proxy.text(api)
    await proxy.text(api, "Hello", *called(api, "c1"), result(api, "c1"), *called(api, "c1"), GO_ON)
    assert await statuses(proxy) == ("unknown", ["delivered"])


async def cut(proxy, a, api, how):
    if how == "break":
        a.script(Reply(fault="close", after=1))
        await proxy.text(api)
        await proxy.text(api)  # This one goes to the fallback, and those after it come back.
    else:
        await proxy.act(how)
        await proxy.act("resume")


@pytest.mark.parametrize("how", ["cancel", "stop", "break"])
async def test_only_the_unanswered_call_gets_a_result_of_unknown_outcome(start, a, api, how):
    a.script(Reply(TWO_CALLS))
    proxy = await start()
    await proxy.text(api)
    await cut(proxy, a, api, how)
    start_of_history, own = [GO_ON, *called(api, "c1", "c2")], result(api, "c1")
    supplied = result(api, "c2", UNKNOWN_OUTCOME)
    results = [own, supplied]
    if api is MESSAGES:
        flagged = {**supplied["content"][0], "is_error": True}
        results = [{"role": "user", "content": [flagged, *own["content"]]}]
    for later in ([GO_ON], [GO_ON, {"role": "assistant", "content": "Yes"}, GO_ON]):
        await proxy.text(api, *start_of_history, own, *later)
        assert a.requests[-1].json[api.history] == [*start_of_history, *results, *later]
    assert await statuses(proxy) == ("unknown", ["answered", "delivered"])


@pytest.mark.parametrize("rest", [[], [GO_ON]])
async def test_a_messages_result_goes_ahead_of_the_users_text(start, a, rest):
    a.script(Reply(TWO_CALLS))
    proxy = await start()
    await proxy.text(MESSAGES)
    await proxy.act("cancel")
    await proxy.text(MESSAGES, "Hello", *called(MESSAGES, "c1", "c2"), *rest)
    *_, last = a.requests[-1].json["messages"]
    kinds = [block["type"] for block in last["content"]]
    assert (last["role"], kinds) == ("user", ["tool_result"] * 2 + ["text"] * len(rest))


async def test_a_custom_call_gets_a_result_of_its_own_type(start, a):
    a.script(Reply(Answer("", calls=[Call("exec", "run()", "c1", custom=True)])))
    proxy = await start()
    await proxy.text(RESPONSES)
    await proxy.act("cancel")
    await proxy.text(RESPONSES, "Hello", {"type": "custom_tool_call", "call_id": "c1"})
    assert a.requests[-1].json["input"][-1]["type"] == "custom_tool_call_output"


async def test_a_history_is_left_alone_unless_a_cut_came_after_the_call(start, a, api):
    a.script(Reply(), Reply(TWO_CALLS))
    proxy = await start()
    await proxy.text(api)
    await proxy.act("cancel")
    await proxy.text(api)
    history = [GO_ON, *called(api, "c1", "never delivered"), GO_ON]
    await proxy.text(api, *history)
    assert a.requests[-1].json[api.history] == history


async def test_a_retried_history_does_not_answer_a_new_call_with_a_reused_id(start, a, api):
    a.script(Reply(Answer("", calls=[Call("run", {}, "c1")])))
    proxy = await start()
    for _ in range(2):
        await proxy.text(api, "Hello", *called(api, "c1"), result(api, "c1"))
    assert await statuses(proxy) == ("unknown", ["delivered"])


async def test_a_very_long_id_is_answered_like_any_other(start, a, api):
    a.script(Reply(Answer("", calls=[Call("run", {}, "c" * 900)])))
    proxy = await start()
    await proxy.text(api)
    await proxy.text(api, "Hello", *called(api, "c" * 900), result(api, "c" * 900))
    assert await statuses(proxy) == ("partial", ["answered"])


async def test_a_stop_just_after_the_finish_still_leads_to_a_repair(start, a):
    call = {"index": 0, "id": "c1", "function": {"name": "run", "arguments": "{}"}}
    a.script(Raw([chunk({"tool_calls": [call]}, "tool_calls")], then="hang"))
    proxy = await start()
    async with proxy.post(CHAT):
        await cut(proxy, a, CHAT, "stop")
    await proxy.text(CHAT, "Hello", *called(CHAT, "c1"))
    assert a.requests[-1].json["messages"][-1] == result(CHAT, "c1", UNKNOWN_OUTCOME)
