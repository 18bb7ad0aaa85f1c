"""`routes[].keep_responses`: any target can go on from a response, or from one of its items."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from proxy.relay import kept
from proxy.simulator import Answer, Call, Reply, Status
from tests.approvals.test_gate import SHELL
from tests.support.dialogue import user
from tests.support.formats import RESPONSES, payloads, result
from tests.support.rig import FROM_A, FROM_B, read_until

KEEPS = {"keep_responses": "1h"}
TRANSLATED = {"route": KEEPS, "provider_a": {"api": "chat"}, "provider_b": {"api": "messages"}}
LOOK = Call("bash", {"command": "ls"}, "look")
WORKS = Reply(Answer("Let me look.", "Hmm.", [LOOK]))
CLIENTS = {"red": {"key": "red-key"}, "blue": {"key": "blue-key"}}
RED, BLUE = {"x-api-key": "red-key"}, {"x-api-key": "blue-key"}


async def answer(proxy, *turns, stream=False, **options):
    async with proxy.post(RESPONSES, *turns, stream=stream, **options) as response:
        text = await response.text()
    assert response.status == 200, text
    return payloads(text)[-1]["response"] if stream else json.loads(text)


def references(response):
    return [{"type": "item_reference", "id": item["id"]} for item in response["output"]]


async def refusals(proxy, response, **options):
    """What it is told for each way of going on from a response."""
    ways = [([], {"previous_response_id": response["id"]}), (references(response), {})]
    for turns, fields in ways:
        async with proxy.post(RESPONSES, *turns, user("More"), **fields, **options) as reply:
            yield reply.status, (await reply.json())["error"]["message"]


async def assert_not_kept(proxy, response, **options):
    async for status, message in refusals(proxy, response, **options):
        assert (status, "`keep_responses`" in message, "`store: false`" in message) == (400, 1, 1)


@pytest.mark.parametrize("way", ["previous_response_id", "item_reference"])
@pytest.mark.parametrize(
    ("first", "second"),
    [("chat", "messages"), ("messages", "responses"), ("responses", "chat"), ("responses",) * 2],
)
async def test_a_tool_loop_moves_to_another_target(start, a, b, stream, first, second, way):
    a.script(WORKS, Status(503))
    proxy = await start(route=KEEPS, provider_a={"api": first}, provider_b={"api": second})
    began = (await proxy.ask(RESPONSES, user("List it"), stream=stream)).final.model_dump()
    turns, fields = [result(RESPONSES, "look", "notes.txt")], {}
    if way == "item_reference":
        turns[:0] = [user("List it"), *references(began)]
    else:
        fields[way] = began["id"]
    assert (await proxy.ask(RESPONSES, *turns, stream=stream, **fields)).text == FROM_B
    sent = b.requests[-1].body.decode()
    places = [sent.index(each) for each in ("List it", "Let me look.", '"bash"', "notes.txt")]
    assert (places, way in sent, "BACKSTAY" in sent) == (sorted(places), False, False)


async def test_reasoning_that_only_its_provider_has_goes_back_by_its_id(start, a, b):
    thought = {"type": "reasoning", "id": "rs_A_1_0", "summary": []}
    call = {"type": "function_call", "call_id": "look", "name": "bash", "arguments": "{}"}
    whole = Status(200, {"id": "r", "status": "completed", "output": [thought, call]})
    a.script(whole, Status(503))
    b.script(Status(404, message="Item with id 'rs_A_1_0' not found."))
    proxy = await start(route=KEEPS)
    await answer(proxy)
    await answer(proxy, result(RESPONSES, "look"), previous_response_id="r")
    assert (thought in a.requests[1].json["input"], b"rs_A" in b.requests[-1].body) == (True, False)


async def test_without_the_key_or_without_store_the_error_names_both(start):
    proxy = await start(**TRANSLATED | {"route": {}})
    await assert_not_kept(proxy, await answer(proxy))
    proxy = await start(**TRANSLATED)
    await assert_not_kept(proxy, await answer(proxy, store=False))


@pytest.mark.parametrize("clients", [CLIENTS, {}], ids=["clients", "own keys"])
async def test_it_is_kept_for_one_caller(start, clients):
    proxy = await start(**TRANSLATED, **({"clients": clients} if clients else {}))
    reds = await answer(proxy, headers=RED)
    await assert_not_kept(proxy, reds, headers=BLUE)
    await answer(proxy, headers=RED, previous_response_id=reds["id"])


async def test_what_is_in_use_stays_and_the_rest_lapses(start, a):
    proxy = await start(**TRANSLATED)
    unused, first = await answer(proxy, user("Unused")), await answer(proxy, user("First"))
    last = first
    for _ in range(3):
        proxy.clock.now += 3000
        last = await answer(proxy, previous_response_id=last["id"])
        await answer(proxy, user("Hi"), *references(first), user("More"))
    assert (a.requests[-2].body.count(FROM_A.encode()), b"First" in a.requests[-2].body) == (3, 1)
    await assert_not_kept(proxy, unused)


async def test_a_chain_is_one_session_with_one_pin_and_is_deleted_with_it(start, a):
    proxy = await start(**TRANSLATED, sticky={"threshold": 1})
    last = await answer(proxy, user("First"), session=None)
    a.script(Status(503))
    for said in ("Second", "Third"):
        last = await answer(proxy, user(said), session=None, previous_response_id=last["id"])
    (session,) = (await proxy.get("sessions"))["data"]
    assert (len(a.requests), last["output"][0]["content"][0]["text"]) == (2, FROM_B)
    await proxy.act("delete", session["id"])
    await assert_not_kept(proxy, last)


@pytest.mark.parametrize("why", ["lapsed", "too long", "store down"])
async def test_a_provider_is_left_to_find_what_it_has_stored(start, a, redis, monkeypatch, why):
    proxy = await start(route=KEEPS, state=redis.url)
    if why == "too long":
        monkeypatch.setattr(kept, "MOST_ITEMS", 1)
    last = await answer(proxy)
    proxy.clock.now += 3601 * (why == "lapsed")
    if why == "store down":
        await redis.kill()
    for _ in range(2):  # Nor is the next kept, as if it were the whole history.
        previous = last["id"]
        last = await answer(proxy, previous_response_id=previous)
        assert a.requests[-1].json["previous_response_id"] == previous


async def test_an_outage_is_worth_a_retry_if_no_provider_has_it(start, redis):
    proxy = await start(**TRANSLATED, state=redis.url)
    response = await answer(proxy)
    await redis.kill()
    assert [status async for status, _ in refusals(proxy, response)] == [503, 503]


async def test_references_cannot_make_a_request_pass_the_limit_on_a_body(start, a):
    a.script(Reply(Answer(["word " * 2000])))
    proxy = await start(**TRANSLATED, limits={"body": "100KB"})
    many = references(await answer(proxy)) * 20
    assert ((await proxy.post(RESPONSES, user("Hi"), *many)).status, len(a.requests)) == (400, 1)


async def test_a_denied_call_is_kept_as_the_client_got_it(start, a, stream):
    a.script(Reply(Answer(calls=[Call("bash", {"command": "rm -rf /"}, "wipe"), LOOK])))
    proxy = await start(route=KEEPS, approvals=SHELL)
    previous = (await answer(proxy, stream=stream))["id"]
    await answer(proxy, result(RESPONSES, "look"), previous_response_id=previous)
    sent = a.requests[1].body
    assert (b"was denied" in sent, b'"wipe"' in sent, sent.count(b'"look"')) == (True, False, 2)


async def test_a_finished_item_of_a_cancelled_stream_is_kept(start, a):
    a.script(Reply(Answer("Wait for it", "Hmm."), fault="hang", after=2))
    proxy = await start(route=KEEPS)
    async with proxy.post(RESPONSES) as response:
        await read_until(response, "Wait")
        await proxy.act("cancel")
    await answer(proxy, user("Hi"), {"type": "item_reference", "id": "rs_A_1_0"}, user("Go on"))
    assert a.requests[1].json["input"][1]["summary"][0]["text"] == "Hmm."


async def test_a_call_that_a_cancel_left_open_is_repaired_all_along_the_chain(start, a):
    a.script(WORKS)
    proxy = await start(**TRANSLATED)
    last = await answer(proxy)
    await proxy.act("cancel")
    for _ in range(2):
        last = await answer(proxy, user("Go on"), previous_response_id=last["id"])
        assert a.requests[-1].body.count(b"outcome is unknown") == 1


async def test_a_continued_answer_is_kept_whole(start, a, b):
    a.script(Reply(Answer("One two three"), fault="reset", after=2))
    b.script(Reply(Answer(" and four")))
    proxy = await start(route=KEEPS, target_b={"continuation": "prompt"})
    spliced = await answer(proxy, stream=True)
    await answer(proxy, previous_response_id=spliced["id"])
    (said,) = a.requests[-1].json["input"][1]["content"]
    assert said["text"].split() == ["One", "two", "and", "four"]


async def test_tokens_are_counted_in_the_whole_history(start):
    proxy = await start(**TRANSLATED)
    previous = (await answer(proxy, user("word " * 4000)))["id"]
    body = {"model": "m", "input": "More", "previous_response_id": previous}
    async with proxy.http.post(f"{proxy.url}/v1/responses/input_tokens", json=body) as response:
        assert (await response.json())["input_tokens"] > 4000


@pytest.mark.parametrize("resends", [False, True])
async def test_a_long_chain_is_stored_once_and_survives_a_kill(launch, a, tmp_path, resends):
    state = tmp_path / "state.db"
    proxy, turns, fields = await launch(**TRANSLATED, state=str(state)), [], {}
    for number in range(20):
        turns.append(user(f"Question {number}."))
        last = await answer(proxy, *turns, stream=True, **fields)
        turns = [*turns, *references(last)] if resends else []
        fields = {} if resends else {"previous_response_id": last["id"]}
    proxy.process.child.kill()
    await proxy.process.child.wait()
    with closing(sqlite3.connect(state)) as db:
        assert b"".join(it for (it,) in db.execute("SELECT item FROM kept")).count(b"Quest") == 20
    await answer(await launch(**TRANSLATED, state=str(state)), previous_response_id=last["id"])
    assert a.requests[-1].body.count(b"Question") == 20


async def test_another_replica_has_it_as_soon_as_the_client_does(start, a, redis, stream):
    replicas = await asyncio.gather(*(start(**TRANSLATED, state=redis.url) for _ in range(2)))
    fields = {}
    for proxy in replicas * 2:
        last = await answer(proxy, user("Café \ud83d"), stream=stream, **fields)
        fields = {"previous_response_id": last["id"]}
    assert len(a.requests[-1].json["messages"]) == 7
