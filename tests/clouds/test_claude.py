"""Claude on Bedrock and Vertex is the same Claude, in another envelope."""

import json
from base64 import b64decode

import anthropic
import pytest

from proxy.simulator import Answer, Call, Reply, Status
from tests.support import sign_in
from tests.support.formats import MESSAGES, anthropic_client
from tests.support.rig import FROM_A, FROM_B, results

MODEL = "claude-opus-4-7"
SPELLED = {"bedrock": "us.anthropic.claude-opus-4-7", "vertex": MODEL}
MARKED = {"type": "text", "text": "Hé", "cache_control": {"type": "ephemeral"}}


def b_first(**target):
    return {"targets": [{"provider": "b", **target}, {"provider": "a"}]}


def unwrapped(body):
    return json.loads(b64decode(body["input"]["invokeModel"]["body"])) if "input" in body else body


async def test_any_client_is_rescued_by_the_same_model(start, a, b, cloud, api, stream):
    a.script(Status(529))
    b.script(Reply(Answer(reasoning="Hmm.", calls=[Call("read", {"path": "x"}, "toolu_1")])))
    proxy = await start(provider_b=cloud)
    said = await proxy.ask(api, model=MODEL, stream=stream)
    assert (said.text, said.calls) == (FROM_B, [("toolu_1", "read", {"path": "x"})])
    assert said["model"] == b.requests[-1].model == SPELLED[cloud["preset"]]
    assert (await proxy.turn())["usage"]["input"] == 10


@pytest.mark.parametrize("call", ["create", "stream", "count"])
async def test_it_is_sent_what_anthropics_own_client_would_send(start, b, cloud, call):
    common = {"base_url": b.url, "max_retries": 0}
    if cloud["preset"] == "bedrock":
        own = anthropic.AsyncAnthropicBedrock(aws_region="us-east-1", **common)
    else:
        b.checks_tokens, common["base_url"] = False, f"{b.url}/v1"
        place = {"region": "global", "project_id": sign_in.PROJECT}
        own = anthropic.AsyncAnthropicVertex(access_token="dummy", **place, **common)
    proxy = await start(provider_b=cloud, route=b_first())
    asked = {
        "messages": [{"role": "user", "content": [MARKED]}],
        "thinking": {"type": "adaptive"},
        "extra_headers": {"anthropic-beta": "effort-2025-11-24,compact-2026-01-12"},
    }
    for client, model in ((own, SPELLED[cloud["preset"]]), (anthropic_client(proxy.url), MODEL)):
        async with client:
            if call == "count":
                counted = await client.messages.count_tokens(model=model, **asked)
                assert counted.input_tokens == 10
            else:
                more = {"model": model, "max_tokens": 9, "stream": call == "stream"}
                answer = await client.messages.create(**more, **asked)
                assert [event async for event in answer] if call == "stream" else answer.content
    direct, relayed = (
        (it.raw_path, unwrapped(it.json), it.headers.get("anthropic-beta")) for it in b.requests
    )
    assert relayed == direct


async def test_a_stream_reaches_the_client_as_anthropic_would_send_it(start, a, b, cloud):
    answer = Answer("One two", "Hmm.", [Call("read", {}, "toolu_1")])
    a.script(Reply(answer))
    b.script(Reply(answer))
    first = await (await start()).text(MESSAGES, model=MODEL)
    second = await (await start(provider_b=cloud, route=b_first())).text(MESSAGES, model=MODEL)
    ping = 'event: ping\ndata: {"type":"ping"}\n\n'
    second = second.replace("_B_2", "_B_1").replace(SPELLED[cloud["preset"]], MODEL)
    assert second.replace(ping, "") == first.replace("_A_", "_B_").replace(ping, "")


async def test_a_beta_that_it_lacks_is_left_out_and_a_new_one_is_tried_once(start, b, cloud):
    proxy = await start(provider_b=cloud, route=b_first())
    betas = "advanced-tool-use-2025-11-20,prompt-caching-scope-2026-01-05,new-2027-01-01"
    for _ in range(2):
        said = await proxy.ask(MESSAGES, model=MODEL, headers={"anthropic-beta": betas})
        assert said.text == FROM_B
    sent = [
        it.json.get("anthropic_beta") or it.headers["anthropic-beta"].split(",")
        for it in b.requests
    ]
    search = "tool-search-tool-2025-10-19"
    assert sent == [[search, "new-2027-01-01"], [search], [search]]


