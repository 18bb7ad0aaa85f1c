"""What each vendor and model is sent, whether or not it speaks the client's format."""

import pytest

from proxy.config.profile import ProfileOverride
from proxy.simulator import Answer, Call, Reply, Status
from proxy.translation.recipient import cautious_profile
from tests.support.dialogue import SCHEMA, assistant, results, tool, user
from tests.support.formats import CHAT, MESSAGES, RESPONSES

LIMITS = {CHAT: "max_completion_tokens", RESPONSES: "max_output_tokens", MESSAGES: "max_tokens"}


def forcing(api):
    choice = {
        CHAT: {"type": "function", "function": {"name": "weather"}},
        RESPONSES: {"type": "function", "name": "weather"},
        MESSAGES: {"type": "tool", "name": "weather"},
    }
    return {"tools": [tool(api, "other"), tool(api)], "tool_choice": choice[api]}


def effort(api, level):
    holder = {RESPONSES: "reasoning", MESSAGES: "output_config"}.get(api)
    return {holder: {"effort": level}} if holder else {"reasoning_effort": level}


def limit_in(body):
    [limit] = (body[name] for name in LIMITS.values() if name in body)
    return limit


@pytest.fixture
def first(start, a):
    """Starts the proxy with A as a vendor that speaks some formats, and B behind it."""

    async def first(preset, model, *apis, strict=False, **target):
        a.vendor = preset if strict else None
        provider = {"preset": preset, "api": [api.name for api in apis]}
        return await start(provider_a=provider, target_a={"model": model, **target})

    return first


async def test_a_model_that_takes_no_tools_in_chat_gets_them_in_responses(first, a, api):
    proxy = await first("openai", "gpt-6-astra", CHAT, RESPONSES, strict=True)
    said = await proxy.ask(api, tools=[tool(api)], **effort(api, "high"))
    assert (said["target"], [seen.path for seen in a.requests]) == ("a", ["/v1/responses"])
    assert a.requests[0].json["reasoning"]["effort"] == "high"


@pytest.mark.parametrize("model", ["gpt-6-astra", "gpt-6.2-sol", "gpt-7"])
async def test_it_is_skipped_where_it_has_only_chat(first, a, api, model):
    proxy = await first("openai", model, CHAT)
    assert ((await proxy.ask(api, tools=[tool(api)]))["target"], a.requests) == ("b", [])


async def test_it_is_never_told_not_to_reason(first, a):
    proxy = await first("openai", "gpt-6-astra", CHAT, strict=True)
    said = await proxy.ask(CHAT, reasoning_effort="none", temperature=0, max_tokens=9)
    body = a.requests[0].json
    assert (body["reasoning_effort"], body["max_completion_tokens"]) == ("low", 9)
    assert (said["target"], said["dropped"]) == ("a", "effort, temperature")


async def test_tools_go_in_the_format_that_leaves_reasoning_on(first, a):
    proxy = await first("openai", "gpt-5.6-sol", CHAT, RESPONSES, strict=True)
    await proxy.ask(MESSAGES, tools=[tool(MESSAGES)], **effort(MESSAGES, "high"))
    assert a.requests[0].json["reasoning"]["effort"] == "high"


@pytest.mark.parametrize(
    ("preset", "model", "target"),
    [
        ("anthropic", "claude-opus-5-6", MESSAGES),
        ("anthropic", "claude-sonnet-6", MESSAGES),
        ("openrouter", "anthropic/claude-opus-5.6", CHAT),
        ("deepseek", "deepseek-reasoner", CHAT),
        ("ollama", "qwen3", CHAT),
        ("ollama", "qwen3", MESSAGES),
    ],
)
async def test_a_target_that_cannot_be_forced_is_skipped(first, a, api, preset, model, target):
    proxy = await first(preset, model, target)
    assert ((await proxy.ask(api, **forcing(api)))["target"], a.requests) == ("b", [])


