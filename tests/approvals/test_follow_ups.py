"""With `after_deny: continue`, the model hears of a denial, and its next answer joins the reply."""

import asyncio
import json

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Silence, Status
from tests.clients.test_reservations import answer
from tests.clouds import test_gemini as gemini
from tests.support.clients import PRICE, key, with_clients
from tests.support.dialogue import echoed, tokens, tool, user
from tests.support.dialogue import results as answers
from tests.support.formats import CHAT, DONE, MESSAGES, RESPONSES, SDK_ERRORS, chunk, payloads
from tests.support.rig import FROM_A, FROM_B, read_until, results

GO_ON = {"presets": ["shell"], "after_deny": "continue"}
WIPE, ASK, LOOK = (Call("bash", {"command": it}) for it in ("rm -rf /", "rm -rf build", "ls"))
DENIED = Reply(Answer("First.", calls=[WIPE]))
STOPS = {CHAT: ("stop", "tool_calls"), MESSAGES: ("end_turn", "tool_use")}
SHAPES = {
    CHAT: {"response_format": {"type": "json_object"}},
    RESPONSES: {"text": {"format": {"type": "json_object"}}},
    MESSAGES: {"output_config": {"format": {"type": "json_schema", "schema": {}}}},
}


def stop(api, *, called):
    return STOPS[api][called] if api in STOPS else "completed"


def thinking(speaks, text, call):
    """OpenAI's chat has no reasoning to give."""
    return Reply(Answer(text, "Hmm." * (speaks != "chat"), [call]))


def alone(**route):
    return [{"name": "main", "model": "*", "targets": [{"provider": "a"}], **route}]


@pytest.mark.parametrize("speaks", gemini.VENDORS)
async def test_a_strict_provider_takes_each_follow_up_and_the_joined_answer(
    start, a, api, speaks, stream
):
    a.vendor = gemini.VENDORS[speaks]
    script = ("One.", WIPE), ("Two.", WIPE), ("Three.", LOOK)
    a.script(*(thinking(speaks, *each) for each in script))
    proxy = await start(approvals=GO_ON, provider_a={"api": speaks}, routes=alone())
    tools = [tool(api, "bash")]
    said = await proxy.ask(api, stream=stream, tools=tools)

    before, between, after = said.text.split("was denied")
    assert (before[:4], "Two." in between, after[-6:]) == ("One.", True, "Three.")
    assert [call[1:] for call in said.calls] == [("bash", LOOK.arguments)]
    assert said.stop == stop(api, called=True)
    last = a.requests[2].body.decode()
    assert [last.count(it) for it in ("One.", "Two.", "rest of the task")] == [1, 1, 2]
    assert last.count("Hmm.") == 2 * (speaks in ("responses", "messages"))
    turn = await proxy.turn()
    assert (results(turn), turn["routing"]) == ([("a", "ok")] * 3, "primary")
    assert sorted(it["status"] for it in turn["tool_calls"]) == ["delivered", *["withheld"] * 2]
    assert turn["usage"]["input"] == 3 * tokens(api, said)[0]

    history = [user("Hello"), *echoed(api, said), *answers(api, [(said.calls[0][0], "notes")])]
    assert (await proxy.ask(api, *history, stream=stream, tools=tools)).text == FROM_A
    assert len(a.requests) == 4


@pytest.mark.parametrize("speaks", gemini.VENDORS)
async def test_so_it_is_for_geminis_clients(start, a, speaks, stream):
    a.vendor = gemini.VENDORS[speaks]
    wipe = Call(gemini.LOOK.name, WIPE.arguments)
    a.script(thinking(speaks, "One.", wipe), thinking(speaks, "Two.", gemini.LOOK))
    proxy = await start(approvals=GO_ON, provider_a={"api": speaks}, routes=alone())
    chunks = await gemini.ask(proxy, stream, tools=gemini.TOOLS)

    before, after = gemini.text(chunks).split("was denied")
    assert (before[:4], after[-6:]) == ("One.", "\n\nTwo.")
    assert [call.args for call in gemini.calls(chunks)] == [LOOK.arguments]
    assert [it for it in chunks if it.candidates[0].finish_reason] == chunks[-1:]
    assert b"was denied" in a.requests[1].body
    statuses = [it["status"] for it in (await proxy.turn())["tool_calls"]]
    assert statuses == ["delivered", "withheld"]
    again = await gemini.ask(proxy, stream, ["Hello", *gemini.turn_of(chunks)], tools=gemini.TOOLS)
    assert (gemini.text(again), len(a.requests)) == (FROM_A, 3)


