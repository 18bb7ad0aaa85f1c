"""The failure table, before commit."""

import time
from email.utils import formatdate

import pytest

from proxy.simulator import Drop, Raw, Reply, Silence, Simulator, Status
from tests.support.formats import CHAT, DONE, RESPONSES, SDK_ERRORS, chunk, event
from tests.support.rig import FROM_A, FROM_B, results

RETRY = {"attempts": 2, "backoff": "1ms"}
IMPATIENT = {"first_token": 0.2, "unstreamed": 0.2}


def refusal(status, code, headers=()):
    return Status(status, {"error": {"message": f"Refused: {code}", "code": code}}, dict(headers))


TABLE = {  # The step, its kind, the attempts that A gets, and how B's answer is routed.
    "5xx": (Status(500), "server", 2, "rescued"),
    "529": (Status(529), "server", 2, "rescued"),
    "error in a 200": (Reply(fault="error"), "server", 2, "rescued"),
    "dropped": (Drop(), "connection", 2, "rescued"),
    "reset": (Drop(reset=True), "connection", 2, "rescued"),
    "garbage": (Reply(fault="garbage"), "malformed", 2, "rescued"),
    "empty": (Raw([]), "malformed", 2, "rescued"),
    "a web page": (Status(200, "<html>\n\n</html>"), "malformed", 2, "rescued"),
    "wrong JSON": (Status(200, {"hello": "world"}), "malformed", 2, "rescued"),
    "bad gzip": (Status(200, b"nonsense", {"content-encoding": "gzip"}), "malformed", 2, "rescued"),
    "429": (Status(429, headers={"retry-after": "0"}), "rate_limited", 2, "rescued"),
    "429, long": (Status(429, headers={"retry-after": "60"}), "rate_limited", 1, "rescued"),
    "silence": (Silence(), "timeout", 1, "rescued"),
    "stall after the opening": (Reply(fault="hang"), "timeout", 1, "rescued"),
    "401": (Status(401), "account", 1, "rescued"),
    "no quota": (refusal(429, "insufficient_quota"), "account", 1, "rescued"),
    "no quota, as a 200": (refusal(200, "insufficient_quota"), "account", 1, "rescued"),
    "too long": (refusal(400, "context_length_exceeded"), "context", 1, "diverted"),
}


@pytest.mark.parametrize("case", TABLE)
async def test_the_fallback_answers_unseen(start, a, api, stream, case):
    step, kind, attempts, routing = TABLE[case]
    a.script(step, repeat=True)
    proxy = await start(retry=RETRY, target_a={"timeouts": IMPATIENT if kind == "timeout" else {}})
    said = await proxy.ask(api, stream=stream)
    assert (said.text, said["routing"], said["attempts"]) == (FROM_B, routing, str(attempts + 1))
    assert results(await proxy.turn()) == [("a", kind)] * attempts + [("b", "ok")]
    assert await proxy.metric("rescues_total") == (routing == "rescued")
    assert await proxy.metric("attempts_total", target="a", result=kind) == attempts
    await a.until(lambda: all(seen.done for seen in a.requests))


@pytest.mark.parametrize("fault", ["error", "close", "reset", "done"])
async def test_the_client_gets_exactly_one_opening(start, a, api, fault):
    a.script(Reply(fault=fault))
    text = await (await start()).text(api)
    assert text.count(api.opening) == 1
    assert "B_1" in text
    assert "A_1" not in text


@pytest.mark.parametrize("shape", ["flat", "nested", "failed"])
async def test_a_spent_quota_after_response_created_is_not_retried(start, a, shape):
    cause = {"code": "insufficient_quota", "message": "Spent."}
    error = {
        "flat": {"type": "error", **cause},
        "nested": {"type": "error", "error": cause},
        "failed": {"type": "response.failed", "response": {"status": "failed", "error": cause}},
    }[shape]
    a.script(Raw([event({"type": "response.created", "response": {"id": "r"}}), event(error)]))
    proxy = await start(retry=RETRY)
    assert (await proxy.ask(RESPONSES)).text == FROM_B
    assert results(await proxy.turn()) == [("a", "account"), ("b", "ok")]


@pytest.mark.parametrize(
    "last",
    [
        chunk(finish="error"),
        chunk(finish="insufficient_system_resource"),
        chunk(finish="error", error={"code": 502, "message": "Gone."}),
        chunk(x_groq={"error": "over capacity"}),
    ],
)
async def test_a_finish_that_means_failure_is_one(start, a, last):
    a.script(Raw([chunk({"role": "assistant", "content": ""}), last, DONE]))
    proxy = await start()
    assert (await proxy.ask(CHAT)).text == FROM_B
    assert results(await proxy.turn())[0] == ("a", "server")


async def test_a_retry_that_succeeds_is_no_rescue(start, a, b, api):
    a.script(Status(503))
    said = await (await start(retry=RETRY)).ask(api)
    assert (said.text, said["routing"], said["rescues"], b.requests) == (FROM_A, "primary", "0", [])


@pytest.mark.parametrize("header", [{"retry-after": "0.3"}, {"retry-after-ms": "300"}])
async def test_a_retry_waits_as_long_as_it_was_asked(start, a, header):
    a.script(Status(429, headers=header))
    assert (await (await start(retry=RETRY)).ask(CHAT)).text == FROM_A
    assert a.requests[1].started_at - a.requests[0].started_at >= 0.29


