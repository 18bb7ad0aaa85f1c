"""The clouds' SDKs accept what the simulator says, and in strict mode it accepts what they send."""

import asyncio

import anthropic
import boto3
import pytest
from botocore.config import Config
from botocore.eventstream import ChecksumMismatch
from botocore.exceptions import ClientError
from google import genai
from google.oauth2.credentials import Credentials

from proxy.simulator import Answer, Call, Reply, Status

USUAL = "This answer comes from alpha today."
WORK = Answer("Looking now", "Let me see", [Call("read", {"path": "é"}), Call("read", {}, "given")])
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-4-7"
GEMINI = "gemini-3-pro"


@pytest.fixture(params=["google", "vertex"])
async def gemini(request, sim):
    sim.vendor = request.param
    vertex = {"vertexai": True, "project": "p", "location": "global"}
    access = {"google": {"api_key": "dummy"}, "vertex": vertex | {"credentials": Credentials("x")}}
    with genai.Client(**access[sim.vendor], http_options={"base_url": sim.url}) as client:
        yield client


@pytest.fixture
def bedrock(sim):
    sim.vendor, sim.aws_keys = "bedrock", {"AKIADUMMY": "dummy-secret"}
    once = Config(retries={"total_max_attempts": 1})
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=sim.url, config=once)
    yield client
    client.close()


@pytest.fixture(params=["bedrock", "vertex"])
async def claude(request, sim):
    sim.vendor = request.param
    common = {"base_url": sim.url, "max_retries": 0, "_strict_response_validation": True}
    if sim.vendor == "bedrock":
        sim.aws_keys = {"AKIADUMMY": "dummy-secret"}
        # The SDK would keep the keys that it first finds in the environment, for other tests too.
        keys = {"aws_access_key": "AKIADUMMY", "aws_secret_key": "dummy-secret"}
        client = anthropic.AsyncAnthropicBedrock(aws_region="us-east-1", **keys, **common)
    else:
        access = {"region": "global", "project_id": "p", "access_token": "dummy"}
        client = anthropic.AsyncAnthropicVertex(**access, **common)
    async with client:
        yield client


async def generate(gemini, stream, contents="Go"):
    """The answer's parts, and its last chunk."""
    tool = {"function_declarations": [{"name": "read", "parameters_json_schema": SCHEMA}]}
    asked = {"model": GEMINI, "contents": contents, "config": {"tools": [tool]}}

    def ask():
        models = gemini.models
        return (
            [*models.generate_content_stream(**asked)]
            if stream
            else [models.generate_content(**asked)]
        )

    chunks = await asyncio.to_thread(ask)
    return [part for chunk in chunks for part in chunk.parts or ()], chunks[-1]


async def test_gemini_goes_through_a_tool_loop(sim, gemini, stream):
    sim.script(Reply(WORK))
    parts, last = await generate(gemini, stream)

    calls = [part for part in parts if part.function_call]
    assert "".join(part.text for part in parts if part.thought) == "Let me see"
    assert [(it.function_call.id, it.function_call.args) for it in calls] == [
        (None, {"path": "é"}),
        ("given", {}),
    ]
    assert [part for part in parts if part.thought_signature] == calls[:1]
    usage = last.usage_metadata
    assert (usage.thoughts_token_count, usage.candidates_token_count) == (3, 6)
    assert (sim.requests[0].model, sim.requests[0].stream) == (GEMINI, stream)

    results = [{"function_response": {"name": "read", "response": {"output": "x"}}}] * 2
    history = [
        {"role": "user", "parts": [{"text": "Go"}]},
        {"role": "model", "parts": parts},
        {"role": "user", "parts": results},
    ]
    parts, last = await generate(gemini, stream, history)
    assert "".join(part.text for part in parts) == USUAL
    assert (bool(parts[-1].thought_signature), last.candidates[0].finish_reason) == (True, "STOP")

    for signature, words in [(None, "missing a thought_signature"), (b"other", "Corrupted")]:
        calls[0].thought_signature = signature
        with pytest.raises(genai.errors.ClientError, match=words):
            await generate(gemini, stream, history)


async def test_gemini_reads_errors_and_counts(sim, gemini):
    sim.script(Status(429), Reply(fault="error", after=2))
    for words in ("429 RESOURCE_EXHAUSTED", "503 UNAVAILABLE"):
        with pytest.raises(genai.errors.APIError, match=words):
            await generate(gemini, stream=True)

    count = await asyncio.to_thread(gemini.models.count_tokens, model=GEMINI, contents="Go")
    assert count.total_tokens == 10