async def test_deepseek_stops_thinking_for_a_forced_call(first, a, api):
    proxy = await first("deepseek", "deepseek-v4-pro", RESPONSES, CHAT, strict=True)
    assert (await proxy.ask(api, **forcing(api)))["target"] == "a"
    [seen] = a.requests
    assert seen.json["thinking"] == {"type": "disabled"}
    assert seen.json["tool_choice"]["function"]["name"] == "weather"


async def test_llamacpp_must_call_the_one_tool_that_it_is_offered(first, a, api):
    await (await first("llamacpp", "qwen3", CHAT)).ask(api, **forcing(api))
    body = a.requests[0].json
    assert (body["tool_choice"], body["tools"]) == ("required", [tool(CHAT)])


async def test_ollama_is_offered_no_tools_where_none_may_be_called(first, a, api):
    choice = {"type": "none"} if api is MESSAGES else "none"
    await (await first("ollama", "qwen3", CHAT)).ask(api, tools=[tool(api)], tool_choice=choice)
    assert "tools" not in a.requests[0].json


async def test_a_routes_one_target_gets_a_request_as_it_was_written_for_it(start, a):
    routes = [{"model": "*", "targets": [{"provider": "a"}]}]
    proxy = await start(provider_a={"preset": "ollama"}, routes=routes)
    await proxy.text(CHAT, stream=False, **forcing(CHAT))
    assert a.requests[0].json == CHAT.body(stream=False, **forcing(CHAT))


@pytest.mark.parametrize("calls", [[], [Call("weather", {"city": "Oslo"})]], ids=["prose", "call"])
async def test_and_its_answer_must_then_hold_the_forced_call(only, a, api, stream, calls):
    proxy = await only(api, preset="ollama")
    a.vendor = None
    a.script(Reply(Answer("Let me see.", calls=calls)))
    text = await proxy.text(api, stream=stream, **forcing(api))
    assert ("called no tool" in text, "Oslo" in text) == (not calls, bool(calls))


async def test_a_lone_llamacpp_is_not_left_to_invent_search_results(only, a):
    search = {"type": "web_search_20250305", "name": "web_search"}
    text = await (await only(MESSAGES, preset="llamacpp")).text(MESSAGES, tools=[search])
    assert ("one that a provider runs" in text, a.requests) == (True, [])


@pytest.mark.parametrize(
    ("preset", "model", "fields"),
    [
        ("openai", "gpt-5.2", {"temperature": 0}),
        ("openai", "gpt-5.4-mini", {"top_p": 0.5, "reasoning_effort": "none"}),
        ("openai", "o3-mini", {"stop": ["End"]}),
        ("groq", "qwen/qwen3-32b", {"reasoning_effort": "none"}),
    ],
)
async def test_a_model_under_an_alias_keeps_the_settings_that_it_takes(
    only, sent, a, preset, model, fields
):
    proxy = await only(CHAT, preset=preset, model=model)
    a.vendor = None
    assert await sent(proxy, CHAT, **fields) == (
        CHAT.body(stream=False, **fields) | {"model": model},
        "",
    )


@pytest.mark.parametrize(
    ("preset", "model", "target", "asked", "got"),
    [
        ("anthropic", "claude-opus-5-6", MESSAGES, "xhigh", "xhigh"),
        ("anthropic", "claude-opus-4-6", MESSAGES, "xhigh", "high"),
        ("anthropic", "claude-opus-4-5", MESSAGES, "max", "high"),
        ("deepseek", "deepseek-v4-flash", CHAT, "max", "max"),
        ("deepseek", "deepseek-v5", CHAT, "low", "low"),
        ("groq", "openai/gpt-oss-120b", CHAT, "max", "high"),
        ("mistral", "mistral-small-latest", CHAT, "low", "high"),
        ("openai", "gpt-5.2", RESPONSES, "xhigh", "xhigh"),
    ],
)
async def test_an_effort_is_kept_or_becomes_the_nearest(
    first, a, api, preset, model, target, asked, got
):
    proxy = await first(preset, model, target)
    said = await proxy.ask(api, **effort(api, asked))
    assert a.requests[0].json.items() >= effort(target, got).items()
    assert ("effort" in said.headers.get("x-backstay-dropped", "")) == (asked != got)