@pytest.mark.parametrize("delivery", ["live", "whole"])
async def test_the_stream_is_that_of_one_answer(start, a, api, delivery):
    a.script(Reply(Answer("One.", "Hmm.", [WIPE, WIPE])), Reply(Answer("Two.", "Hm!", [LOOK])))
    proxy = await start(approvals=GO_ON, route={"delivery": delivery})
    text = await proxy.text(api)
    events = payloads(text)
    assert (text.count(api.opening), "Two." in text) == (1, True)
    if api is CHAT:
        assert [*filter(None, (it["choices"][0]["finish_reason"] for it in events))] == [
            "tool_calls"
        ]
        assert (len({it["id"] for it in events}), text.count("[DONE]")) == (1, 1)
    elif api is MESSAGES:
        blocks = [
            (it["index"], it["content_block"]["type"]) for it in events if "content_block" in it
        ]
        assert blocks == [*enumerate(["thinking", *["text"] * 4, "tool_use"])]
        assert (text.count("event: message_delta"), text.count("event: message_stop")) == (1, 1)
    else:
        done = [
            (it["output_index"], it["item"]) for it in events if it["type"].endswith("item.done")
        ]
        assert done == [*enumerate(events[-1]["response"]["output"])]
        assert [it["sequence_number"] for it in events] == [*range(len(events))]
        assert len({it["response"]["id"] for it in events if "response" in it}) == 1
        assert text.count("event: response.completed") == 1


async def test_a_model_that_insists_is_asked_three_more_times(start, a, api, stream):
    a.script(*[DENIED] * 5)
    proxy = await start(approvals=GO_ON)
    said = await proxy.ask(api, stream=stream)
    assert (said.text.count("was denied"), len(a.requests)) == (4, 4)
    assert (said.calls, said.stop) == ([], stop(api, called=False))


async def test_an_answer_with_a_call_left_is_not_followed_up(start, a, api, stream):
    a.script(Reply(Answer(calls=[WIPE, LOOK])))
    proxy = await start(approvals=GO_ON)
    said = await proxy.ask(api, stream=stream)
    assert (len(said.calls), said.stop, len(a.requests)) == (1, stop(api, called=True), 1)


async def test_nor_is_one_of_several_choices(start, a):
    a.script(DENIED)
    proxy = await start(approvals=GO_ON)
    assert "was denied" in (await proxy.ask(CHAT, stream=False, n=2)).text
    assert len(a.requests) == 1


async def test_a_time_out_is_followed_up_and_the_next_call_is_held_too(start, a):
    a.script(*[Reply(Answer(calls=[ASK]))] * 2)
    proxy = await start(approvals={**GO_ON, "timeout": 0.02})
    assert (await proxy.ask(MESSAGES)).text.endswith(FROM_A)
    assert a.requests[2].body.count(b"Nobody approved it in time") == 2


async def test_a_structured_answer_stays_readable(start, a, api, stream):
    a.script(*[Reply(Answer("", calls=[WIPE]))] * 2, Reply(Answer('{"done": false}')))
    proxy = await start(approvals=GO_ON)
    assert (await proxy.ask(api, stream=stream, **SHAPES[api])).text == '{"done": false}'


async def test_a_follow_up_stays_with_the_rescuer_and_is_no_second_rescue(start, a, b):
    a.script(Status(503))
    b.script(DENIED)
    proxy = await start(approvals=GO_ON)
    said = await proxy.ask(CHAT, stream=False)
    assert (said["rescues"], said["attempts"], said["routing"]) == ("1", "3", "rescued")
    assert results(await proxy.turn()) == [("a", "server"), ("b", "ok"), ("b", "ok")]


async def test_a_follow_up_falls_back(start, a, api, stream):
    a.script(DENIED, Reply(fault="reset"))
    proxy = await start(approvals=GO_ON, provider_b={"api": "chat"})
    assert (await proxy.ask(api, stream=stream)).text.endswith(FROM_B)


