"""The neutral prompt to a messages body."""

from msgspec import Raw, Struct

from proxy.core.prompt import Content, HistoryCall, Media, Message, Thought, Tool
from proxy.formats import json
from proxy.formats.base import Json
from proxy.formats.conversion import schemas
from proxy.formats.conversion.adapter import NUDGE, PromptAdapter, object_arguments, reminder
from proxy.formats.conversion.editing import given
from proxy.formats.conversion.media import is_text, media_type, text_in
from proxy.formats.messages.state import THINKING, is_budgeted, settle_thinking

_BREAKPOINT = {"type": "ephemeral"}
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


class _Text(Struct, tag="text", gc=False):
    text: str


class _Use(Struct, tag="tool_use", gc=False):
    id: str
    name: str
    input: Raw


class _Result(Struct, tag="tool_result", omit_defaults=True, gc=False):
    tool_use_id: str
    content: Raw | list[Json] = []
    is_error: bool = False


_Block = _Text | _Use | _Result | Json
"""A history is mostly the first three, and structs are much cheaper than dicts."""


class _Message(Struct, gc=False):
    role: str
    content: list[_Block]


# A conversation must begin and end with the user, or the last turn would be a prefill.
_NUDGE = _Message("user", [_Text(NUDGE)])


def encode(adapter: PromptAdapter, stream: bool, params: Json) -> Json:
    prompt = adapter.prompt
    # Its newer models and its newer version take no sampling.
    adapter.dropped.update(prompt.settings)
    schema, in_words = adapter.closed_output()
    output = None if schema is None else {"type": "json_schema", "schema": schema}
    system = _blocks([*prompt.system, in_words])
    tools = [_tool(adapter, name, tool) for name, tool in adapter.tools()]
    for prefix in (tools, system):
        if prefix:
            prefix[-1]["cache_control"] = _BREAKPOINT
    config = given({"effort": adapter.effort(), "format": output})
    body: Json = {
        "system": system or None,
        "messages": _messages(adapter),
        adapter.profile.output_limit: adapter.limit(),
        "tools": tools or None,
        "tool_choice": _choice(adapter) if tools else None,
        "stop_sequences": prompt.stops if prompt.stops and adapter.takes_stops else None,
        "output_config": config or None,
        "thinking": {"type": "disabled"} if adapter.switches_thinking_off else None,
        # This one follows the end of the conversation, and leaves each message's bytes alone.
        "cache_control": _BREAKPOINT,
        "stream": stream or None,
    }
    body = given(adapter.without_refused(body) | params)
    # It edits plain JSON, which is worth making only where the config has set a budget.
    if is_budgeted(body) and settle_thinking(settled := json.loads(json.dumps(body))):
        adapter.dropped.add("thinking")
        body = settled
    return body


def _messages(adapter: PromptAdapter) -> list[_Message]:
    turns: list[_Message] = []
    for message in adapter.prompt.messages:
        if message.role == "assistant":
            turns += _assistant(adapter, message)
        elif message.role == "user":
            turns.append(_Message("user", [*_blocks(message.content)]))
        else:
            turns.append(_Message("user", [_Text(reminder(message.text))]))

    out: list[_Message] = []
    for turn in turns:
        if out and out[-1].role == turn.role:
            out[-1].content += turn.content
        elif turn.content:
            out.append(turn)
    if not out or out[0].role != "user":
        out.insert(0, _NUDGE)
    return out if out[-1].role == "user" else [*out, _NUDGE]


def _assistant(adapter: PromptAdapter, message: Message) -> tuple[_Message, _Message]:
    """Its turn, and the results that must open the user's next."""
    said: list[_Block] = []
    results: list[_Block] = []
    for part in message.parts:
        if isinstance(part, HistoryCall):
            call_id, name = adapter.ids.fit(part.id), adapter.names.of(part.namespace, part.name)
            said.append(_Use(call_id, name, object_arguments(part)))
            result = part.result
            content = result if isinstance(result, Raw) else _blocks(result)
            results.append(_Result(call_id, content, part.failed))
        elif isinstance(part, str) and not part.isspace():
            said.append(_Text(part))
        elif isinstance(part, Thought):
            block = adapter.state(part)
            if block and block.get("type") in THINKING:
                said.append(block)
    while said and isinstance(said[-1], dict):  # Thinking is refused with nothing after it.
        said.pop()
    return _Message("assistant", said), _Message("user", results)


def _blocks(content: list[Content]) -> list[Json]:
    """Blank text is refused."""
    return [
        {"type": "text", "text": part} if isinstance(part, str) else _media(part)
        for part in content
        if not isinstance(part, str) or (part and not part.isspace())
    ]


def _media(media: Media) -> Json:
    source = {"type": "url", "url": media.url}
    if is_text(media):
        source = {"type": "text", "media_type": "text/plain", "data": text_in(media)}
    elif kind := media_type(media):
        data = media.url.partition(",")[2]
        source = {"type": "base64", "media_type": kind, "data": data}
    return given({"type": media.kind, "source": source, "title": media.name})


def _tool(adapter: PromptAdapter, name: str, tool: Tool) -> Json:
    if tool.strict:
        adapter.dropped.add("strict")  # Anthropic bounds how many tools may be, and how complex.
    schema = schemas.flattened(schemas.for_tool(tool.schema))
    return given({"name": name, "description": tool.description, "input_schema": schema})


def _choice(adapter: PromptAdapter) -> Json | None:
    asked = adapter.prompt.tool_choice
    if isinstance(asked, Tool):
        choice: Json = {"type": "tool", "name": adapter.names.of(asked.namespace, asked.name)}
    else:
        choice = {"type": _CHOICES[asked]}
    if not adapter.prompt.parallel_calls and asked != "none":
        choice["disable_parallel_tool_use"] = True
    return None if choice == {"type": "auto"} else choice
