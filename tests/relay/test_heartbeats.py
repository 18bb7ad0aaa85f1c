import asyncio

import pytest

from proxy.simulator import Answer, Call, Raw, Reply, Status
from tests.support.formats import CHAT, MESSAGES, RESPONSES, SDK_ERRORS, payloads
from tests.support.hops import impatient_hop
from tests.support.rig import FROM_A, FROM_B, read_until

REAL_EVENT = {MESSAGES: "event: message_delta", RESPONSES: "event: response.in_progress"}


async def test_heartbeats_carry_a_client_through_a_hop_that_cuts_idle_connections(start, a, api):
    a.script(Reply(delay=2), repeat=True)
    beating, silent = await start(heartbeat=0.1), await start(heartbeat=60)
    async with impatient_hop(beating.url, 1) as good, impatient_hop(silent.url, 1) as control:
        said, cut = await asyncio.gather(api.ask(good), api.ask(control), return_exceptions=True)
    assert said.text == FROM_A
    assert isinstance(cut, SDK_ERRORS)


async def test_a_comment_has_no_blank_line_and_leaves_a_switch_possible(start, a, api):
    gate = asyncio.Event()
    a.script(Reply(fault="error", gate=gate))
    response = await (await start(heartbeat=0.1)).post(api)
    text = await read_until(response, ": keep-alive\n")
    gate.set()
    text += await response.text()
    assert ": keep-alive\n\n" not in text
    assert (text.count(api.opening), "A_1" in text, "B_1" in text) == (1, False, True)
    assert response.headers["x-backstay-session"] == "s"
    assert "x-backstay-target" not in response.headers


async def test_an_unstreamed_request_keeps_its_true_status(start, a, b, api):
    a.script(Reply(delay=0.2, fault="error"))
    b.script(Status(503))
    response = await (await start(heartbeat=0.01)).post(api, stream=False)
    assert response.status >= 500
    assert (await response.text()).startswith("{")


@pytest.mark.parametrize("api", REAL_EVENT)
async def test_after_real_heartbeats_the_fallback_is_rewritten_to_match(start, a, b, api):
    gate = asyncio.Event()
    a.script(Reply(fault="error", gate=gate))
    response = await (await start(heartbeat=0.005)).post(api, store=False)
    text = await read_until(response, REAL_EVENT[api])
    gate.set()
    text += await response.text()
    events = payloads(text)
    assert text.count(api.opening) == 1
    if api is RESPONSES:
        assert [each["sequence_number"] for each in events] == list(range(len(events)))
        assert len({each["response"]["id"] for each in events if "response" in each}) == 1
    else:
        assert events[-2]["usage"].items() >= {"input_tokens": 10, "output_tokens": 6}.items()


async def test_the_sdks_accept_a_stream_with_real_heartbeats_and_a_switch(start, a, b, api):
    a.script(Reply(delay=0.2, fault="error"))
    b.script(Reply(Answer(calls=[Call("run", {"x": 1})]), pace=0.06))
    options = {"store": False} if api is RESPONSES else {}
    said = await (await start(heartbeat=0.002)).ask(api, **options)
    assert (said.text, said.calls[0][1:]) == (FROM_B, ("run", {"x": 1}))


async def test_a_stored_response_keeps_its_providers_id(start, a):
    a.script(Reply(delay=0.3))
    assert "A_1" in (await (await start(heartbeat=0.002)).ask(RESPONSES)).final.id


async def test_with_the_stream_open_a_total_failure_is_an_event(start, a, b, api):
    a.script(Reply(delay=0.2, fault="error"))
    b.script(Status(500))
    with pytest.raises(SDK_ERRORS, match="try again later"):
        await (await start(heartbeat=0.02)).ask(api)


async def test_an_event_invites_no_retry_where_none_could_help(start, a, b):
    a.script(Reply(delay=0.2, fault="error"))
    b.script(Status(400, {"error": {"message": "Blocked.", "code": "content_filter"}}))
    error = payloads(await (await start(heartbeat=0.02)).text(CHAT))[-1]["error"]
    assert (error["type"], error["message"]) == ("invalid_request_error", "Blocked.")


async def test_a_providers_comments_do_not_put_off_real_heartbeats(start, a):
    proxy = await start(heartbeat=0.03)
    whole = (await proxy.text(RESPONSES)).encode()
    gates = [asyncio.Event() for _ in range(20_000)]
    comments = (each for gate in gates for each in (b": busy\n\n", gate))
    a.script(Raw([whole[: whole.index(b"event: response.output_text.done")], *comments]))
    async with proxy.post(RESPONSES) as response:
        beats, waiting = 0, iter(gates)
        while beats < 2:  # The first is the provider's own.
            line = await response.content.readline()
            beats += line == b"event: response.in_progress\n"
            if line == b": busy\n":
                await proxy.metric("requests_in_flight")
                next(waiting).set()
    assert not gates[-1].is_set()
