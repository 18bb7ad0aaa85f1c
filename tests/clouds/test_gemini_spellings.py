"""Google takes a name in snake_case too, and one turn for a list of one."""

import pytest

from proxy.simulator import Answer, Reply
from tests.clouds.test_gemini import GOOGLE, MODEL

TURN = {"role": "user", "parts": {"text": "Hi"}}
STRICT = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_LOW_AND_ABOVE"}]
SPELLINGS = [
    ("generationConfig", "topK", "safetySettings"),
    ("generation_config", "top_k", "safety_settings"),
]


async def post(proxy, body, action="generateContent"):
    url = f"{proxy.url}/v1beta/models/{MODEL}:{action}"
    async with proxy.http.post(url, json=body) as response:
        assert response.status == 200
        await response.read()
        return response.headers


@pytest.mark.parametrize("configs", SPELLINGS, ids=["camel", "snake"])
@pytest.mark.parametrize("clients", SPELLINGS, ids=["camel", "snake"])
@pytest.mark.parametrize(
    ("key", "top_k", "safety"), [("params", 3, STRICT), ("default_params", 9, [])]
)
async def test_a_setting_is_sent_once(start, a, clients, configs, key, top_k, safety):
    settings, name, rules = configs
    target = {key: {settings: {name: 3, "seed": 1}, rules: STRICT}}
    proxy = await start(provider_a=GOOGLE, target_a=target)
    settings, name, rules = clients
    rest = {"model": f"models/{MODEL}", "contents": [TURN]}
    await post(proxy, {**rest, settings: {name: 9, "temperature": 0}, rules: []})
    assert a.requests[0].path == f"/v1beta/models/{MODEL}:generateContent"
    assert a.requests[0].json == {
        **rest,
        "generationConfig": {"topK": top_k, "seed": 1, "temperature": 0},
        "safetySettings": safety,
    }


@pytest.mark.parametrize("key", ["params", "default_params"])
async def test_a_translated_request_has_its_settings_in_one_place(start, a, api, key):
    proxy = await start(provider_a=GOOGLE, target_a={key: {"generation_config": {"top_k": 3}}})
    await proxy.ask(api)
    assert "generation_config" not in a.requests[0].json
    assert a.requests[0].json["generationConfig"]["topK"] == 3


@pytest.mark.parametrize("dropped", ["safetySettings", "gemini.safety_settings"])
@pytest.mark.parametrize("sent", ["safetySettings", "safety_settings"])
async def test_a_field_is_dropped_however_it_is_spelled(start, a, dropped, sent):
    proxy = await start(provider_a=GOOGLE, route={"drop_fields": [dropped]})
    await post(proxy, {"contents": [TURN], sent: STRICT})
    assert a.requests[0].json == {"contents": [TURN]}


async def test_vertex_counts_the_whole_request(start, b, vertex):
    proxy = await start(provider_a=vertex | {"base_url": b.url})
    system = {"parts": [{"text": "Be brief."}]}
    inner = {"model": f"models/{MODEL}", "contents": [TURN], "system_instruction": system}
    await post(proxy, {"generate_content_request": inner}, "countTokens")
    assert b.requests[-1].json == {"contents": [TURN], "systemInstruction": system}


async def test_a_lone_turn_is_the_session_that_a_list_of_one_is(start):
    proxy = await start(provider_a=GOOGLE)
    histories = TURN, [TURN], {"parts": {"text": "Another matter"}}
    lone, listed, other = [
        (await post(proxy, {"contents": it}))["x-backstay-session"] for it in histories
    ]
    assert lone == listed != other


async def test_an_answer_to_a_lone_turn_is_continued(start, a, b):
    a.script(Reply(Answer("One two three"), fault="close", after=2, pace=0.01))
    b.script(Reply(Answer(" three")))
    proxy = await start(provider_a=GOOGLE, provider_b=GOOGLE, target_b={"continuation": "prompt"})
    await post(proxy, {"contents": TURN}, "streamGenerateContent?alt=sse")
    assert b.requests[0].json["contents"][0] == TURN


@pytest.mark.parametrize(
    ("settings", "top_p"), [("generationConfig", "topP"), ("generation_config", "top_p")]
)
async def test_a_model_that_takes_no_sampling_settings_is_sent_none(start, a, settings, top_p):
    target = {"profile": {"sampling": False, "max_output_tokens": 100}}
    proxy = await start(provider_a=GOOGLE, target_a=target)
    asked = {"temperature": 0.5, top_p: 0.9, "seed": 1, "maxOutputTokens": 200}
    headers = await post(proxy, {"contents": [TURN], settings: asked})
    assert a.requests[0].json[settings] == {"seed": 1, "maxOutputTokens": 100}
    assert {"temperature", "top_p"} <= {*headers["x-backstay-dropped"].replace(",", " ").split()}