async def test_a_cache_mark_for_the_whole_prompt_moves_to_its_last_block(start, b, cloud):
    proxy = await start(provider_b=cloud, route=b_first())
    said = await proxy.ask(MESSAGES, "Hé", model=MODEL, cache_control={"type": "ephemeral"})
    assert said.text == FROM_B
    assert b.requests[-1].json["messages"] == [{"role": "user", "content": [MARKED]}]


async def test_an_older_claude_gets_the_version_that_bedrock_serves_it_in(start, b, bedrock):
    proxy = await start(provider_b=bedrock, route=b_first())
    assert (await proxy.ask(MESSAGES, model="claude-haiku-4-5")).text == FROM_B
    assert b.requests[0].json["anthropic_version"] == "bedrock-2023-05-31"


@pytest.mark.parametrize(
    ("model", "other"), [("us.amazon.nova-pro-v1:0", "bedrock"), ("gemini-3-pro", "vertex")]
)
async def test_other_models_are_translated(start, b, request, api, stream, model, other):
    b.script(Reply(Answer(calls=[Call("read", {"path": "x"}, "call_1")])))
    proxy = await start(provider_b=request.getfixturevalue(other), route=b_first(model=model))
    said = await proxy.ask(api, stream=stream)
    assert (said.text, said.calls) == (FROM_B, [("call_1", "read", {"path": "x"})])


@pytest.mark.parametrize("model", [MODEL, "us.amazon.nova-pro-v1:0"])
@pytest.mark.parametrize(
    ("fault", "kind"), [("garbage", "malformed"), ("error", "server"), ("close", "malformed")]
)
async def test_a_broken_event_stream_falls_back(start, b, bedrock, model, fault, kind):
    b.script(Reply(fault=fault))
    proxy = await start(provider_b=bedrock, route=b_first(model=model))
    assert (await proxy.ask(MESSAGES)).text == FROM_A
    turn = await proxy.turn()
    assert results(turn) == [("b", kind), ("a", "ok")]
    assert (fault == "garbage") == ("frame of its event stream is damaged" in str(turn))


@pytest.mark.parametrize(
    ("status", "name", "message", "kind"),
    [
        (429, "ThrottlingException", "Too many tokens, please wait.", "rate_limited"),
        (400, "ServiceQuotaExceededException", "Over.", "rate_limited"),
        (400, "ValidationException", "Input is too long for requested model.", "context"),
        (400, "ValidationException", "The provided model identifier is invalid.", "account"),
        (403, "AccessDeniedException", "No.", "account"),
        (424, "ModelErrorException", "It broke.", "server"),
        (408, "ModelTimeoutException", "Late.", "server"),
    ],
)
async def test_bedrocks_errors_have_their_kinds(start, b, bedrock, status, name, message, kind):
    b.script(Status(status, {"message": message}, {"x-amzn-errortype": f"{name}:http://x"}))
    proxy = await start(provider_b=bedrock, route=b_first())
    await proxy.ask(MESSAGES, model=MODEL)
    assert results(await proxy.turn())[0] == ("b", kind)


@pytest.mark.parametrize(
    "name", ["a/b", "..", "x/../../admin", "m?key=1", "m#", "m%2F", "m;x", "é"]
)
@pytest.mark.parametrize(
    "template", ["{model}", "us.anthropic.claude-{model}/x", "arn:aws:x/{model}"]
)
async def test_a_clients_name_never_changes_the_path(start, a, b, bedrock, name, template):
    a.script(Status(400, message="No such model."))
    proxy = await start(provider_b=bedrock, route=b_first(model=template))
    assert "cannot be part of a URL's path" in await proxy.text(MESSAGES, model=name)
    assert (len(a.requests), b.requests) == (1, [])


async def test_an_arn_is_one_segment_and_its_base_model_gives_the_price(start, b, bedrock):
    arn = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/x1"
    proxy = await start(provider_b=bedrock, route=b_first(model=arn, base_model=MODEL))
    assert (await proxy.ask(MESSAGES)).text == FROM_B
    assert b.requests[0].raw_path == f"/model/{arn.replace('/', '%2F')}/invoke-with-response-stream"
    assert await proxy.metric("cost_usd_total") > 0


async def test_a_name_that_a_cloud_cannot_spell_skips_it(start, a, b, cloud):
    a.script(Status(503))
    proxy = await start(provider_b=cloud)
    async with proxy.post(MESSAGES, model="gpt-5") as response:
        assert "add one to the provider's `models`" in (await response.json())["error"]["message"]
    assert b.requests == []