async def test_a_date_beyond_max_wait_goes_straight_to_the_fallback(start, a):
    a.script(Status(503, headers={"retry-after": formatdate(time.time() + 600, usegmt=True)}))
    assert (await (await start(retry=RETRY)).ask(CHAT)).text == FROM_B
    assert len(a.requests) == 1


async def test_a_refused_connection_is_rescued(start, unused_tcp_port, api):
    proxy = await start(provider_a={"base_url": f"http://127.0.0.1:{unused_tcp_port}"})
    assert (await proxy.ask(api)).text == FROM_B
    assert "connection refused" in (await proxy.turn())["attempts"][0]["error"]


async def test_a_redirect_is_never_followed(start, a):
    async with Simulator("elsewhere").serving() as elsewhere:
        a.script(Status(307, "", {"location": elsewhere.url + CHAT.path}))
        proxy = await start()
        assert (await proxy.ask(CHAT)).text == FROM_B
    assert (results(await proxy.turn())[0], elsewhere.requests) == (("a", "malformed"), [])


@pytest.mark.parametrize("code", ["invalid_value", "content_filter"])
async def test_a_bad_or_filtered_request_goes_no_further(start, a, b, api, stream, code):
    a.script(refusal(400, code))
    proxy = await start(retry=RETRY)
    with pytest.raises(SDK_ERRORS, match=f"Refused: {code}") as raised:
        await proxy.ask(api, stream=stream)
    assert (raised.value.status_code, len(a.requests), b.requests) == (400, 1, [])
    assert raised.value.response.headers["x-should-retry"] == "false"


async def test_a_fallback_that_refuses_the_request_does_not_hide_the_outage(start, a, b, api):
    a.script(refusal(429, "slow_down", {"retry-after": "77"}))
    b.script(refusal(400, "invalid_value"))
    proxy = await start()
    response = await proxy.post(api)
    assert (response.status, response.headers["retry-after"]) == (429, "77")
    assert "x-should-retry" not in response.headers
    assert (await response.json())["error"]["message"] == "Refused: slow_down"
    assert await proxy.metric("requests_total", target="none", outcome="failed") == 1


async def test_a_filter_on_the_fallback_is_what_the_client_hears(start, a, b):
    a.script(Status(503))
    b.script(refusal(400, "content_filter"))
    response = await (await start()).post(CHAT)
    assert (response.status, (await response.json())["error"]["code"]) == (400, "content_filter")


@pytest.mark.parametrize(("step", "status"), [(Drop(), 502), (Silence(), 504), (Status(401), 502)])
async def test_a_failure_with_no_fitting_status_gets_a_gateways(start, a, b, api, step, status):
    a.script(step)
    b.script(Status(500))
    proxy = await start(target_a={"timeouts": IMPATIENT if status == 504 else {}})
    with pytest.raises(SDK_ERRORS) as raised:
        await proxy.ask(api)
    assert raised.value.status_code == status


async def test_the_last_target_is_given_longer(start, a, b, stream):
    a.script(Silence())
    b.script(Reply(delay=0.5))
    assert (await (await start(timeouts=IMPATIENT)).ask(CHAT, stream=stream)).text == FROM_B


async def test_the_last_target_is_not_waited_on_for_ever(start, a, b):
    a.script(Status(503))
    b.script(Silence())
    proxy = await start(timeouts={"response": 0.2})
    assert (await proxy.post(CHAT)).status == 503
    assert "timeouts.response" in (await proxy.turn())["attempts"][1]["error"]


@pytest.mark.parametrize("reset", [False, True])
async def test_a_pooled_connection_that_dies_is_no_failure(start, a, b, api, stream, reset):
    a.script(Reply(), Drop(reset=reset))
    proxy = await start()
    await proxy.ask(api, stream=False)
    said = await proxy.ask(api, stream=stream)
    assert (said.text, said["attempts"], said["rescues"], b.requests) == (FROM_A, "1", "0", [])
    assert a.requests[0].peer == a.requests[1].peer != a.requests[2].peer


async def test_a_pooled_connection_outlasts_the_time_outs(start, a, b, api):
    proxy = await start(timeouts={"first_token": 0.5, "idle": 0.5, "connect": 0.5})
    await proxy.ask(api)
    b.script(Reply(delay=0.7))
    await (await proxy.http.post(b.url + api.path, json=api.body())).read()  # Time passes.
    assert (await proxy.ask(api)).text == FROM_A
    assert a.requests[0].peer == a.requests[1].peer


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("chat/completions", {"choices": [{"message": {"role": "assistant", "content": ""}}]}),
        ("messages", {"content": [], "stop_reason": None}),
        ("responses", {"status": "in_progress", "output": []}),
        ("embeddings", {"message": "upstream unavailable"}),
        ("messages/count_tokens", {"detail": "x"}),
    ],
)
async def test_an_empty_200_is_no_answer(start, a, path, body):
    a.script(Status(200, body))
    proxy = await start()
    await proxy.http.post(f"{proxy.url}/v1/{path}", json={"model": "m", "input": "x"})
    assert results(await proxy.turn()) == [("a", "malformed"), ("b", "ok")]
