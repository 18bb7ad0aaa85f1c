"""Cancel and stop."""

import asyncio

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Silence, Status
from proxy.transport.connection import Connection
from proxy.transport.pool import HttpClient
from tests.support.formats import CHAT, MESSAGES, RESPONSES, SDK_ERRORS, chunk, payloads
from tests.support.hops import Tarpit
from tests.support.rig import FROM_A, FROM_B, read_until, results

CLIENTS = {"red": {"key": "red-key"}, "blue": {"key": "blue-key"}}


def child_of(parent):
    return {"x-parent-session-id": parent}


async def is_refused(proxy, api=CHAT, **options):
    return "session_stopped" in await proxy.text(api, **options)


async def test_cancel_is_idempotent_and_spares_the_next_request(start, a, b, api, stream):
    a.script(Silence())
    proxy = await start(retry={"attempts": 3})
    request = asyncio.create_task(proxy.ask(api, stream=stream))
    await a.until(lambda: a.requests)
    assert (await proxy.session())["state"] == "running"
    assert [(await proxy.act("cancel"))["cancelled"] for _ in range(3)] == [1, 0, 0]
    with pytest.raises(SDK_ERRORS, match="session_cancelled"):
        await request
    assert (await proxy.ask(api, stream=stream)).text == FROM_A
    assert [turn["outcome"] for turn in (await proxy.session())["turns"]] == ["cancelled", "ok"]
    assert (a.requests[0].abandoned, b.requests) == (True, [])
    assert await proxy.metric("cancellations_total", cause="cancel") == 1


async def test_cancel_is_harmless_on_a_session_never_seen_and_touches_no_other(start, a):
    gate = asyncio.Event()
    a.script(Reply(gate=gate))
    proxy = await start()
    other = asyncio.create_task(proxy.ask(CHAT, session="other"))
    await a.until(lambda: a.requests)
    assert (await proxy.act("cancel"))["known"] is False
    gate.set()
    assert (await other).text == (await proxy.ask(CHAT)).text == FROM_A


async def test_a_stop_before_dispatch_sends_nothing_until_it_is_lifted(start, a, api, stream):
    proxy = await start()
    assert (await proxy.act("stop"))["state"] == "stopped"
    response = await proxy.post(api, stream=stream)
    assert response.status == (403 if api is MESSAGES else 400)
    assert response.headers["x-should-retry"] == "false"
    assert "session_stopped" in (await response.json())["error"]["message"]
    assert (a.requests, (await proxy.session())["turns"][0]["outcome"]) == ([], "rejected")
    await proxy.act("resume")
    assert (await proxy.ask(api, stream=stream)).text == FROM_A


async def test_a_stop_during_the_upload_sends_nothing(start, a):
    proxy, more = await start(), asyncio.Event()

    async def body():
        yield b'{"model": "m"'
        await more.wait()
        yield b"}"

    headers = {"x-backstay-session": "s"}
    upload = asyncio.ensure_future(
        proxy.http.post(proxy.url + CHAT.path, data=body(), headers=headers)
    )
    while not await proxy.metric("requests_in_flight"):
        pass
    await proxy.act("stop")
    more.set()
    assert ("session_stopped" in await (await upload).text(), a.requests) == (True, [])


async def test_a_stop_while_connecting_aborts_and_stores_no_text(start, b, api):
    tarpit = Tarpit()
    async with tarpit.serving() as url:
        proxy = await start(provider_a={"base_url": url}, timeouts={"connect": 600})
        request = asyncio.create_task(proxy.text(api))
        await tarpit.reached.wait()
        await proxy.act("stop")
        await tarpit.left.wait()
    assert "session_stopped" in await request
    (turn,) = (await proxy.session())["turns"]
    assert (turn["cancelled_by"], turn["partial_text"], b.requests) == ("stop", None, [])


@pytest.mark.parametrize("stop", [True, False], ids=["stopped", "control"])
async def test_a_stop_during_backoff_leaves_no_retry_and_no_fallback(start, a, b, api, stop):
    a.script(Status(503, headers={"retry-after": "50" if stop else "0"}), repeat=True)
    proxy = await start(retry={"attempts": 2, "backoff": 0, "max_wait": 60})
    request = asyncio.create_task(proxy.text(api))
    while not await proxy.metric("attempts_total", result="server"):
        pass
    if stop:
        await proxy.act("stop")
    assert ("session_stopped" in await request) == stop
    assert (len(a.requests), len(b.requests)) == ((1, 0) if stop else (2, 1))


@pytest.mark.parametrize("stop", [True, False], ids=["stopped", "control"])
async def test_a_stop_just_before_the_fallback_leaves_it_uncalled(start, a, b, api, stop):
    """The stop lands inside the primary's failure, after the status and before its body."""
    gate = asyncio.Event()
    a.script(Raw([b"{", gate, b"}"], status=503))
    proxy = await start()
    request = asyncio.create_task(proxy.text(api))
    await a.until(lambda: a.requests and a.requests[0].sent)
    if stop:
        await proxy.act("stop")
    gate.set()
    await request
    assert len(b.requests) == (not stop)


