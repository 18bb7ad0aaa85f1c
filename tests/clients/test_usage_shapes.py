"""Wherever a vendor puts its counts, all are charged, once each and at its own rates."""

import json

import pytest

from proxy.simulator import Raw, Status
from tests.support.clients import key
from tests.support.formats import CHAT, MESSAGES, RESPONSES
from tests.support.process import backstay
from tests.support.rig import TOKEN

KINDS = ("input", "output", "cache_read", "cache_write")
CLIENTS = {"red": {"key": "key-red", "budget": {"usd": 1000, "per": "day"}}}
M = 1_000_000


def answer(api, usage, **more):
    text = "Hello."
    if api is CHAT:
        message = {"role": "assistant", "content": text}
        body = {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
    elif api is MESSAGES:
        content = [{"type": "text", "text": text}]
        body = {"type": "message", "content": content, "stop_reason": "end_turn"}
    else:
        message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        body = {"status": "completed", "output": [*more.pop("items", ()), message]}
    return Status(200, {**body, "usage": usage, **more})


def stream(*payloads):
    named = ((f"event: {it['type']}\n" if "type" in it else "", it) for it in payloads)
    return Raw([f"{name}data: {json.dumps(it)}\n\n".encode() for name, it in named])


def chat(prompt, completion, total=None, **more):
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total, **more}


def tokens(read, written, **more):
    return {"input_tokens": read, "output_tokens": written, **more}


def chunk(finish=None, **more):
    return {"choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": finish, **more}]}


async def row(proxy, target="a"):
    await proxy.turn()
    (found,) = (it for it in (await proxy.get("usage"))["data"] if it["target"] == target)
    return found


async def counts(proxy):
    found = await row(proxy)
    return tuple(found[kind] for kind in KINDS)


def details(**counts):
    return {"prompt_tokens_details": counts}


STEPS = [
    tokens(5000, 70, type="compaction", cache_read_input_tokens=300),
    tokens(100, 20, type="message"),
]
SHAPES = {
    "kimi": (CHAT, chat(100, 9, 109, cached_tokens=60), (40, 9, 60, 0)),
    "mistral": (CHAT, chat(100, 9, 109, num_cached_tokens=60), (100, 9, 0, 0)),
    "deepseek": (CHAT, chat(100, 9, 109, prompt_cache_hit_tokens=60), (40, 9, 60, 0)),
    "openrouter's overlap": (
        CHAT,
        chat(100, 9, 109, **details(cached_tokens=90, cache_write_tokens=90)),
        (0, 9, 90, 10),
    ),
    "alibaba": (CHAT, chat(100, 9, 109, **details(cache_creation_input_tokens=70)), (30, 9, 0, 70)),
    "a cache outside the prompt": (
        CHAT,
        chat(10, 9, 99, cache_read_input_tokens=50, cache_creation_input_tokens=30),
        (10, 9, 50, 30),
    ),
    "gemini's reasoning": (CHAT, chat(100, 9, 150), (100, 50, 0, 0)),
    "xai's reasoning": (
        CHAT,
        chat(100, 9, 149, completion_tokens_details={"reasoning_tokens": 40}, cached_tokens=40),
        (60, 49, 40, 0),
    ),
    "reasoning, and no total": (CHAT, chat(100, 9, reasoning_tokens=40), (100, 49, 0, 0)),
    "floats": (CHAT, chat(100.0, 9.0, 109.0), (100, 9, 0, 0)),
    "the other format's names": (CHAT, tokens(100, 9), (100, 9, 0, 0)),
    "reasoning in responses": (RESPONSES, tokens(100, 9, total_tokens=150), (100, 50, 0, 0)),
    "compaction": (MESSAGES, tokens(100, 20, iterations=STEPS), (5100, 90, 300, 0)),
    "only the extra step": (MESSAGES, tokens(100, 20, iterations=STEPS[:1]), (5100, 90, 300, 0)),
    "a model that declined": (
        MESSAGES,
        tokens(90, 5, iterations=[STEPS[1], tokens(90, 5, type="fallback_message")]),
        (190, 25, 0, 0),
    ),
}


@pytest.mark.parametrize(("api", "usage", "charged"), SHAPES.values(), ids=SHAPES)
async def test_the_parts_add_up_to_what_was_reported(start, a, api, usage, charged):
    proxy = await start()
    a.script(answer(api, usage))
    await proxy.text(api, stream=False)
    assert await counts(proxy) == charged
    assert (await proxy.turn())["usage"] == dict(zip(KINDS, charged, strict=True))


def message_stream(first, last):
    return stream(
        {"type": "message_start", "message": {"usage": first}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "a"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last},
        {"type": "message_stop"},
    )


