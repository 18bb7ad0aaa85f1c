"""Whole delivery, continuation and the next-request rescue."""

import asyncio

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Silence, Simulator, Status
from proxy.translation.continuation import GO_ON, Trimmer
from tests.support.formats import (
    CHAT,
    FORMATS,
    MESSAGES,
    RESPONSES,
    SDK_ERRORS,
    chunk,
    event,
    payloads,
)
from tests.support.rig import FROM_A, FROM_B, config_for, events_of, read_until, results

CALLS = [Call("read", {"path": "x"}, "call_1"), Call("run", {"line": "ls"}, "call_2")]
RICH = Answer("Let me look.", reasoning="Hmm, files.", calls=CALLS)
ERRORS = {"error": b'event: error\ndata: {"type": "error", "error": {"message": "Gone."}}\n\n'}
BREAKS = {**ERRORS, "close": b"", "reset": b"", "hang": b"", "garbage": b"data: {oops\n\n"}
BREAKS["done"] = b"data: [DONE]\n\n"
BROKEN = Reply(Answer(["Red, ", "green,", " never"]), fault="close", after=2)


def broken_at(events, boundary, kind):
    return Raw(
        [b"".join(events[:boundary]), BREAKS[kind]],
        then={"hang": "hang", "reset": "reset"}.get(kind, "end"),
    )


@pytest.mark.parametrize("kind", BREAKS)
@pytest.mark.parametrize("delivery", ["whole", "live"])
async def test_a_break_at_every_event_gives_a_whole_answer_or_an_error(
    start, a, b, api, kind, delivery
):
    brief = {"timeouts": {"first_token": 0.3, "idle": 0.3}} if kind == "hang" else {}
    proxy = await start(route={"delivery": delivery}, breaker=None, target_a=brief)
    events = await events_of(proxy, a, api, RICH)
    a.script(lambda seen: broken_at(events, int(seen.json["model"]), kind), repeat=True)
    b.script(Reply(RICH), repeat=True)
    ends = range(len(events))
    texts = await asyncio.gather(*(proxy.text(api, model=str(at), session=str(at)) for at in ends))

    failed = 0
    for at, text in enumerate(texts):
        assert text.count(api.opening) == 1
        b.script(Raw([text.encode()]))
        try:
            said = await api.ask(b.url)
        except SDK_ERRORS:
            failed += 1
            # All but the error is the provider's own, so no call is closed and no finish invented.
            own = payloads(b"".join(events[:at]).decode())
            got = payloads(text)[: -2 if api is RESPONSES else -1]
            assert got == own[: len(got)]
        else:
            assert said.text == RICH.text
            assert said.calls == [(each.id, each.name, each.arguments) for each in CALLS]
    assert failed == 0 if delivery == "whole" else failed > 0 or kind == "reset"


async def test_a_held_answer_gets_heartbeats_and_nothing_else(start, a, api):
    gate = asyncio.Event()
    a.script(Reply(after=5, gate=gate))
    response = await (await start(route={"delivery": "whole"}, heartbeat=0.05)).post(api)
    await a.until(lambda: a.requests and a.requests[0].sent == 5)
    assert "answer" not in await read_until(response, "alive\n: keep-alive\n: keep-alive")
    gate.set()
    assert "today." in await response.text()


async def test_a_held_answer_counts_toward_the_buffer_limit(start, a):
    a.script(Reply(Answer(["x" * 1000] * 100)))
    proxy = await start(route={"delivery": "whole"}, limits={"buffered": 100_000})
    assert "limits.buffered" in await proxy.text(CHAT)
    assert (await proxy.ask(CHAT)).text == FROM_A


@pytest.mark.parametrize("delivery", ["whole", "live"])
async def test_an_answer_that_never_ends_meets_a_limit(start, a, b, api, delivery):
    for provider in (a, b):
        provider.script(Reply(Answer(["x" * 1000] * 2000), fault="hang", after=2000))
    proxy = await start(route={"delivery": delivery}, limits={"body": 100_000})
    assert "over limits.body" in await proxy.text(api)


