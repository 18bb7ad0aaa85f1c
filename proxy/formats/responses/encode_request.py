"""The neutral prompt to a responses body."""

from msgspec import Raw, Struct

from proxy.core.prompt import Content, HistoryCall, Message, Thought, Tool
from proxy.formats.base import Json
from proxy.formats.conversion.adapter import PromptAdapter, flagged_result, text_only
from proxy.formats.conversion.editing import given


class _Message(Struct, tag="message", gc=False):
    role: str
    content: str | list[Json]


class _Call(Struct, tag="function_call", gc=False):
    call_id: str
    name: str
    arguments: str


class _Output(Struct, tag="function_call_output", gc=False):
    call_id: str
    output: Raw | str | list[Json]


_Item = _Message | _Call | _Output | Json
"""A history is mostly the first three, and structs are much cheaper than dicts."""


def encode(adapter: PromptAdapter, stream: bool, params: Json) -> Json:
    prompt, reasons = adapter.prompt, bool(adapter.profile.efforts)
    summary = "auto" if prompt.show_reasoning and reasons else None
    system = "\n\n".join(prompt.system) or None
    items = [item for message in prompt.messages for item in _items(adapter, message)]
    json_mode = prompt.output and prompt.output.schema is None
    # The input may not be empty, and only there does JSON mode look for the word "JSON".
    if system and (json_mode or not items):
        items.insert(0, _Message("developer", system))
        system = None
    body: Json = {
        "instructions": system,
        "input": items,
        adapter.profile.output_limit: adapter.limit(),
        "reasoning": given({"effort": adapter.effort(), "summary": summary}) or None,
        # The client could never refer to a stored response, so its reasoning travels with it.
        "store": False,
        "include": ["reasoning.encrypted_content"] if reasons else None,
        "stream": stream or None,
        **adapter.settings(),
    }
    if prompt.tools:
        # Here, unlike in chat, a tool that does not say is taken for strict.
        body["tools"] = [
            {"type": "function", "strict": False, **adapter.function(name, tool)}
            for name, tool in adapter.tools()
        ]
        choice = prompt.tool_choice
        body["tool_choice"] = (
            {"type": "function", "name": adapter.names.of(choice.namespace, choice.name)}
            if isinstance(choice, Tool)
            else choice
        )
        body["parallel_tool_calls"] = prompt.parallel_calls
    if json_mode:
        body["text"] = {"format": {"type": "json_object"}}
    elif prompt.output:
        body["text"] = {"format": {"type": "json_schema", **adapter.json_schema(prompt.output)}}
    return given(adapter.without_refused(body) | params)


def _items(adapter: PromptAdapter, message: Message) -> list[_Item]:
    if message.role != "assistant":
        role = "user" if message.role == "user" else "developer"
        return [_Message(role, _content(adapter, message.content))]
    said: list[_Item] = []
    results: list[_Item] = []
    for part in message.parts:
        if isinstance(part, str):
            said.append(_Message("assistant", part))
        elif isinstance(part, HistoryCall):
            call_id, result = adapter.ids.fit(part.id), part.result
            said.append(_Call(call_id, adapter.names.of(part.namespace, part.name), part.arguments))
            if isinstance(result, Raw):
                results.append(_Output(call_id, result))
            else:
                results.append(_Output(call_id, _content(adapter, flagged_result(part, result))))
        elif isinstance(part, Thought) and (item := adapter.state(part)):
            said.append({**item, "type": "reasoning"})
    while said and isinstance(said[-1], dict):  # Reasoning is refused with nothing after it.
        said.pop()
    if adapter.profile.calls_last:
        said.sort(key=lambda item: isinstance(item, _Call))
    return said + results


def _content(adapter: PromptAdapter, content: list[Content]) -> str | list[Json]:
    text = text_only(content)
    return [_part(adapter, part) for part in content] if text is None else text


def _part(adapter: PromptAdapter, part: Content) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}
    if part.url.startswith("data:"):
        name = part.name or "document.pdf"
        return {"type": "input_file", "filename": name, "file_data": part.url}
    return {"type": "input_file", "file_url": part.url}