@pytest.mark.parametrize("late", [None, "error", "reset"])
async def test_what_comes_late_is_closed_and_reaches_no_later_request(start, a, b, api, late):
    gate = asyncio.Event()
    a.script(Reply(Answer("Stale words."), gate=gate, fault=late), Reply(after=2, gate=gate))
    proxy = await start()
    first = asyncio.create_task(proxy.text(api))
    await a.until(lambda: a.requests)
    await proxy.act("cancel")
    second = asyncio.create_task(proxy.ask(api))
    await a.until(lambda: len(a.requests) == 2)
    gate.set()
    assert "Stale" not in await first
    assert ((await second).text, a.requests[0].abandoned, b.requests) == (FROM_A, True, [])
    assert a.requests[0].peer != a.requests[1].peer


@pytest.mark.parametrize("turned_into", ["a response", "an error"])
async def test_a_cancel_that_a_library_swallows_is_still_a_cancel(
    start, a, b, api, monkeypatch, turned_into
):
    answered, send = asyncio.Event(), HttpClient.send

    async def careless(client, url, *rest):
        response = await send(client, url, *rest)
        if str(url).startswith(a.url):
            answered.set()
            try:
                await asyncio.Future()
            except asyncio.CancelledError:
                if turned_into == "an error":
                    response.close()
                    raise ConnectionResetError from None
        return response

    a.script(Reply(fault="hang"))
    proxy = await start(retry={"attempts": 3})
    monkeypatch.setattr(HttpClient, "send", careless)
    request = asyncio.create_task(proxy.text(api))
    await answered.wait()
    monkeypatch.undo()
    await proxy.act("cancel")
    assert "session_cancelled" in await request
    await a.until(lambda: a.requests[0].abandoned)
    assert (results(await proxy.turn()), b.requests) == ([("a", "cancelled")], [])
    assert await proxy.metric("rescues_total") == 0


async def test_an_error_from_closing_a_stream_is_suppressed(start, a, api, monkeypatch):
    close = Connection.abandon

    def noisy(connection):
        close(connection)
        raise RuntimeError("The transport is gone.")

    a.script(Reply(fault="error"), Reply(fault="hang", after=3))
    proxy = await start()
    monkeypatch.setattr(Connection, "abandon", noisy)
    assert (await proxy.ask(api)).text == FROM_B
    response = await proxy.post(api)
    await proxy.act("cancel")
    assert "session_cancelled" in await response.text()
    monkeypatch.undo()


async def test_any_other_error_is_never_swallowed(start, b, api, monkeypatch):
    monkeypatch.setattr("proxy.formats.streams.StreamReader.feed", lambda *_: 1 / 0)
    proxy = await start()
    assert (await proxy.post(api)).status == 500
    (crash,) = proxy.lines("request.crashed")
    assert "ZeroDivisionError" in crash["exception"]
    assert ((await proxy.turn())["outcome"], b.requests) == ("failed", [])
    proxy.process.log.remove(crash)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(fault="hang"),
        Reply(fault="hang", after=3),
        Reply(Answer("", calls=[Call("run", {"a": "b"})]), fault="hang", after=1),
    ],
    ids=["only heartbeats", "in text", "in a call"],
)
async def test_in_a_stream_a_stop_takes_the_form_that_agents_do_not_retry(start, a, api, reply):
    a.script(reply, repeat=True)
    proxy = await start(heartbeat=0.05)
    through_sdk = asyncio.create_task(proxy.ask(api))
    await a.until(lambda: a.requests)
    response = await proxy.post(api)
    text = await read_until(response, "keep-alive")
    await proxy.act("stop")
    with pytest.raises(SDK_ERRORS, match="session_stopped"):
        await through_sdk
    events = payloads(text + await response.text())
    types = [each.get("type") for each in events]
    if api is MESSAGES:
        assert (types[0], types[-2:]) == ("message_start", ["content_block_stop", "error"])
        assert events[-1]["error"]["type"] == "permission_error"
        closed = next(each for each in events if each.get("index") == events[-2]["index"])
        assert closed["content_block"]["type"] == "text"
    elif api is RESPONSES:
        assert (types[0], types[-2:]) == ("response.created", ["error", "response.failed"])
        assert events[-2]["code"] == events[-2]["error"]["code"] == "invalid_prompt"
    assert "try again" not in str(events[-1])


async def test_a_stop_after_the_finish_leaves_the_answer_whole(start, a):
    a.script(Raw([chunk({"content": "Hi"}, "stop")], then="hang"))
    proxy = await start()
    response = await proxy.post(CHAT)
    await proxy.act("stop")
    assert (await response.text()).endswith("[DONE]\n\n")
    assert (await proxy.turn())["outcome"] == "ok"