@pytest.mark.parametrize("way", ["prefill", "prompt"])
@pytest.mark.parametrize("theirs", FORMATS, ids=lambda each: f"to {each.name}")
async def test_a_broken_text_is_finished_in_the_same_stream(start, a, b, api, theirs, way):
    a.script(BROKEN)
    b.script(
        Reply(Answer([" gre", "en, and", " blue."] if way == "prompt" else [" and", " blue."]))
    )
    proxy = await start(provider_b={"api": theirs.name}, target_b={"continuation": way})
    said = await proxy.ask(api)
    assert said.text == "Red, green, and blue."
    assert "A_1" in said.final.id
    tokens = said.final.usage.model_dump()
    read = tokens.get("input_tokens") or tokens["prompt_tokens"]
    assert read == (20 if api is MESSAGES else 10)  # Only messages reports its input up front.

    history = b.requests[0].json[theirs.history]
    added = [{"role": "assistant", "content": "Red, green,"}, {"role": "user", "content": GO_ON}]
    typed = {"type": "message"} if theirs is RESPONSES else {}
    assert history[1:] == [each | typed for each in added[: 1 + (way == "prompt")]]
    turn = await proxy.turn()
    assert (turn["outcome"], turn["routing"], turn["target"]) == ("ok", "rescued", "b")
    assert (await proxy.session())["routes"]["main"]["rescues"] == 1


async def test_a_text_is_continued_from_any_event_once_its_reasoning_is_over(start, a, b, api):
    proxy = await start(target_b={"continuation": "prefill"}, breaker=None)
    events = await events_of(proxy, a, api, Answer(["One", " two"], reasoning=["Hmm", " so"]))
    texts = set()
    for at in range(len(events)):
        a.script(broken_at(events, at, "close"))
        b.script(Reply(Answer([" end"], reasoning="Well.")))
        try:
            texts.add((await proxy.ask(api, session=str(at))).text)
        except SDK_ERRORS:
            assert b"Hmm" in b"".join(events[:at])
            assert b"One" not in b"".join(events[:at])
    assert texts >= {" end", "One end", "One two end"}
    assert texts <= {" end", "One end", "One two end", "One two"}


async def test_a_continuation_that_is_refused_or_breaks_goes_on_down_the_route(start, a, b, api):
    async with Simulator("C").serving() as c, Simulator("D").serving() as d:
        config = config_for(a, b, target_b={"continuation": "prefill"})
        for each in (c, d):
            config["providers"][each.name] = {"base_url": each.url}
            config["routes"][0]["targets"].append({"provider": each.name, "continuation": "prompt"})
        a.script(BROKEN)
        b.script(Status(400, {"error": {"message": "No prefill here."}}))
        c.script(Reply(Answer([" blue,", " never"]), fault="error", after=1))
        d.script(Reply(Answer(" and white.")))
        proxy = await start(**config)
        assert (await proxy.ask(api)).text == "Red, green, blue, and white."
    assert await proxy.metric("rescues_total") == 1


@pytest.mark.parametrize(
    ("api", "events"),
    [
        (CHAT, [chunk({"role": "assistant", "refusal": "I cannot"})]),
        (
            RESPONSES,
            [
                event({"type": "response.created", "response": {"id": "r"}}),
                event(
                    {"type": "response.output_item.added", "item": {"id": "m", "type": "message"}}
                ),
                event({"type": "response.refusal.delta", "item_id": "m", "delta": "I cannot"}),
            ],
        ),
    ],
)
async def test_a_models_refusal_is_not_continued_as_text(start, a, b, api, events):
    a.script(Raw(events))
    text = await (await start(target_b={"continuation": "prompt"})).text(api)
    assert ("I cannot" in text, "try again later" in text, b.requests) == (True, True, [])


async def test_continuing_a_diverted_request_is_a_rescue(start, a, b):
    async with Simulator("C").serving() as c:
        config = config_for(a, b, breaker={"failures": 1})
        config["providers"]["c"] = {"base_url": c.url}
        config["routes"][0]["targets"].append({"provider": "c", "continuation": "prompt"})
        a.script(Status(503))
        b.script(Reply(), BROKEN)
        proxy = await start(**config)
        for session in ("other", "s"):
            await proxy.ask(CHAT, session=session)
    assert (await proxy.turn(2))["routing"] == "rescued"
    assert (await proxy.session())["routes"]["main"]["rescues"] == 1


async def test_the_client_never_sees_the_refusal_of_a_prefill(start, a, b, api):
    a.script(BROKEN)
    b.script(Status(400, {"error": {"message": "No prefill here."}}))
    text = await (await start(target_b={"continuation": "prefill"})).text(api)
    assert ("No prefill" in text, "try again later" in text, len(b.requests)) == (False, True, 1)


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        *((each, {"tools": [{"name": "run"}]}) for each in FORMATS),
        (RESPONSES, {"input": [{"type": "additional_tools", "tools": []}]}),
        (CHAT, {"response_format": {"type": "json_object"}}),
        (CHAT, {"n": 2}),
        (CHAT, {"structured_outputs": {"choice": ["yes", "no"]}}),
        (CHAT, {"guided_json": {"type": "object"}}),
        (RESPONSES, {"text": {"format": {"type": "json_schema"}}}),
        (MESSAGES, {"output_config": {"format": {"type": "json_schema"}}}),
    ],
)
async def test_prose_never_stands_in_for_a_call_or_a_structure(start, a, b, api, fields):
    a.script(Reply(Answer(["Checking"], calls=CALLS), fault="close", after=1))
    text = await (await start(target_b={"continuation": "prompt"})).text(api, **fields)
    assert ("try again later" in text, b.requests) == (True, [])


