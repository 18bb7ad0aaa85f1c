"""The loop guard, on histories as each format writes them."""

import asyncio
import json
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from proxy.formats.tail import items_from_end
from proxy.sessions.loops import cycle_length
from proxy.simulator import Answer, Call, Reply, Silence
from tests.support.formats import CHAT

_IDS = count()
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}
TEST = ("bash", {"command": "make test"}, "1 failed")
READ = ("read", {"path": "app.py"}, "print(1)")


def turn(api, calls):
    """One answer's calls, each a name, arguments and a result, as items of a history."""
    made = [(f"call_{next(_IDS)}", *it) for it in calls]
    if api == "chat":
        functions = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(it)}}
            for id, name, it, _ in made
        ]
        results = [{"role": "tool", "tool_call_id": id, "content": it} for id, _, _, it in made]
        return [{"role": "assistant", "tool_calls": functions}, *results]
    if api == "responses":
        return [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(it)}
            for id, name, it, _ in made
        ] + [{"type": "function_call_output", "call_id": id, "output": it} for id, _, _, it in made]
    if api == "messages":
        uses = [
            {"type": "tool_use", "id": id, "name": name, "input": it} for id, name, it, _ in made
        ]
        results = [
            {"type": "tool_result", "tool_use_id": id, "content": it} for id, _, _, it in made
        ]
        return [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    uses = [{"functionCall": {"name": name, "args": it}} for _, name, it, _ in made]
    results = [
        {"functionResponse": {"name": name, "response": {"output": it}}} for _, name, _, it in made
    ]
    return [{"role": "model", "parts": uses}, {"role": "user", "parts": results}]


def body_of(api, turns):
    """A turn is a call, a list of calls, or a user's words."""
    items = []
    for each in ["Fix the tests.", *turns]:
        if not isinstance(each, str):
            items += turn(api, each if isinstance(each, list) else [each])
        elif api == "gemini":
            items.append({"role": "user", "parts": [{"text": each}]})
        else:
            items.append({"role": "user", "content": each})
    field = {"responses": "input", "gemini": "contents"}.get(api, "messages")
    limit = {"max_tokens": 100} if api == "messages" else {}
    return {field: items} | ({} if api == "gemini" else {"model": "m", **limit})


async def send(proxy, turns, api="chat", *, session="s", base="", body=None):
    url, headers = proxy.url + base + PATHS[api], {"x-backstay-session": session}
    async with proxy.http.post(url, json=body or body_of(api, turns), headers=headers) as response:
        return response.status, await response.text()


def with_results(results):
    return [(*TEST[:2], it) for it in results]


LOOPS = {
    "one call": [READ, *[TEST] * 8],
    "a cycle of four": [TEST, READ, ("ls", {}, "a"), ("read", {"path": "b"}, "b")] * 8,
    "parallel calls, in any order": [[TEST, READ], [READ, TEST]] * 4,
    "keys in any order": [("f", {"a": 1, "b": 2}, ""), ("f", {"b": 2, "a": 1}, "")] * 4,
    "with waits between": [("wait", {"seconds": 5}, "ok"), TEST] * 8,
    "with a short sleep": [("bash", {"command": "pkill app; sleep 1; app"}, "failed")] * 8,
    "urged on by a script": ["Go on.", TEST] * 8,
    "long results": with_results(['{"a": [{"b": 1}]} ' * 3000] * 8),
    "timed by its agent": with_results(
        f"Chunk ID: f{n}a\nWall time: 0.0{n} seconds\nOutput:\n1 failed" for n in range(8)
    ),
    "with a reminder": with_results(
        ["1 failed"] * 7 + ["1 failed\n\n<system-reminder>Use <b>todos</b>.</system-reminder>"]
    ),
}
PROGRESS = {
    "seven times": [READ, *[TEST] * 7],
    "a changed result": with_results(f"{n} failed" for n in range(12)),
    "changed arguments": [("read", {"line": n}, "") for n in range(12)],
    "a cycle of five": [("f", {"n": n}, "") for n in range(5)] * 8,
    "many at once": [[TEST] * 9],
    "a loop that has ended": [*[TEST] * 8, READ],
    "a person has spoken since": [*[TEST] * 8, "Try another way."],
    "a person speaks between": [it for n in range(9) for it in (f"And {n}?", TEST)],
    "a waiting tool": [("TaskOutput", {"task_id": "1"}, "running")] * 9,
    "a command that sleeps": [("bash", {"command": "sleep 60; make status"}, "queued")] * 9,
    "a long sleep within": [("bash", {"command": "cd app && sleep 90; ci"}, "queued")] * 9,
    "long arguments that differ late": [("f", {"text": f"{n:400}"}, "") for n in range(9)],
    "reading on from a process": [("write_stdin", {"session_id": 7, "chars": ""}, "")] * 9,
    "an ignored tool": [("mcp__ci__status", {}, "queued")] * 9,
}


@pytest.mark.parametrize("api", PATHS)
async def test_loops_are_told_from_progress(start, api):
    proxy = await start(sessions={"loop": {"ignore": "mcp__ci__*"}})
    for name, turns in (LOOPS | PROGRESS).items():
        assert (await send(proxy, turns, api, session=name))[0] == 200
    assert [it["session"] for it in proxy.lines("session.looping")] == [*LOOPS]


async def test_a_cache_mark_is_no_progress(start):
    proxy, body = await start(), body_of("messages", [TEST] * 8)
    mark = {"cache_control": {"type": "ephemeral"}}
    body["messages"][-1]["content"][0] |= {"content": [{"type": "text", "text": TEST[2], **mark}]}
    await send(proxy, [], "messages", body=body)
    assert proxy.lines("session.looping")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("results", ["aaaaa", "abbbb", "abcde"])
async def test_a_loop_is_seen_in_a_history_that_the_provider_keeps(start, a, stream, results):
    proxy = await start(sessions={"loop": {"repeats": 3}})
    a.script(Reply(Answer(calls=[Call(*TEST[:2])])), repeat=True)
    tools = [{"type": "function", "name": "bash", "parameters": {}}]
    body, told = {"model": "m", "tools": tools, "stream": stream, "input": "Fix it."}, []
    for result in results:
        _, text = await send(proxy, [], "responses", base="/s/day", body=body)
        told.append(len(proxy.lines("session.looping")))
        answer = json.loads(text.rpartition("data: ")[2])
        answer = answer.get("response", answer)
        output = {"call_id": answer["output"][-1]["call_id"], "output": result}
        body["input"] = [{"type": "function_call_output", **output}]
        body["previous_response_id"] = answer["id"]
    assert told == [int(len({*results[n - 3 : n]}) == 1) for n in range(5)]


async def test_a_loop_is_told_once(start):
    proxy = await start()
    for rounds in range(8, 20):
        await send(proxy, [TEST, READ] * rounds)
    (told,) = proxy.lines("session.looping")
    assert (told["tools"], told["repeats"], told["action"]) == (["bash", "read"], 8, "warn")


async def test_a_long_history_is_stopped_on_the_very_round_that_makes_a_loop(start):
    proxy = await start(sessions={"loop": {"repeats": 2, "action": "stop"}})
    turns = [("read", {"path": "long"}, "x" * 100_000), *LOOPS["a cycle of four"][:8]]
    statuses = [(await send(proxy, turns[:end]))[0] for end in (4, 5, 6, 7, 8, 9)]
    assert statuses == [200] * 5 + [400]


async def test_the_guard_can_be_off(start):
    proxy = await start(sessions={"loop": None})
    assert (await send(proxy, [TEST] * 9, base="/s/night/run"))[0] == 200
    assert not proxy.lines("session.looping")


@pytest.mark.parametrize("store", ["local", "redis"])
async def test_a_stop_lasts_until_it_is_resumed_and_then_gives_more_rounds(start, a, store, redis):
    state = "memory" if store == "local" else redis.url
    proxy = await start(state=state, sessions={"loop": {"repeats": 3, "action": "stop"}})
    for turns in ([TEST] * 3, ["Hello"]):
        status, text = await send(proxy, turns)
        assert status == 400 and "session_stopped" in text and "repeating" in text
    assert not a.requests
    assert (await proxy.session())["stop"]["by"] == "loop"

    await proxy.act("resume")
    assert [(await send(proxy, [TEST] * n))[0] for n in (3, 4, 5)] == [200, 200, 400]


@pytest.mark.parametrize("api", PATHS)
async def test_ask_holds_only_the_calls_of_the_loop(start, a, api):
    proxy = await start(sessions={"loop": {"repeats": 2, "action": "ask"}})
    again, other = Call("bash", TEST[1]), Call("bash", {"command": "make lint"})
    a.script(*(Reply(Answer(calls=[it])) for it in (again, other, again)))
    assert "make test" in (await send(proxy, [TEST], api))[1]
    assert "make lint" in (await send(proxy, [TEST] * 2, api))[1]

    sending = asyncio.create_task(send(proxy, [TEST] * 2, api))
    held = await proxy.held()
    assert held["rules"] == ["loop"]
    await proxy.decide(held, "deny")
    assert "again and again" in (await sending)[1]


async def test_a_sub_agents_loop_stops_all_of_an_unattended_run(start):
    proxy = await start()
    assert (await send(proxy, [TEST] * 8, base="/s/day"))[0] == 200
    assert (await send(proxy, [TEST] * 8, session="sub", base="/s/night/run"))[0] == 400
    assert (await proxy.session("night"))["stop"]["by"] == "loop"
    assert "repeating" in (await send(proxy, [], session="other", base="/s/night/run"))[1]


@pytest.mark.parametrize("store", ["local", "redis"])
async def test_a_stopped_child_of_a_run_is_told_who_stopped_it(start, store, redis):
    state = "memory" if store == "local" else redis.url
    proxy = await start(state=state, sessions={"loop": {"repeats": 3, "action": "stop"}})
    for turns in ([TEST] * 3, ["Hello"]):
        assert "repeating" in (await send(proxy, turns, session="sub", base="/s/day"))[1]

    assert (await send(proxy, ["Hello"], base="/s/day"))[0] == 200
    await proxy.act("stop")
    assert "An operator" in (await send(proxy, ["Hello"], base="/s/day"))[1]


@pytest.mark.parametrize("linked", ["before", "after"])
@pytest.mark.parametrize("store", ["local", "redis", "another replica"])
async def test_a_request_in_flight_is_told_that_a_loop_stopped_it(start, a, store, redis, linked):
    state = "memory" if store == "local" else redis.url
    settings = {"state": state, "sessions": {"loop": {"repeats": 3, "action": "stop"}}}
    proxy = await start(**settings)
    other = await start(**settings) if store == "another replica" else proxy
    a.script(Silence())
    parent = {"x-parent-session-id": "s" if linked == "before" else "child"}
    request = asyncio.create_task(other.text(CHAT, session="below", headers=parent))
    await a.until(lambda: a.requests)

    await send(proxy, [TEST] * 3)
    await proxy.text(CHAT, session="child", headers={"x-parent-session-id": "s"})
    assert "kept repeating" in await request
    assert (await other.session("below"))["turns"][0]["cancelled_by"] == "stop"
    assert "by" not in proxy.lines("session.stopped")[0]


async def test_an_odd_history_is_left_to_the_provider(start, a):
    proxy = await start()
    odd = [7, None, {"role": "tool"}, {"tool_calls": [3, {"function": "\ud800"}]}, {"role": "tool"}]
    await send(proxy, [], body=CHAT.body("x" * 40_000, *odd))
    assert a.requests


@pytest.mark.parametrize(
    ("digests", "length"), [("aaa", 1), ("aab", 0), ("ababab", 2), ("aabaabaab", 3), ("ababa", 0)]
)
def test_the_shortest_cycle_is_found(digests, length):
    assert cycle_length(digests, 3) == length


_TEXT = st.text('{}[]",\\ a\ud800', max_size=6) | st.just('{"a":' * 4000)
_VALUES = st.recursive(
    _TEXT | st.none(), lambda it: st.lists(it) | st.dictionaries(_TEXT, it), max_leaves=5
)


@settings(max_examples=60)
@given(
    st.lists(st.dictionaries(_TEXT, _VALUES, max_size=3) | _VALUES, max_size=8),
    st.sampled_from([{}, {"separators": (",", ":")}, {"indent": 1}]),
)
def test_a_history_read_from_its_end_has_the_same_items(items, layout):
    items = [{"opening": "x" * 140_000}, *items]
    assert [*items_from_end(Raw(json.dumps(items, **layout).encode()))] == items[::-1]
