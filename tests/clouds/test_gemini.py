"""Gemini's clients get every feature, through Google's own SDK."""

import asyncio

import pytest
from google import genai
from google.genai import errors, types

from proxy.simulator import Answer, Call, Reply, Status
from tests.support.dialogue import echoed, tool, user
from tests.support.dialogue import results as answers
from tests.support.formats import CHAT
from tests.support.rig import FROM_A, FROM_B

MODEL = "gemini-3-pro"
GOOGLE = {"api": "gemini"}
SCHEMA = {"type": "OBJECT", "properties": {"command": {"type": "STRING"}}}
TOOLS = [{"function_declarations": [{"name": "run_shell_command", "parameters": SCHEMA}]}]
LOOK, DANGER = (Call("run_shell_command", {"command": it}) for it in ("ls", "rm -rf build"))
VENDORS = {"gemini": "google", "chat": "openai", "responses": "openai", "messages": "anthropic"}


def client_for(proxy, key="dummy", session="s"):
    headers = {"x-backstay-session": session} if session else {}
    return genai.Client(api_key=key, http_options={"base_url": proxy.url, "headers": headers})


async def ask(proxy, stream=True, contents="Hello", *, key="dummy", session="s", **config):
    """The answer's chunks."""

    def call():
        with client_for(proxy, key, session) as client:
            asked = {"model": MODEL, "contents": contents, "config": config}
            if stream:
                return [*client.models.generate_content_stream(**asked)]
            return [client.models.generate_content(**asked)]

    return await asyncio.to_thread(call)


def parts(chunks):
    return [part for chunk in chunks for part in chunk.parts or ()]


def text(chunks):
    return "".join(part.text or "" for part in parts(chunks) if not part.thought)


def calls(chunks):
    return [part.function_call for part in parts(chunks) if part.function_call]


def turn_of(chunks, answered=True):
    """As Gemini CLI keeps it: without its thoughts, and then the results."""
    said = types.Content(role="model", parts=[it for it in parts(chunks) if not it.thought])
    given = [
        {"function_response": {"id": it.id, "name": it.name, "response": {"output": "ok"}}}
        for it in calls(chunks)
    ]
    return [said, *[{"role": "user", "parts": given}] * answered]


@pytest.mark.parametrize("speaks", VENDORS)
async def test_a_tool_loop_moves_to_a_fallback_and_back(start, a, b, speaks, stream):
    a.vendor, b.vendor = "google", VENDORS[speaks]
    work = Answer("Looking.", "Hmm." * (speaks != "chat"), [LOOK])
    a.script(Reply(work), Status(503), Status(503))
    b.script(Reply(work), Reply(work))
    proxy = await start(provider_a=GOOGLE, provider_b={"api": speaks})
    history = ["Go"]
    for _ in range(3):
        chunks = await ask(proxy, stream, history, tools=TOOLS)
        assert (text(chunks), [it.args for it in calls(chunks)]) == ("Looking.", [LOOK.arguments])
        assert chunks[-1].usage_metadata.prompt_token_count == 10
        history += turn_of(chunks)
    assert text(await ask(proxy, stream, history, tools=TOOLS)) == FROM_A
    assert b"BACKSTAY" not in a.requests[-1].body
    if speaks in ("responses", "messages"):
        assert b'ed_B_1"' in b.requests[-1].body  # Its own reasoning came back to it.


async def test_googles_signature_comes_back_through_any_client(start, a, api, stream):
    a.vendor = "google"
    a.script(Reply(Answer("", calls=[Call("weather", {"city": "x"})] * 2)))
    proxy = await start(provider_a=GOOGLE, target_a={"model": MODEL})
    said = await proxy.ask(api, stream=stream, tools=[tool(api)])
    assert len({call[0] for call in said.calls}) == 2
    history = [
        user("Hello"),
        *echoed(api, said),
        *answers(api, [(it[0], "ok") for it in said.calls]),
    ]
    assert (await proxy.ask(api, *history, stream=stream, tools=[tool(api)])).text == FROM_A
    first, second = a.requests[-1].json["contents"][1]["parts"]
    assert not first["thoughtSignature"].startswith("skip") and "thoughtSignature" not in second


async def test_a_request_for_google_keeps_its_bytes(start, a):
    proxy = await start(provider_a=GOOGLE, target_a={"model": "gemini-3-flash"})
    body = b'{"contents": [{"parts": [{"text": "Hi"}]}],  "new": 1}'
    async with proxy.http.post(f"{proxy.url}/v1beta/models/a/b:generateContent", data=body) as it:
        assert it.status == 200
    assert (a.requests[0].path, a.requests[0].body) == (
        "/v1beta/models/gemini-3-flash:generateContent",
        body,
    )


async def test_a_cap_and_params_leave_the_other_settings(start, a):
    target = {"max_output_tokens": 50, "params": {"generationConfig": {"topK": 3}}}
    proxy = await start(provider_a=GOOGLE, target_a=target)
    await ask(proxy, max_output_tokens=999, temperature=0.5)
    assert a.requests[0].json["generationConfig"] == {
        "maxOutputTokens": 50,
        "temperature": 0.5,
        "topK": 3,
    }


