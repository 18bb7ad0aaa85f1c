"""The three formats, spoken through the official SDKs and their strict stream helpers."""

import json
import ssl
from dataclasses import dataclass
from typing import Any

import anthropic
import openai

SDK_ERRORS = (openai.APIError, anthropic.APIError)

# Each SDK client would otherwise spend most of a test's time loading certificates.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def openai_client(url, key="dummy", **options):
    http = openai.DefaultAsyncHttpxClient(verify=_TLS, trust_env=False)
    return openai.AsyncOpenAI(
        base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=http, **options
    )


def anthropic_client(url, key="dummy", **options):
    http = anthropic.DefaultAsyncHttpxClient(verify=_TLS, trust_env=False)
    return anthropic.AsyncAnthropic(
        base_url=url, api_key=key, max_retries=0, http_client=http, **options
    )


@dataclass
class Said:
    """An answer as an SDK understood it."""

    text: str
    calls: list[tuple[str, str, Any]]
    """Each one's id, name and arguments."""
    stop: str
    final: Any
    headers: Any = None

    def __getitem__(self, name):
        return self.headers.get(f"x-backstay-{name}")


class Format:
    name: str
    path: str
    opening: str
    """What marks the event that a stream has exactly one of."""
    history = "messages"
    required = {}  # noqa: RUF012

    def body(self, *turns, **fields):
        """`turns` alternate between user and assistant, unless they are whole messages."""
        roles = ("user", "assistant")
        history = [
            {"role": roles[index % 2], "content": turn} if isinstance(turn, str) else turn
            for index, turn in enumerate(turns or ["Hello"])
        ]
        return {"model": "m", self.history: history, **self.required, **fields}

    async def ask(self, url, *turns, stream=True, key="dummy", headers=None, **fields):
        seen = []

        async def remember(response):
            seen.append(response.headers)

        async with self.client(url, key, default_headers=headers) as client:
            client._client.event_hooks["response"].append(remember)
            said = self.read(await self.call(client, stream, self.body(*turns, **fields)))
        said.headers = seen[-1]
        return said


class Chat(Format):
    name = "chat"
    path = "/v1/chat/completions"
    opening = '"role"'
    client = staticmethod(openai_client)

    async def call(self, client, stream, body):
        if not stream:
            return await client.chat.completions.create(**body)
        options = {"include_usage": True}
        async with client.chat.completions.stream(**body, stream_options=options) as events:
            return await events.get_final_completion()

    def read(self, final):
        choice = final.choices[0]
        calls = [
            (call.id, call.function.name, json.loads(call.function.arguments))
            for call in choice.message.tool_calls or ()
        ]
        return Said(choice.message.content or "", calls, choice.finish_reason, final)


class Responses(Format):
    name = "responses"
    path = "/v1/responses"
    opening = "event: response.created"
    history = "input"
    client = staticmethod(openai_client)

    async def call(self, client, stream, body):
        if not stream:
            return await client.responses.create(**body)
        async with client.responses.stream(**body) as events:
            return await events.get_final_response()

    def read(self, final):
        calls = [
            (item.call_id, item.name, json.loads(item.arguments))
            for item in final.output
            if item.type == "function_call"
        ]
        return Said(final.output_text, calls, final.status, final)


class Messages(Format):
    name = "messages"
    path = "/v1/messages"
    opening = "event: message_start"
    required = {"max_tokens": 100}  # noqa: RUF012
    client = staticmethod(anthropic_client)

    async def call(self, client, stream, body):
        if not stream:
            return await client.messages.create(**body)
        async with client.messages.stream(**body) as events:
            return await events.get_final_message()

    def read(self, final):
        text = "".join(block.text for block in final.content if block.type == "text")
        calls = [(b.id, b.name, b.input) for b in final.content if b.type == "tool_use"]
        return Said(text, calls, final.stop_reason, final)


CHAT, RESPONSES, MESSAGES = FORMATS = (Chat(), Responses(), Messages())


def payloads(stream):
    """The JSON of each event in a stream's text."""
    return [json.loads(line[6:]) for line in stream.split("\n") if line.startswith("data: {")]


def event(payload):
    name = f"event: {payload['type']}\n" if "type" in payload else ""
    return f"{name}data: {json.dumps(payload)}\n\n".encode()


def chunk(delta=None, finish=None, index=0, **fields):
    choice = {"index": index, "delta": delta or {}, "finish_reason": finish}
    header = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return event({**header, "choices": [choice], **fields})


DONE = b"data: [DONE]\n\n"


def called(api, *calls):
    """The assistant's turn in a history, with a call for each id."""
    if api is RESPONSES:
        call = {"type": "function_call", "name": "run", "arguments": "{}"}
        return [{**call, "call_id": each} for each in calls]
    if api is MESSAGES:
        blocks = [{"type": "tool_use", "id": each, "name": "run", "input": {}} for each in calls]
        return [{"role": "assistant", "content": blocks}]
    call = {"type": "function", "function": {"name": "run", "arguments": "{}"}}
    return [{"role": "assistant", "tool_calls": [{**call, "id": each} for each in calls]}]


def result(api, call, text="done"):
    if api is RESPONSES:
        return {"type": "function_call_output", "output": text, "call_id": call}
    if api is MESSAGES:
        block = {"type": "tool_result", "tool_use_id": call, "content": text}
        return {"role": "user", "content": [block]}
    return {"role": "tool", "tool_call_id": call, "content": text}
