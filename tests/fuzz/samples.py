"""Well-formed requests and answers in each format, for the targets to start from."""

from random import Random

from proxy.clouds.event_stream import EventStream
from proxy.formats.gemini.state import signature_for
from proxy.simulator import Answer, Call, formats
from proxy.simulator.chunking import Habits, chunks
from proxy.simulator.parts import lay_out
from tests.fuzz.apis import CONVERSE, GEMINI
from tests.support.dialogue import SCHEMA, assistant, results, tool, user
from tests.support.formats import CHAT, MESSAGES, RESPONSES

_WRITERS = {
    "chat": formats.Chat,
    "responses": formats.Responses,
    "messages": formats.Messages,
    "gemini": formats.Gemini,
    "converse": formats.Converse,
}
_ANSWERS = (
    Answer("Hi é"),
    Answer("So", "Hm", [Call("weather", {"city": "Oslo"}, signed=True)]),
    Answer("", calls=[Call("weather", {}), Call("patch", "free text", custom=True)]),
)
_IMAGE = "data:image/png;base64,AAAA"
_PICTURES = {
    CHAT: {"type": "image_url", "image_url": {"url": _IMAGE}},
    RESPONSES: {"type": "input_image", "image_url": _IMAGE},
    MESSAGES: {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
}
_JSON = {"name": "place", "schema": SCHEMA, "strict": True}
_SETTINGS = {
    CHAT: {
        "max_tokens": 5000,
        "stop": ["END"],
        "reasoning_effort": "high",
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "response_format": {"type": "json_schema", "json_schema": _JSON},
    },
    RESPONSES: {
        "max_output_tokens": 5000,
        "instructions": "Be brief.",
        "reasoning": {"effort": "low", "summary": "auto"},
        "tool_choice": "required",
        "text": {"format": {"type": "json_schema", **_JSON}},
    },
    MESSAGES: {
        "max_tokens": 5000,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "stop_sequences": ["END"],
        "thinking": {"type": "enabled", "budget_tokens": 4000},
        "tool_choice": {"type": "auto"},
    },
}
_GEMINI_SCHEMA = {
    "type": "OBJECT",
    "properties": {
        "city": {"type": "STRING", "enum": ["Oslo"], "nullable": True, "max_length": "9"}
    },
}
_GEMINI_TOOLS = [{"functionDeclarations": [{"name": "weather", "parameters": _GEMINI_SCHEMA}]}]
_GEMINI_SETTINGS = {
    "system_instruction": {"parts": [{"text": "Be brief."}]},
    "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["weather"]}},
    "generationConfig": {
        "maxOutputTokens": 5000,
        "temperature": 0.5,
        "stopSequences": ["END"],
        "thinkingConfig": {"thinkingBudget": 4000, "includeThoughts": True},
        "responseMimeType": "application/json",
        "responseJsonSchema": SCHEMA,
    },
}


def _written(api):
    request = {"model": "m", "stream_options": {"include_usage": True}}
    return [_WRITERS[api.name]("a1", request, lay_out(each, "A")) for each in _ANSWERS]


def streams(api):
    """Each answer whole, with no finish reason, and ended by an error, as its decoder gets it."""
    for ending in (
        lambda answer: answer.closing(),
        lambda answer: answer.closing(finished=False),
        lambda answer: answer.overloaded(),
    ):
        for answer in _written(api):
            sent = answer.opening() + b"".join(answer.pieces()) + ending(answer)
            # Mutations find the events by their line feeds.
            yield (
                b"".join(EventStream().feed(sent)) if api is CONVERSE else sent.replace(b"\r", b"")
            )


def odd_streams(api):
    """The same calls, cut as various servers do."""
    if api in (GEMINI, CONVERSE):
        return
    calls = [Call("weather", {"city": {"name": "Oslo"}}, "c1"), Call("weather", {}, "c2")]
    for chance in map(Random, range(8)):
        yield b"".join(chunks(api.name, calls, Habits.draw(chance), chance))


def answers(api):
    return [*(each.whole() for each in _written(api)), _WRITERS[api.name].error(429, "a1")]


def plain(api, stream):
    if api is GEMINI:
        return {"contents": [_turn("user", {"text": "Hello"})], "tools": _GEMINI_TOOLS}
    return api.body(tools=[tool(api)], stream=stream)


def requests(api):
    if api is GEMINI:
        return _gemini_requests()
    calls = assistant(api, "Looking.", [("c1", "weather", {"city": "Oslo"}), ("c2", "weather", {})])
    history = [user("Go"), *calls, *results(api, [("c1", "Rain")]), user([_PICTURES[api]])]
    thought = _written(api)[1].whole()
    if api is CHAT:
        echo = [thought["choices"][0]["message"]]
    else:
        echo = thought.get("output") or [{"role": "assistant", "content": thought["content"]}]
    return [
        api.body("Hi \ud83d", stream=True, temperature=0.5),
        api.body(*history, tools=[tool(api)]),
        api.body("Go", *echo, user("On"), tools=[tool(api)], **_SETTINGS[api]),
    ]


def _gemini_requests():
    go, call = _turn("user", {"text": "Go"}), {"id": "c1", "name": "weather"}
    called = _turn(
        "model",
        {
            "functionCall": {**call, "args": {"city": "Oslo"}},
            "thoughtSignature": signature_for(["s"]),
        },
        {"function_call": {"id": "c2", "name": "weather"}},
    )
    answered = _turn(
        "user",
        {"functionResponse": {**call, "response": {"output": "Rain"}}},
        {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
    )
    link = _turn(
        "user", {"fileData": {"mimeType": "image/png", "fileUri": "https://example.com/a"}}
    )
    echo = _written(GEMINI)[1].whole()["candidates"][0]["content"]
    return [
        {"contents": [_turn("user", {"text": "Hi \ud83d"}), link]},
        {"contents": [go, called, answered], "tools": [*_GEMINI_TOOLS, {"googleSearch": {}}]},
        {"contents": [go, echo, go], "tools": _GEMINI_TOOLS, **_GEMINI_SETTINGS},
    ]


def _turn(role, *parts):
    return {"role": role, "parts": parts}