USED, ERROR = chat(100, 9, 109), {"message": "It broke.", "code": "server_error"}
FAILED = {"status": "failed", "error": ERROR, "usage": tokens(100, 9)}
PLACES = {
    "in a choice": (CHAT, stream(chunk("stop", usage=USED))),
    "under x_groq": (CHAT, stream(chunk("stop") | {"x_groq": {"usage": USED}})),
    "before zeros": (CHAT, stream(chunk("stop") | {"usage": USED}, {"usage": chat(0, 0, 0)})),
    "in an error after the finish": (CHAT, stream(chunk("stop"), {"error": ERROR, "usage": USED})),
    "with a failed finish": (CHAT, stream(chunk(), chunk("error") | {"usage": USED})),
    "in a failed response": (RESPONSES, stream({"type": "response.failed", "response": FAILED})),
    "in a failed reply": (RESPONSES, Status(200, FAILED)),
    "before a gateway's zeros": (MESSAGES, message_stream(tokens(100, 1), tokens(0, 9))),
}


@pytest.mark.parametrize(("api", "reply"), PLACES.values(), ids=PLACES)
async def test_usage_is_found(start, a, api, reply):
    proxy = await start()
    a.script(reply)
    await proxy.text(api, stream=isinstance(reply, Raw))
    assert await counts(proxy) == (100, 9, 0, 0)


async def test_a_translated_client_is_told_its_context_and_charged_for_all(start, a):
    proxy = await start(provider_a={"api": "messages"})
    a.script(message_stream(tokens(100, 1), tokens(100, 20, iterations=STEPS)))
    assert '"total_tokens":120' in await proxy.text(RESPONSES)
    assert await counts(proxy) == (5100, 90, 300, 0)


@pytest.mark.parametrize(
    ("path", "reply", "charged"),
    [
        ("responses/compact", {"output": [], "usage": tokens(7000, 90)}, (7000, 90, 0, 0)),
        ("embeddings", {"data": [], "usage": {"total_tokens": 7000}}, (7000, 0, 0, 0)),
    ],
)
async def test_endpoints_that_give_no_answer_are_charged(start, a, path, reply, charged):
    proxy = await start()
    a.script(Status(200, reply))
    async with proxy.http.post(f"{proxy.url}/v1/{path}", json={"model": "m", "input": "x"}) as it:
        assert it.status == 200
    assert await counts(proxy) == charged


async def priced(start, preset, api, **target):
    routes = [{"model": "*", "targets": [{"provider": "a", **target}]}]
    provider = {"preset": preset, "api": api.path.split("/")[2]}
    return await start(clients=CLIENTS, routes=routes, provider_a=provider)