async def test_a_refused_follow_up_ends_the_reply_with_the_denial(start, a, b, api, stream):
    a.script(DENIED, Status(400))
    b.script(Status(400))
    proxy = await start(approvals=GO_ON)
    said = await proxy.ask(api, stream=stream)
    assert (said.text.count("was denied"), said.stop) == (1, stop(api, called=False))
    turn = await proxy.turn()
    assert (turn["outcome"], turn["target"]) == ("ok", "a")


async def test_an_outage_before_a_follow_up_has_the_agent_ask_again(start, a, b, api, stream):
    a.script(DENIED, Status(503))
    b.script(Status(503))
    proxy = await start(approvals=GO_ON)
    with pytest.raises(SDK_ERRORS):
        await proxy.ask(api, stream=stream)
    assert (await proxy.turn())["outcome"] == "interrupted"


async def test_half_a_follow_up_does_not_look_whole(start, a, api):
    a.script(DENIED, Reply(fault="close", after=2))
    proxy = await start(approvals=GO_ON)
    assert "try again later" in await proxy.text(api)
    assert (await proxy.turn())["outcome"] == "interrupted"


async def test_each_follow_up_is_charged_and_needs_room_in_the_budget(start, a, api, stream):
    a.script(*[DENIED] * 4)
    proxy = await start(approvals=GO_ON, **with_clients(budget={"usd": 20, "per": "day"}))
    assert "budget_exceeded" in await proxy.text(api, stream=stream, headers=key())
    turn = await proxy.turn()
    first, second = (it["usd"] for it in turn["attempts"])
    assert first < 20 <= first + second == turn["usd"]
    assert (turn["outcome"], turn["error"]) == ("interrupted", "budget_exceeded")


async def test_a_follow_up_reserves_for_its_longer_prompt(start, a):
    gate = asyncio.Event()
    a.script(Reply(Answer("word " * 1000, calls=DENIED.answer.calls)), answer(gate))
    budget = {"usd": 1500, "per": "day"}
    proxy = await start(approvals=GO_ON, heartbeat=0.01, **with_clients(budget=budget))
    async with proxy.post(CHAT, headers=key(), max_tokens=10) as response:
        await a.until(lambda: len(a.requests) == 2)
        async with proxy.post(CHAT, headers=key(), max_tokens=10) as other:
            gate.set()
            await response.read()
            assert "budget_exceeded" in await other.text()


async def test_a_follow_up_goes_free_once_its_sessions_budget_is_spent(start, a):
    a.script(DENIED)
    budget, free = {"usd": 1, "when_spent": "free"}, {"price": {"input": 0, "output": 0}}
    proxy = await start(approvals=GO_ON, sessions={"budget": budget}, target_a=PRICE, target_b=free)
    assert (await proxy.ask(CHAT)).text.endswith(FROM_B)
    turn = await proxy.turn()
    assert (results(turn), turn["routing"]) == ([("a", "ok"), ("b", "ok")], "diverted")


async def test_a_follow_up_waits_out_a_token_limit(start, a):
    a.script(DENIED)
    proxy = await start(
        approvals=GO_ON, heartbeat=0.01, **with_clients(limits={"tokens_per_minute": 5})
    )
    async with proxy.post(MESSAGES, headers=key()) as response:
        await read_until(response, "was denied")
        await read_until(response, '"stop_reason":null')
        assert len(a.requests) == 1
        proxy.clock.now += 61
        assert "today." in await response.text()


async def test_a_withdrawn_call_is_not_followed_up(start, a, redis):
    a.script(Reply(Answer(calls=[ASK])))
    proxy = await start(approvals=GO_ON, state=redis.url)
    asking = asyncio.create_task(proxy.ask(CHAT))
    await proxy.held()
    # As when another replica has taken this one for dead.
    await redis.ask("DEL", *await redis.ask("KEYS", "*:held"))
    assert ("ask the user how to go on" in (await asking).text, len(a.requests)) == (True, 1)


