"""A chat request to the neutral prompt."""

from typing import Any, Literal

from msgspec import Raw, Struct

from proxy.core.prompt import Content, HistoryCall, Media, Output, Prompt, Thought, Tool
from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json, members, string
from proxy.formats.conversion.adapter import REASONING
from proxy.formats.conversion.decoding import (
    NULL,
    BodyDecoder,
    HistoryBuilder,
    JsonDecoder,
    OpenAISettings,
    inline_file,
    is_long_text,
)
from proxy.formats.conversion.tools import (
    custom_arguments,
    custom_tool,
    need_one_left,
    openai_choice,
)
from proxy.formats.conversion.unfit import UnfitError, untranslatable


class _Image(Struct):
    url: str
    detail: str | None = None


class _File(Struct):
    file_data: str | None = None
    filename: str | None = None


class _Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: _Image | str | None = None
    file: _File | None = None
    document_url: str | None = None
    document_name: str | None = None
    cache_control: Any = None


class _Invocation(Struct, gc=False):
    name: str
    arguments: str | Json | None = None
    input: str = ""


class _Call(Struct, gc=False):
    id: str
    type: str | None = None
    function: _Invocation | None = None
    custom: _Invocation | None = None
    extra_content: Any = None


class _LegacyCall(Struct):
    name: str | None = None
    arguments: str | None = None


class _Message(Struct, gc=False):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Raw = NULL
    refusal: str | None = None
    name: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str = ""
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: list[Json] | None = None
    function_call: _LegacyCall | None = None
    audio: Any = None
    prefix: bool | None = None


class _Definition(Struct):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    format: Json | None = None


class _Tool(Struct):
    type: str = "function"
    function: _Definition | None = None
    custom: _Definition | None = None


class _ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Output | None = None


class _Body(OpenAISettings):
    messages: list[_Message]
    tools: list[_Tool] | None = None
    tool_choice: str | Json | None = None
    functions: list[_Definition] | None = None
    function_call: str | Json | None = None
    parallel_tool_calls: bool | None = None
    response_format: _ResponseFormat | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stop: str | list[str] | None = None
    reasoning_effort: str | None = None
    stream_options: Any = None  # The response encoder heeds it, so it does not count as dropped.
    n: int | None = None


_HOSTED = (
    *("openrouter:", "web_search", "browser_search", "code_interpreter"),
    *("image_generation", "document_library"),
)
"""The tools that OpenRouter, Groq and Mistral run themselves."""
_ASIDES = {"thinking": REASONING, "reference": "citations"}
"""Mistral's parts that are no content, with their names among what is dropped."""
_CONTENT = JsonDecoder[str | list[_Part] | None](str | list[_Part] | None)
_SHAPE = BodyDecoder(
    _Body,
    ("audio", "logprobs", "web_search_options", "continue_final_message"),
)


def decode(request: Request) -> Prompt:
    body, dropped = _SHAPE.parse(request)
    if body.n not in (None, 1):
        raise UnfitError("`n` cannot be translated")
    if body.functions:
        if body.tools:
            raise UnfitError("`functions` cannot be translated beside `tools`")
        _modernize(body, body.functions)
    history = HistoryBuilder()
    for at, message in enumerate(body.messages):
        _message(message, at, history, dropped)
    hosted = {tool.type for tool in body.tools or () if tool.type.startswith(_HOSTED)}
    tools = [_tool(tool, at) for at, tool in enumerate(body.tools or ()) if tool.type not in hosted]
    tools, choice = openai_choice(body.tool_choice, tools)
    need_one_left(tools, choice, hosted)
    stops = [body.stop] if isinstance(body.stop, str) else body.stop or []
    return Prompt(
        system=history.system,
        messages=history.messages(),
        has_media=history.has_media,
        tools=tools,
        tool_choice=choice,
        parallel_calls=body.parallel_tool_calls is not False,
        output=_output(body.response_format),
        limit=body.max_completion_tokens or body.max_tokens,
        stops=[stop for stop in stops if stop],
        effort=body.reasoning_effort,
        settings=body.settings(),
        dropped=frozenset(dropped | hosted),
    )