HOUR = {"cache_creation_input_tokens": M, "cache_creation": {"ephemeral_1h_input_tokens": M // 2}}
HALF_DAY = {
    "cache_write_tokens": 100_000,
    "cache_write_tokens_details": {"ttl_12h_tokens": 100_000},
}
ADVICE = [tokens(M, 0, type="message"), tokens(M, 0, type="advisor", model="claude-opus-4-8")]
SEARCH = {"type": "web_search_call", "action": {"type": "search"}}
OPUS = "anthropic", "claude-opus-5-6", MESSAGES
GPT = "openai", "gpt-5.5", RESPONSES
COSTS = {
    "models/": ("gemini", "models/gemini-2.5-flash", CHAT, chat(M, M), {}, 2.8),
    "standard": (*GPT, tokens(100_000, 0), {"service_tier": "default"}, 0.5),
    "priority": (*GPT, tokens(100_000, 0), {"service_tier": "priority"}, 1.25),
    "flex": (*GPT, tokens(100_000, 0), {"service_tier": "flex"}, 0.25),
    "searches": (*GPT, tokens(100_000, 0), {"items": [SEARCH] * 3}, 0.53),
    "twelve hours": (
        *("openai", "gpt-6-astra", RESPONSES),
        *(tokens(100_000, 0, input_tokens_details=HALF_DAY), {}, 2),
    ),
    "one hour": (*OPUS, tokens(0, 1, **HOUR), {}, 6.5),
    "fast": (*OPUS, tokens(M, 0, speed="fast"), {}, 8),
    "in the us": (*OPUS, tokens(M, 0, inference_geo="us"), {}, 4.4),
    "claude's searches": (
        *OPUS,
        tokens(M, 0, server_tool_use={"web_search_requests": 5}),
        {},
        4.05,
    ),
    "an advisor": (*OPUS, tokens(M, 0, iterations=ADVICE), {}, 9),
    "audio": ("openai", "gpt-audio", CHAT, chat(M, 0, **details(audio_tokens=M)), {}, 32),
    "stated": ("openrouter", "openai/gpt-5:nitro", CHAT, chat(10, 1, cost=0.25), {}, 0.25),
}


@pytest.mark.parametrize(
    ("preset", "model", "api", "usage", "more", "usd"), COSTS.values(), ids=COSTS
)
@pytest.mark.parametrize("translated", [False, True])
async def test_it_costs_what_the_vendor_asks(
    start, a, preset, model, api, usage, more, usd, translated
):
    proxy = await priced(start, preset, api)
    a.script(answer(api, usage, **more))
    client = api if not translated else CHAT if api is MESSAGES else MESSAGES
    await proxy.text(client, stream=False, model=model, headers=key())
    assert (await row(proxy))["usd"] == pytest.approx(usd, abs=0.001)


@pytest.mark.parametrize(("stated", "usd"), [(None, 1.25), ("default", 0.5)])
async def test_the_tier_asked_for_holds_unless_the_reply_names_another(start, a, stated, usd):
    proxy = await priced(start, "openai", CHAT, params={"service_tier": "priority"})
    a.script(answer(CHAT, chat(100_000, 0), service_tier=stated))
    await proxy.text(CHAT, stream=False, model="gpt-5.5", headers=key())
    assert (await row(proxy))["usd"] == pytest.approx(usd, abs=0.001)


@pytest.mark.parametrize(
    ("preset", "api", "models"),
    [
        ("anthropic", MESSAGES, "claude-opus-5-6 claude-sonnet-5-6 claude-haiku-5-5"),
        ("anthropic", MESSAGES, "claude-fable-5-2 claude-haiku-4-5-20251001"),
        ("openai", RESPONSES, "gpt-6.3-astra gpt-6.2-sol gpt-6-astra gpt-6-luna gpt-5.3-codex"),
        ("deepseek", CHAT, "deepseek-v4-pro deepseek-v4-flash deepseek-chat"),
    ],
)
async def test_the_models_that_agents_ask_for_are_priced(start, preset, api, models):
    proxy, spent = await priced(start, preset, api), 0
    for number, model in enumerate(models.split(), start=1):
        assert "price_unknown" not in await proxy.text(api, model=model, headers=key()), model
        await proxy.turn(number)
        assert spent < (spent := (await row(proxy))["usd"]), model


async def test_a_cost_that_is_not_known_is_never_shown_as_nothing(start, tmp_path):
    proxy = await start(provider_a={"preset": "openai", "api": "chat"})

    async def shown():
        env = {"BACKSTAY_ADMIN_TOKEN": TOKEN}
        return (await backstay("usage", "--url", proxy.url, folder=tmp_path, env=env)).out

    for _ in range(2):
        await proxy.text(CHAT, model="unheard-of")
    found = await row(proxy)
    assert (found["usd"], found["unpriced"]) == (None, 2)
    assert [line["model"] for line in proxy.lines("price.unknown")] == ["unheard-of"]
    assert [line.split()[-1] for line in (await shown()).splitlines()[1:]] == ["unknown"] * 2
    await proxy.text(CHAT, model="gpt-5")
    assert "Total: $0.0001 + unknown" in await shown()


@pytest.mark.parametrize(
    ("part", "least", "most"),
    [
        ({"image_url": {"url": "data:image/png;base64,iVBOR" + "w0KG" * 100_000}}, 1600, 1700),
        ({"source": {"data": "/9j/" + "4AAQ" * 100_000, "type": "base64"}}, 1600, 1700),
        ({"file": {"file_data": "data:application/pdf;base64," + "JVBE" * 100_000}}, 8000, 8100),
        ({"text": "base64 " + "a" * 350_000}, 100_000, 100_100),
    ],
    ids=["png", "jpeg", "pdf", "text"],
)
async def test_an_estimate_does_not_take_a_file_for_text(start, a, part, least, most):
    proxy = await start()
    a.script(answer(CHAT, None))
    await proxy.text(CHAT, stream=False, messages=[{"role": "user", "content": [part]}])
    assert least <= (await row(proxy))["input"] <= most


async def test_a_budget_is_charged_the_most_that_a_background_response_may_cost(start, a):
    proxy = await priced(start, "openai", RESPONSES, price={"input": 0, "output": 1})
    a.script(Status(200, {"id": "resp_1", "status": "queued", "background": True, "output": []}))
    await proxy.text(RESPONSES, stream=False, background=True, max_output_tokens=M, headers=key())
    found = await row(proxy)
    assert (found["usd"], found["unpriced"]) == (1, 1)


async def test_a_stated_cost_is_known_even_for_a_model_that_is_not_listed(start, a):
    proxy = await start(provider_a={"preset": "openrouter"})
    a.script(answer(CHAT, chat(10, 1, cost=0.25)))
    await proxy.text(CHAT, stream=False, model="openrouter/auto")
    found = await row(proxy)
    assert (found["usd"], found["unpriced"]) == (0.25, 0)