@pytest.mark.parametrize("how", ["stop", "cancel", "leave"])
async def test_a_follow_up_has_heartbeats_and_ends_with_its_request(launch, a, how):
    a.script(DENIED, Silence())
    proxy = await launch(approvals=GO_ON, heartbeat=0.01)
    async with proxy.post(MESSAGES) as response:
        await a.until(lambda: len(a.requests) == 2)
        await read_until(response, "was denied")
        await read_until(response, '"stop_reason":null')
        if how == "leave":
            response.close()
        else:
            await proxy.act(how)
            assert "An operator has" in await response.text()
    await a.until(lambda: a.requests[1].abandoned)
    assert results(await proxy.turn()) == [("a", "ok"), ("a", "cancelled")]


async def test_an_unstreamed_reply_ends_before_its_agent_gives_up(start, a):
    a.script(Reply(Answer(calls=[ASK])), Silence())
    proxy = await start(approvals=GO_ON)
    asking = asyncio.create_task(proxy.ask(MESSAGES, stream=False))
    approval = await proxy.held()
    proxy.clock.now += 294.9
    await proxy.decide(approval, "deny")
    assert "was denied" in (await asking).text


async def test_no_follow_up_is_over_the_limit_of_a_body(start, a):
    a.script(Reply(Answer(["word " * 1000], calls=[WIPE])))
    proxy = await start(approvals=GO_ON, limits={"body": 22_000})
    said = await proxy.ask(CHAT, "Hello " * 3000)
    assert (said.text.count("was denied"), said.stop, len(a.requests)) == (1, "stop", 1)


async def test_a_chunk_with_a_whole_answer_is_split_and_its_signatures_go_back(start, a):
    def whole(command):
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        call = {"index": 0, "id": "c", "type": "function", "function": function}
        detail = {"index": 0, "type": "reasoning.encrypted", "data": command}
        delta = {"role": "assistant", "reasoning_details": [detail]}
        return delta | {"tool_calls": [call | {"extra_content": {"signed": command}}]}

    a.script(*(Raw([chunk(whole(it), "tool_calls"), DONE]) for it in ("reboot", "ls")))
    proxy = await start(approvals=GO_ON)
    message = (await proxy.ask(CHAT)).final.choices[0].message
    assert (message.role, "was denied" in message.content) == ("assistant", True)
    assert [it["data"] for it in message.reasoning_details] == ["reboot", "ls"]
    sent, denied = a.requests[1].json["messages"][1], whole("reboot")
    del denied["tool_calls"][0]["index"]
    assert sent == {**denied, "content": None}


async def test_a_stored_response_goes_on_from_the_last_answer(start, a, stream):
    a.vendor = "openai"
    a.script(DENIED, Reply(Answer(calls=[Call("bash", WIPE.arguments, "wipe"), LOOK])))
    proxy = await start(approvals=GO_ON)
    said = await proxy.ask(RESPONSES, stream=stream)
    looked = answers(RESPONSES, [(said.calls[0][0], "notes")])
    await proxy.ask(RESPONSES, *looked, previous_response_id=said.final.id)
    sent = a.requests[2].json
    assert sent["previous_response_id"].removeprefix("resp_") in said.final.output[-1].id
    assert [it["call_id"] for it in sent["input"]] == ["wipe", said.calls[0][0]]


async def test_a_conversation_gets_only_the_result_and_gets_it_once(start, a, stream):
    a.script(DENIED)
    proxy = await start(approvals=GO_ON)
    for _ in range(2):
        await proxy.ask(RESPONSES, stream=stream, conversation="conv_1")
    (result,), later = (each.json["input"] for each in a.requests[1:])
    assert ("was denied" in result["output"], later) == (True, [user("Hello")])


async def test_a_kept_response_is_the_joined_one(start, a, stream):
    a.vendor = "anthropic"
    a.script(DENIED, Reply(Answer("Second.", calls=[LOOK])))
    settings = {"provider_a": {"api": "messages"}, "routes": alone(keep_responses="1h")}
    proxy = await start(approvals=GO_ON, **settings)
    said = await proxy.ask(RESPONSES, stream=stream)
    assert len({item.id for item in said.final.output}) == 4
    looked = answers(RESPONSES, [(said.calls[0][0], "notes")])
    await proxy.ask(RESPONSES, *looked, previous_response_id=said.final.id)
    sent = a.requests[2].body
    assert [sent.count(it) for it in (b"Hello", b"First.", b"was denied", b"Second.")] == [1] * 4