def _modernize(body: _Body, functions: list[_Definition]) -> None:
    body.tools = [_Tool(function=each) for each in functions]
    forced = {"type": "function", "function": body.function_call}
    body.tool_choice = forced if isinstance(body.function_call, dict) else body.function_call
    body.parallel_tool_calls = False


def _message(message: _Message, at: int, history: HistoryBuilder, dropped: set[str]) -> None:
    if message.role == "tool" and is_long_text(message.content):
        history.answer(message.tool_call_id, message.content)
        return
    content = _CONTENT.read(message.content, "messages[{}].content", at)
    if isinstance(content, list):
        said = [_content(part, at, index, dropped) for index, part in enumerate(content)]
    else:
        said = [content or message.refusal or ""]
    if message.role == "tool":
        history.answer(message.tool_call_id, said)
        return
    if message.role == "function":
        history.answer(_legacy_id(at - 1), said)
        return
    if message.name:
        dropped.add("name")
    if message.role != "assistant":
        history.say("user" if message.role == "user" else "system", said)
        return

    if message.audio or message.prefix:
        raise untranslatable("field", "audio" if message.audio else "prefix", f"messages[{at}]")
    if message.reasoning_details:
        for detail in message.reasoning_details:
            history.add("assistant", Thought("", string(detail.get("data"))))
    elif message.reasoning_content or message.reasoning:
        dropped.add(REASONING)
    history.say("assistant", said)
    for call in message.tool_calls or ():
        if call.extra_content:
            dropped.add(REASONING)
        history.call(_call(call, at))
    if (legacy := message.function_call) and legacy.name:
        history.call(HistoryCall(_legacy_id(at), legacy.name, legacy.arguments or "{}"))


def _legacy_id(at: int) -> str:
    """A `function_call` has none, and its result is the next message."""
    return f"function_call_{at}"


def _content(part: _Part, at: int, index: int, dropped: set[str]) -> Content:
    if part.cache_control:
        dropped.add("cache_control")
    if part.type == "text" and part.text is not None:
        return part.text
    if part.type == "refusal":
        return part.refusal or ""
    if part.type == "image_url" and (image := part.image_url):
        image = _Image(image) if isinstance(image, str) else image
        return Media("image", image.url, detail=image.detail)
    if part.type == "document_url" and part.document_url:
        return Media("document", part.document_url, part.document_name)
    if part.type in _ASIDES:
        dropped.add(_ASIDES[part.type])
        return ""
    if part.type == "file" and part.file and part.file.file_data:
        return inline_file(part.file.file_data, part.file.filename)
    raise untranslatable("part", part.type, f"messages[{at}].content[{index}]")


def _call(call: _Call, at: int) -> HistoryCall:
    if call.function:
        arguments = call.function.arguments or "{}"  # Mistral also takes them as an object.
        text = arguments if isinstance(arguments, str) else json.dumps(arguments).decode()
        return HistoryCall(call.id, call.function.name, text)
    if call.custom:
        return HistoryCall(call.id, call.custom.name, custom_arguments(call.custom.input))
    raise untranslatable("tool call", call.type, f"messages[{at}].tool_calls")


def _tool(tool: _Tool, at: int) -> Tool:
    if tool.type == "function" and (function := tool.function):
        return Tool(function.name, function.description, function.parameters, function.strict)
    if tool.type == "custom" and (custom := tool.custom):
        grammar = members(members(custom.format).get("grammar"))
        return custom_tool(custom.name, custom.description, grammar)
    raise untranslatable("tool", tool.type, f"tools[{at}]")


def _output(asked: _ResponseFormat | None) -> Output | None:
    if asked is None or asked.type == "text":
        return None
    return asked.json_schema or Output()