@pytest.mark.parametrize(
    ("preset", "model", "most"),
    [
        ("deepseek", "deepseek-v4-pro", 128000),
        ("groq", "llama-3.3-70b-versatile", 32768),
        ("groq", "openai/gpt-oss-120b", 65536),
        ("mistral", "mistral-large-latest", 32768),
        ("openai", "gpt-4o", 16384),
    ],
)
async def test_a_limit_is_lowered_only_to_the_models_most(first, a, api, preset, model, most):
    proxy = await first(preset, model, CHAT)
    await proxy.text(api, **{LIMITS[api]: 128000})
    assert limit_in(a.requests[0].json) == most


async def test_groqs_small_default_limit_does_not_apply(first, a):
    await (await first("groq", "openai/gpt-oss-120b", CHAT)).ask(RESPONSES)
    assert limit_in(a.requests[0].json) == 32000


async def test_a_refusal_that_names_the_most_is_heeded_once(first, a, api):
    words = "`max_tokens` must be less than or equal to `{}`, the maximum value for this model"
    a.script(*(Status(400, {"error": {"message": words.format(most)}}) for most in (99, 98)))
    proxy = await first("groq", "unheard-of", CHAT)
    await proxy.text(api, **{LIMITS[api]: 4000})
    assert [limit_in(seen.json) for seen in a.requests] == [4000, 99]


async def test_thinking_that_is_off_stays_off(first, a):
    proxy = await first("deepseek", "deepseek-v4-flash", CHAT, strict=True)
    await proxy.ask(MESSAGES, thinking={"type": "disabled"})
    assert a.requests[0].json["thinking"] == {"type": "disabled"}


@pytest.mark.parametrize("client", [MESSAGES, RESPONSES], ids=lambda each: each.name)
async def test_deepseeks_responses_get_words_before_calls(first, a, client):
    turn = [
        *assistant(client, "", [("c1", "weather", {})]),
        *assistant(client, "And this.", [("c2", "weather", {})]),
        *results(client, [("c1", "Rain"), ("c2", "Sun")]),
    ]
    proxy = await first("deepseek", "deepseek-v4-flash", RESPONSES, strict=True)
    assert (await proxy.ask(client, "Go", *turn))["target"] == "a"
    [seen] = a.requests
    kinds = [item.get("role") or item["call_id"] for item in seen.json["input"]]
    assert kinds == ["user", "assistant", "c1", "c2", "c1", "c2"]


@pytest.mark.parametrize("client", [CHAT, RESPONSES], ids=lambda each: each.name)
async def test_mistral_hears_the_user_last(first, a, client):
    proxy = await first("mistral", "mistral-large-latest", CHAT, strict=True)
    assert (await proxy.ask(client, "Go", "On it."))["target"] == "a"
    assert [each["content"] for each in a.requests[0].json["messages"]][1:] == [
        "On it.",
        "Continue.",
    ]


async def test_mistral_gets_an_openai_clients_request_in_its_own_words(first, a):
    proxy = await first("mistral", "mistral-large-latest", CHAT, strict=True)
    said = await proxy.ask(CHAT, max_completion_tokens=9, user="ada", store=False)
    assert (a.requests[0].json["max_tokens"], said["target"]) == (9, "a")


async def test_codexs_own_items_are_rewritten_for_another_vendors_responses(first, a):
    tools = {"type": "additional_tools", "role": "developer", "tools": [tool(RESPONSES)]}
    proxy = await first("deepseek", "deepseek-v4-flash", RESPONSES, strict=True)
    await proxy.ask(RESPONSES, tools, user("Go"))
    assert [each["name"] for each in a.requests[0].json["tools"]] == ["weather"]


