"""Each SDK gets an answer from a real model server behind the proxy."""

import anthropic
import openai
import pytest

from tests.agents.llama import llama_server
from tests.support.process import running

pytestmark = pytest.mark.agents

QUESTION = "What is the capital of France?"
MESSAGES = [{"role": "user", "content": QUESTION}]
GREEDY = {"temperature": 0}


async def ask_chat(url, stream):
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0) as client:
        reply = await client.chat.completions.create(
            model="smol", messages=MESSAGES, max_tokens=64, stream=stream, extra_body=GREEDY
        )
        if not stream:
            return reply.choices[0].message.content
        return "".join([c.delta.content or "" async for chunk in reply for c in chunk.choices])


async def ask_responses(url, stream):
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0) as client:
        reply = await client.responses.create(
            model="smol", input=QUESTION, max_output_tokens=64, stream=stream, extra_body=GREEDY
        )
        if not stream:
            return reply.output_text
        return "".join([e.delta async for e in reply if e.type == "response.output_text.delta"])


async def ask_messages(url, stream):
    async with anthropic.AsyncAnthropic(base_url=url, api_key="dummy", max_retries=0) as client:
        request = {"model": "smol", "messages": MESSAGES, "max_tokens": 64, "extra_body": GREEDY}
        if not stream:
            return (await client.messages.create(**request)).content[0].text
        async with client.messages.stream(**request) as events:
            return await events.get_final_text()


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "unstreamed"])
@pytest.mark.parametrize(
    ("ask", "api"),
    [
        (ask_chat, "chat"),
        (ask_responses, "responses"),
        (ask_messages, "messages"),
        (ask_responses, "chat"),
        (ask_messages, "chat"),
    ],
)
async def test_an_sdk_gets_an_answer_from_llama_cpp(sandbox, tmp_path, ask, api, stream):
    async with llama_server(sandbox) as llama:
        config = {
            "providers": {"llamacpp": {"base_url": llama.url, "api": api}},
            "routes": [{"model": "smol", "targets": [{"provider": "llamacpp"}]}],
        }
        async with running(config, tmp_path) as proxy:
            answer = await ask(proxy.url, stream)
            await proxy.logged("request.finished", count=1)

    assert "Paris" in answer
    [line] = [line for line in proxy.log if line["event"] == "request.finished"]
    assert (line["target"], line["routing"], line["outcome"]) == ("llamacpp", "primary", "ok")