@pytest.mark.parametrize("gemini", ["google"], indirect=True)
async def test_gemini_lists_models(gemini):
    assert [it.name for it in await asyncio.to_thread(gemini.models.list)] == ["models/simulated"]


GO = {"role": "user", "content": [{"text": "Go"}]}


async def converse_stream(bedrock):
    return await asyncio.to_thread(
        lambda: [*bedrock.converse_stream(modelId=ARN, messages=[GO])["stream"]]
    )


async def test_converse_goes_through_a_tool_loop(sim, bedrock):
    async def ask(*messages):
        tools = {"tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": SCHEMA}}}]}
        asked = {"modelId": ARN, "messages": messages, "toolConfig": tools}
        return await asyncio.to_thread(bedrock.converse, **asked)

    sim.script(Reply(WORK))
    first = await ask(GO)

    message = first["output"]["message"]
    thought, text, *calls = message["content"]
    assert (text, calls[0]["toolUse"]["input"]) == ({"text": "Looking now"}, {"path": "é"})
    assert (first["stopReason"], first["usage"]["totalTokens"]) == ("tool_use", 19)
    assert (sim.requests[0].model, "%2F" in sim.requests[0].raw_path) == (ARN, True)

    ids = [call["toolUse"]["toolUseId"] for call in calls]
    results = [{"toolResult": {"toolUseId": it, "content": [{"text": "x"}]}} for it in ids]
    history = GO, message, {"role": "user", "content": results}
    assert (await ask(*history))["output"]["message"]["content"] == [{"text": USUAL}]

    thought["reasoningContent"]["reasoningText"]["signature"] = "other"
    with pytest.raises(bedrock.exceptions.ValidationException, match="signature"):
        await ask(*history)


async def test_converse_streams(sim, bedrock):
    sim.script(Reply(Answer("Yes", "Hmm", [Call("read", "{}", "given")])))

    events = await converse_stream(bedrock)

    values = [value for event in events for value in event.values()]
    assert [it.get("delta") or it["start"] for it in values if it.keys() & {"delta", "start"}] == [
        {"reasoningContent": {"text": "Hmm"}},
        {"reasoningContent": {"signature": "signed_alpha_1"}},
        {"text": "Yes"},
        {"toolUse": {"toolUseId": "given", "name": "read"}},
        {"toolUse": {"input": "{"}},
        {"toolUse": {"input": "}"}},
    ]
    assert events[-2] == {"messageStop": {"stopReason": "tool_use"}}
    assert events[-1]["metadata"]["usage"]["outputTokens"] == 4


async def test_boto3_reads_each_failure(sim, bedrock):
    sim.script(Status(429), Reply(fault="error", after=2), Reply(fault="garbage", after=2))
    with pytest.raises(bedrock.exceptions.ThrottlingException, match="Too many"):
        await converse_stream(bedrock)
    with pytest.raises(ClientError, match="serviceUnavailableException"):
        await converse_stream(bedrock)
    with pytest.raises(ChecksumMismatch):
        await converse_stream(bedrock)


HELLO = {"role": "user", "content": "Hello"}
CLAUDE = "claude-opus-4-7"


async def message(claude, stream, *messages):
    tools = [{"name": "read", "input_schema": SCHEMA}]
    asked = {"model": CLAUDE, "max_tokens": 99, "messages": [HELLO, *messages], "tools": tools}
    if not stream:
        return await claude.messages.create(**asked)
    async with claude.messages.stream(**asked) as events:
        return await events.get_final_message()


async def test_claude_goes_through_a_tool_loop(sim, claude, stream):
    sim.script(Reply(WORK))
    first = await message(claude, stream)

    thought, text, *calls = first.content
    assert (thought.thinking, text.text) == ("Let me see", "Looking now")
    assert (calls[0].input, first.model, first.usage.output_tokens) == ({"path": "é"}, CLAUDE, 9)
    assert (sim.requests[0].model, sim.requests[0].stream) == (CLAUDE, stream)

    results = [{"type": "tool_result", "tool_use_id": it.id, "content": "x"} for it in calls]
    history = {"role": "assistant", "content": first.content}, {"role": "user", "content": results}
    assert (await message(claude, stream, *history)).content[0].text == USUAL

    thought.signature = "other"
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        await message(claude, stream, *history)


async def test_claude_reads_errors_and_counts(sim, claude):
    sim.script(Status(429), Reply(fault="error", after=2))
    with pytest.raises(anthropic.RateLimitError):
        await message(claude, stream=True)
    with pytest.raises(anthropic.APIError, match="verloaded"):
        await message(claude, stream=True)

    assert (await claude.messages.count_tokens(model=CLAUDE, messages=[HELLO])).input_tokens == 10
    assert sim.requests[-1].model == CLAUDE