async def test_a_schema_goes_in_the_format_that_can_hold_it(first, a):
    proxy = await first("deepseek", "deepseek-v4-flash", CHAT, RESPONSES, strict=True)
    asked = {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}
    await proxy.text(CHAT, response_format=asked)
    assert a.requests[0].json["text"]["format"]["schema"] == SCHEMA


async def test_a_deployment_of_no_known_name_gets_the_clients_settings(first, a):
    fields = {"reasoning_effort": "max", "max_tokens": 999999, "temperature": 0, "stream": False}
    await (await first("azure", "prod", CHAT)).text(CHAT, **fields)
    assert a.requests[0].json == CHAT.body(model="prod", **fields)


async def test_a_profile_describes_a_deployment(first, a, api):
    profile = {"efforts": ["low", "medium"], "max_output_tokens": 500, "forced_calls": False}
    proxy = await first(None, "prod", CHAT, profile=profile)
    await proxy.text(api, **effort(api, "max"), **{LIMITS[api]: 9000})
    body = a.requests[0].json
    assert (body["reasoning_effort"], limit_in(body)) == ("medium", 500)
    assert (await proxy.ask(api, **forcing(api)))["target"] == "b"


async def test_a_profile_overrides_a_belief(first, a, api):
    proxy = await first("anthropic", "claude-opus-5-6", MESSAGES, profile={"forced_calls": True})
    await proxy.ask(api, **forcing(api))
    assert a.requests[0].json["tool_choice"]["name"] == "weather"


@pytest.mark.parametrize(
    ("model", "forced", "most", "top_effort"),
    [
        ("claude-3-haiku-20240307", True, 4096, None),
        ("claude-sonnet-4-20250514", True, 64000, None),
        ("claude-opus-4-1", True, 32000, None),
        ("claude-haiku-4-5-20251001", True, 64000, None),
        ("claude-opus-5-20260101", True, 128000, "max"),
        ("claude-fable-5", True, 128000, "max"),
        ("claude-haiku-5-5", True, 128000, "max"),
        ("us.anthropic.claude-fable-5-2-v1:0", False, 128000, "max"),
        ("claude-opus-5-10", False, 128000, "max"),
    ],
)
def test_a_date_is_not_taken_for_a_version(model, forced, most, top_effort):
    profile = cautious_profile("anthropic", "messages", model, ProfileOverride())
    assert (profile.forced_calls, profile.max_output_tokens) == (forced, most)
    assert next(reversed(profile.efforts), None) == top_effort


@pytest.mark.parametrize(
    ("model", "thinking"),
    [
        ("claude-haiku-4-5", {"type": "adaptive"}),
        ("claude-opus-4-7", {"type": "enabled", "budget_tokens": 1024}),
        ("claude-opus-5-5", {"type": "disabled"}),
    ],
)
async def test_another_claude_gets_no_thinking_that_it_refuses(first, a, model, thinking):
    edits = {"edits": [{"type": "clear_thinking_20251015"}]}
    proxy = await first("anthropic", model, MESSAGES)
    response = await proxy.post(MESSAGES, thinking=thinking, context_management=edits)
    body = a.requests[0].json
    assert ("thinking" in body, body["context_management"]) == (False, {"edits": []})
    assert response.headers["x-backstay-dropped"] == "thinking"


@pytest.mark.parametrize("target", [RESPONSES, MESSAGES], ids=lambda each: each.name)
async def test_deepseek_gets_the_reasoning_that_it_misses_in_any_format(first, a, api, target):
    words = "The `reasoning_text` in the thinking mode must be passed back to the API."
    a.script(Status(400, {"error": {"message": words}}))
    turn = [*assistant(api, "", [("c", "weather", {})]), *results(api, [("c", "Rain")])]
    proxy = await first("deepseek", "deepseek-v4-flash", target)
    assert (await proxy.ask(api, "Go", *turn))["target"] == "a"
    [reasoning, *_] = a.requests[1].json[target.history][1]["content"]
    assert (reasoning.get("thinking") or reasoning["text"]) == "."