async def test_a_stop_ends_the_children_first_and_holds_for_those_to_come(start, a):
    a.script(Silence(), Silence(), Silence())
    proxy = await start()
    family, requests = {"root": "", "child": "root", "grandchild": "child"}, []
    for session, parent in family.items():
        text = proxy.text(CHAT, session=session, headers=child_of(parent))
        requests.append(asyncio.create_task(text))
        await a.until(lambda: len(a.requests) == len(requests))
    assert (await proxy.act("stop", "root"))["cancelled"] == 3
    assert all("session_stopped" in text for text in await asyncio.gather(*requests))
    assert [line["session"] for line in proxy.lines("request.finished")] == [*family][::-1]

    assert await is_refused(proxy, session="unborn", headers=child_of("grandchild"))
    assert await is_refused(proxy, session="later", headers=child_of("unborn"))
    assert (await proxy.act("resume", "child"))["state"] == "stopped"
    assert not await is_refused(proxy, session="stranger")
    await proxy.act("resume", "root")
    assert not await is_refused(proxy, session="later")


async def test_a_stop_survives_kill_9(launch, a, api):
    proxy = await launch(clients=CLIENTS)
    red, blue = {"x-api-key": "red-key"}, {"x-api-key": "blue-key"}
    await proxy.text(api, session="child", headers=red | child_of("unseen"))
    await proxy.admin("POST", "clients/blue/stop")
    await proxy.act("stop", "red:unseen")
    await proxy.process.kill()

    proxy = await launch(clients=CLIENTS)
    assert await is_refused(proxy, api, session="unseen", headers=red)
    assert await is_refused(proxy, api, session="grandchild", headers=red | child_of("child"))
    assert await is_refused(proxy, api, headers=blue)
    assert not await is_refused(proxy, api, headers=red)
    assert len(a.requests) == 2


async def test_a_clients_stop_covers_whatever_ids_it_picks(start, a):
    a.script(Silence())
    proxy = await start(clients=CLIENTS, sessions={"infer": False})
    red = {"x-api-key": "red-key"}
    request = asyncio.create_task(proxy.text(CHAT, session=None, headers=red))
    await a.until(lambda: a.requests)
    assert (await proxy.admin("POST", "clients/red/stop")).status == 200
    assert "session_stopped" in await request
    assert all([await is_refused(proxy, session=each, headers=red) for each in (None, "new")])
    assert not await is_refused(proxy, headers={"x-api-key": "blue-key"})
    await proxy.admin("POST", "clients/red/resume")
    assert not await is_refused(proxy, session="new", headers=red)
    assert (await proxy.admin("POST", "clients/green/stop")).status == 404


async def test_a_stop_on_an_inferred_id_lapses_after_an_hour_and_no_other_does(start):
    proxy = await start()
    for session in ("s", (await proxy.post(CHAT, session=None)).headers["x-backstay-session"]):
        await proxy.act("stop", session)
    proxy.clock.now += 3599
    assert await is_refused(proxy, session=None)
    proxy.clock.now += 1
    assert (await is_refused(proxy, session=None), await is_refused(proxy)) == (False, True)


async def test_late_work_does_not_bring_a_deleted_session_back(start, a, b, api):
    gate = asyncio.Event()
    a.script(Status(503), repeat=True)
    b.script(Reply(), Reply(gate=gate))
    proxy = await start(sticky={"threshold": 1})
    await proxy.ask(api)
    request = asyncio.create_task(proxy.text(api))
    await b.until(lambda: len(b.requests) == 2)
    await proxy.act("delete")
    gate.set()
    assert "session_cancelled" in await request
    assert (await proxy.admin("GET", "sessions/s")).status == 404
    a.script()
    assert (await proxy.ask(api))["routing"] == "primary"
    assert len((await proxy.session())["turns"]) == 1


async def in_flight(proxy, a, **options):
    a.script(Silence())
    asked = len(a.requests)
    request = asyncio.create_task(proxy.text(CHAT, **options))
    await a.until(lambda: len(a.requests) > asked)
    return request


async def test_a_link_that_comes_after_the_stop_ends_those_below_it(start, a):
    proxy = await start()
    request = await in_flight(proxy, a, session="grandchild", headers=child_of("child"))
    await proxy.act("stop", "root")
    assert await is_refused(proxy, session="child", headers=child_of("root"))
    assert "session_stopped" in await request


async def test_a_busy_family_is_not_forgotten_to_make_room(start, a):
    proxy = await start(sessions={"max": 2})
    await proxy.text(CHAT, session="child", headers=child_of("root"))
    request = await in_flight(proxy, a, session="grandchild", headers=child_of("child"))
    for session in "xyz":
        await proxy.text(CHAT, session=session)
    await proxy.act("stop", "root")
    assert "session_stopped" in await request


async def test_a_child_with_no_id_of_its_own_is_stopped_with_its_parent(start, a):
    proxy = await start()
    request = await in_flight(proxy, a, session=None, headers=child_of("root"))
    await proxy.act("stop", "root")
    assert "session_stopped" in await request
    assert await is_refused(proxy, session=None, headers=child_of("root"))
    assert not await is_refused(proxy, session=None)


async def test_a_stop_that_could_never_apply_is_refused(start):
    response = await (await start(clients=CLIENTS)).admin("POST", "sessions/job/stop")
    assert (response.status, "CLIENT:ID" in await response.text()) == (400, True)