async def test_an_inferred_session_is_pinned(start, a):
    a.script(Status(503), repeat=True)
    proxy = await start(provider_a=GOOGLE, sticky={"threshold": 2}, breaker=None)
    history = ["Go"]
    for _ in range(4):
        history += [*turn_of(await ask(proxy, True, history, session=None), answered=False), "More"]
    assert len(a.requests) == 3


async def test_a_cut_stream_raises_and_whole_delivery_hides_it(start, a):
    a.script(Reply(fault="close", after=2, pace=0.01), repeat=True)
    with pytest.raises(errors.ServerError):
        await ask(await start(provider_a=GOOGLE))
    assert text(await ask(await start(provider_a=GOOGLE, route={"delivery": "whole"}))) == FROM_B


async def test_a_broken_text_is_continued(start, a, b):
    a.script(Reply(Answer("One two three"), fault="close", after=2, pace=0.01))
    b.script(Reply(Answer(" three")))
    proxy = await start(provider_a=GOOGLE, provider_b=GOOGLE, target_b={"continuation": "prompt"})
    chunks = await ask(proxy)
    assert (text(chunks), chunks[-1].candidates[0].finish_reason) == ("One two three", "STOP")


@pytest.mark.parametrize("speaks", ["gemini", "messages"])
async def test_a_denied_call_becomes_text_after_a_wait(start, a, speaks, stream):
    a.script(Reply(Answer("", calls=[LOOK, DANGER])))
    proxy = await start(
        provider_a={"api": speaks}, approvals={"presets": ["shell"], "timeout": 0.1}, heartbeat=0.01
    )
    chunks = await ask(proxy, stream, tools=TOOLS)
    assert ([it.args for it in calls(chunks)], bool(text(chunks))) == ([LOOK.arguments], True)
    assert sorted(it["status"] for it in (await proxy.turn())["tool_calls"]) == [
        "delivered",
        "withheld",
    ]


async def test_a_stop_holds_and_the_call_that_it_cut_gets_a_result(start, a):
    a.vendor = "google"
    a.script(Reply(Answer("", calls=[LOOK])))
    proxy = await start(provider_a=GOOGLE)
    history = ["Go", *turn_of(await ask(proxy, tools=TOOLS), answered=False), "Well?"]
    await proxy.act("stop")
    with pytest.raises(errors.ClientError, match="session_stopped"):
        await ask(proxy, True, history, tools=TOOLS)
    await proxy.act("resume")
    assert text(await ask(proxy, True, history, tools=TOOLS)) == FROM_A
    assert b"its outcome is unknown" in a.requests[-1].body


async def test_a_client_has_its_key_and_its_budget(start, a, b):
    key, price = "bk-0123456789abcdef", {"price": {"input": 1e6, "output": 0}}
    clients = {"x": {"key": key, "budget": {"usd": 15, "per": "day"}}}
    proxy = await start(provider_a=GOOGLE, target_a=price, target_b=price, clients=clients)
    with pytest.raises(errors.ClientError, match="invalid_api_key"):
        await ask(proxy)
    await ask(proxy, key=key)
    url = f"{proxy.url}/v1/models/m:generateContent?key={key}"
    async with proxy.http.post(url, json={"contents": []}) as response:
        assert response.status == 200
    with pytest.raises(errors.ClientError, match="budget_exceeded"):
        await ask(proxy, key=key)
    shown = [(it.raw_path, it.query, dict(it.headers)) for it in a.requests]
    assert key not in str([shown, proxy.lines("request.finished")])


@pytest.mark.parametrize(("speaks", "exact"), [("gemini", True), ("chat", False)])
async def test_tokens_are_counted_or_estimated(start, speaks, exact):
    proxy = await start(provider_a={"api": speaks})
    with client_for(proxy) as client:
        counted = await asyncio.to_thread(
            client.models.count_tokens, model=MODEL, contents="w " * 500
        )
    assert (counted.total_tokens == 10) if exact else (counted.total_tokens > 200)


async def test_a_stream_that_is_not_of_events_is_refused(start):
    proxy = await start(provider_a=GOOGLE)
    async with proxy.http.post(f"{proxy.url}/v1beta/models/m:streamGenerateContent", json={}) as it:
        assert (it.status, "alt=sse" in (await it.json())["error"]["message"]) == (400, True)


async def test_a_key_for_google_is_forwarded_in_no_other_format(start, a):
    own = {"api_key": None, "forward_auth": True}
    proxy = await start(provider_a=own, provider_b=own)
    async with proxy.http.get(f"{proxy.url}/v1beta/models?key=for-google") as listed:
        assert listed.status == 200
    await proxy.ask(CHAT, headers={"x-goog-api-key": "for-google"})
    assert a.requests and "for-google" not in str([it.headers for it in a.requests])