@pytest.mark.parametrize(
    ("preset", "path", "message", "body"),
    [
        ("vllm", "/v1", {}, {"continue_final_message": True, "add_generation_prompt": False}),
        ("mistral", "/v1", {"prefix": True}, {}),
        ("deepseek", "/beta", {"prefix": True}, {}),
        ("openai", None, {}, {}),
    ],
)
async def test_each_preset_is_asked_for_a_prefill_in_its_own_way(
    start, a, b, preset, path, message, body
):
    a.script(Reply(Answer(["x" * 40, " "]), fault="close", after=2))
    proxy = await start(provider_b={"preset": preset}, target_b={"continuation": "prefill"})
    await proxy.text(CHAT, max_tokens=100)
    assert [seen.path for seen in b.requests] == ([f"{path}/chat/completions"] if path else [])
    for seen in b.requests:
        assert seen.json["messages"][-1] == {"role": "assistant", "content": "x" * 40, **message}
        assert seen.json.items() >= {"max_tokens": 90, **body}.items()


@pytest.mark.parametrize(
    ("said", "new", "prompted", "joined"),
    [
        ("Red, green,", "Red, green, blue", False, "Red, green, blue"),
        ("Red, green, ", " blue", False, "Red, green, blue"),
        ("very very", " very good", False, "very very very good"),
        ("Red, gre", "green, blue", True, "Red, green, blue"),
        ("One. Two three", "Two three four", True, "One. Two three four"),
        ("I saw a", "pple", True, "I saw apple"),
        ("Red, green,", "blue", True, "Red, green, blue"),
        ("It is 3.", "14", True, "It is 3.14"),
        ("All done.", "done.", True, "All done."),
        ("Red, green,", " gr", True, "Red, green, gr"),
        ("I read the ", "theory", True, "I read the theory"),
        ("The", " Theory", False, "The Theory"),
        ("The", "The end", False, "The end"),
        ("A", "An apple", True, "An apple"),
        ("def f():\n", "    pass", True, "def f():\n    pass"),
        ("def f():\n    ", "    pass", True, "def f():\n    pass"),
        ("One.\n\n", "\nTwo.", False, "One.\n\nTwo."),
        ("One.\n\n", "One.\n\nTwo.", False, "One.\n\nTwo."),
        ("One.\n", " Two.", False, "One.\nTwo."),
    ],
)
def test_a_repeat_is_trimmed_however_it_is_split(said, new, prompted, joined):
    for pieces in ([new], list(new)):
        trimmer = Trimmer(said, prompted=prompted)
        assert said + "".join(map(trimmer.feed, pieces)) + trimmer.flush() == joined


@pytest.mark.parametrize("how", ["stop", "cancel", "leave"])
async def test_ending_a_request_during_a_continuation_closes_it(launch, a, b, how):
    a.script(BROKEN, repeat=True)
    b.script(Silence())
    proxy = await launch(target_b={"continuation": "prompt"}, retry={"attempts": 3})
    response = await proxy.post(CHAT)
    await b.until(lambda: b.requests)
    response.close() if how == "leave" else await proxy.act(how)
    await b.until(lambda: b.requests[0].abandoned)
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "cancelled")]
    assert (await proxy.ask(CHAT, session="live")).text == f"Red, green, {FROM_B}"
    assert (len(a.requests), len(b.requests)) == (2, 2)


@pytest.mark.parametrize(("wait", "routings"), [(60, "rescued primary"), (61, "primary primary")])
async def test_the_request_after_a_break_starts_at_the_next_target(start, a, api, wait, routings):
    a.script(BROKEN)
    proxy = await start()
    await proxy.text(api)
    proxy.clock.now += wait
    assert (await proxy.ask(api, session="other"))["routing"] == "primary"
    heard = [await proxy.ask(api) for _ in range(2)]
    assert " ".join(said["routing"] for said in heard) == routings
    assert (heard[0]["attempts"], heard[1]["rescues"]) == ("1", str(int(wait == 60)))


async def test_a_stop_clears_the_memory_of_a_break(start, a):
    a.script(BROKEN)
    proxy = await start()
    await proxy.text(CHAT)
    for action in ("stop", "resume"):
        await proxy.act(action)
    assert (await proxy.ask(CHAT))["routing"] == "primary"
