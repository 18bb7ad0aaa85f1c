"""A messages request to the neutral prompt."""

from typing import Any, Literal

from msgspec import Raw, Struct

from proxy.core.prompt import (
    Content,
    HistoryCall,
    Media,
    Output,
    Prompt,
    Role,
    Thought,
    Tool,
    ToolChoice,
)
from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json
from proxy.formats.conversion import builtin
from proxy.formats.conversion.adapter import text_only
from proxy.formats.conversion.decoding import (
    NULL,
    BodyDecoder,
    HistoryBuilder,
    JsonDecoder,
    is_long_text,
    paragraphs,
    unread,
)
from proxy.formats.conversion.editing import given
from proxy.formats.conversion.tools import choice_mode, forced_tool, need_one_left
from proxy.formats.conversion.unfit import UnfitError, untranslatable

_HOSTED_TOOLS = ("web_search_", "web_fetch_", "code_execution_", "advisor_")
_TOOL_SEARCH = "tool_search_tool_"
_HOSTED_BLOCKS = ("server_tool_use", "mcp_tool_use", "mcp_tool_listing", "fallback")
# Claude Code's first line is meant for Anthropic's billing, and would spoil a cache.
_BILLING = "x-anthropic-billing-header:"
_EFFORT_BELOW = {4096: "low", 16384: "medium"}


class _Source(Struct):
    type: str
    media_type: str = ""
    data: str = ""
    url: str = ""
    content: Raw = NULL


class _Tool(Struct):
    name: str = ""
    type: str | None = None
    description: str | None = None
    input_schema: Json | None = None
    input_examples: list[Json] | None = None
    strict: bool | None = None
    max_characters: int | None = None
    cache_control: Any = None


class _ToolChange(Struct):
    type: str
    name: str = ""
    definition: _Tool | None = None


class _Block(Struct, gc=False):
    type: str
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Json | None = None
    tool_use_id: str = ""
    content: Raw = NULL
    is_error: bool | None = None
    status: str | None = None
    thinking: str = ""
    signature: str = ""
    source: _Source | str | None = None
    title: str | None = None
    context: str | None = None
    tool_name: str = ""
    tool: _ToolChange | None = None
    tool_changes: "list[_Block] | None" = None
    citations: Any = None
    cache_control: Any = None


class _Effort(Struct):
    effort: str | None = None
    format: Output | None = None


class _Message(Struct, gc=False):
    role: Role
    content: str | list[_Block]
    output_config: _Effort | None = None


class _Choice(Struct):
    type: Literal["auto", "none", "any", "tool"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class _Thinking(Struct):
    type: str
    budget_tokens: int = 0
    display: str | None = None


class _Body(Struct):
    messages: list[_Message]
    system: str | list[_Block] | None = None
    tools: list[_Tool] | None = None
    tool_choice: _Choice | None = None
    max_tokens: int | None = None
    stop_sequences: list[str] | None = None
    thinking: _Thinking | None = None
    output_config: _Effort | None = None
    output_format: Output | None = None
    temperature: float | None = None
    top_p: float | None = None


_CONTENT = JsonDecoder[str | list[_Block] | None](str | list[_Block] | None)
_SHAPE = BodyDecoder(
    _Body, ("container", "thread", "mcp_servers", "prefill", "resumption", "compaction")
)


def decode(request: Request) -> Prompt:
    body, dropped = _SHAPE.parse(request)
    blocks = body.system if isinstance(body.system, list) else []
    if any(each.cache_control for each in blocks):
        dropped.add("cache_control")
    dropped |= unread(request, "output_config", _Effort.__struct_fields__)
    history, toolbox = HistoryBuilder(), _Tools(dropped)
    history.say("system", map(_without_billing, _contents(body.system, "system")))
    for at, tool in enumerate(body.tools or ()):
        toolbox.declare(tool, "tools[{}]", at)
    config = body.output_config or _Effort()
    effort = config.effort or _effort(body.thinking)
    for at, message in enumerate(body.messages):
        _message(message, at, history, toolbox, dropped)
        if message.output_config:
            effort = message.output_config.effort or effort
    messages = history.messages()
    if messages and _is_prefill(body.messages[-1]):
        raise UnfitError("the last message is the assistant's, and no other format continues one")

    tools, asked = toolbox.offered(), body.tool_choice or _Choice()
    choice = _tool_choice(asked, tools)
    need_one_left(tools, choice, toolbox.hosted)
    output = config.format or body.output_format
    thinking = body.thinking or _Thinking("disabled")
    return Prompt(
        system=history.system,
        messages=messages,
        has_media=history.has_media,
        tools=tools,
        tool_choice=choice,
        parallel_calls=not asked.disable_parallel_tool_use,
        output=Output(output.schema, strict=True) if output else None,
        limit=body.max_tokens,
        stops=[stop for stop in body.stop_sequences or () if stop],
        effort=effort,
        no_thinking=body.thinking is not None and thinking.type == "disabled",
        show_reasoning=thinking.type != "disabled" and thinking.display != "omitted",
        settings=given({"temperature": body.temperature, "top_p": body.top_p}),
        dropped=frozenset(dropped),
    )


def _is_prefill(last: _Message) -> bool:
    if last.role != "assistant" or not last.content:
        return False
    return isinstance(last.content, str) or last.content[-1].type != "compaction"


def _message(
    message: _Message, at: int, history: HistoryBuilder, toolbox: "_Tools", dropped: set[str]
) -> None:
    role = message.role
    if isinstance(message.content, str):
        history.say(role, [message.content])
        return
    for index, block in enumerate(message.content):
        kind = block.type
        if block.citations:
            dropped.add("citations")
        if block.cache_control:
            dropped.add("cache_control")
        if kind == "text" and block.text:
            history.add(role, block.text)
        elif kind == "tool_result":
            failed = block.is_error or block.status == "failed"
            if is_long_text(block.content) and not failed:
                history.answer(block.tool_use_id, block.content)
            else:
                result = _inner(block.content, f"messages[{at}].content[{index}].content")
                history.answer(block.tool_use_id, result, failed)
        elif kind == "tool_use" and role == "assistant" and block.id and block.name:
            history.call(HistoryCall(block.id, block.name, json.dumps(block.input or {}).decode()))
        elif kind in ("thinking", "redacted_thinking") and role == "assistant":
            history.add(role, Thought(block.thinking, block.signature))
        elif kind in _HOSTED_BLOCKS or kind.endswith("_tool_result"):
            dropped.add(kind)
        elif kind in ("tool_addition", "tool_removal"):
            history.say("system", [toolbox.change(block, f"messages[{at}].content[{index}]")])
        elif kind == "compaction":
            where = f"messages[{at}].content[{index}]"
            for change in block.tool_changes or ():
                toolbox.change(change, f"{where}.tool_changes")
            if summary := text_only(_inner(block.content, f"{where}.content")):
                history.restart(summary)
        else:
            history.say(role, _content(block, f"messages[{at}].content[{index}]"))


def _inner(content: Raw, where: str) -> list[Content]:
    return _contents(_CONTENT.read(content, where), where)


def _contents(content: str | list[_Block] | None, where: str) -> list[Content]:
    if not isinstance(content, list):
        return [content] if content else []
    return [part for at, block in enumerate(content) for part in _content(block, f"{where}[{at}]")]


def _content(block: _Block, where: str) -> list[Content]:
    source = block.source
    match block.type:
        case "text" if block.text is not None:
            return [block.text]
        case "tool_reference":
            return [_callable(block.tool_name)]
        case "search_result":
            return [f"{block.title} ({source})", *_inner(block.content, f"{where}.content")]
        case "image" | "document" if isinstance(source, _Source):
            return _attachment(block, source, where)
    raise untranslatable("block", block.type, where)


def _attachment(block: _Block, source: _Source, where: str) -> list[Content]:
    content: list[Content]
    about = paragraphs(block.title, block.context)
    if source.type == "text":
        content = [source.data]
    elif source.type == "content":
        content = _inner(source.content, f"{where}.source.content")
    elif source.type in ("base64", "url"):
        url = source.url or f"data:{source.media_type};base64,{source.data}"
        about = block.context
        content = [Media("image" if block.type == "image" else "document", url, block.title)]
    else:
        raise untranslatable("source", source.type, where)
    return [about, *content] if about else content


class _Tools:
    """Those on offer, which the history can change."""

    def __init__(self, dropped: set[str]) -> None:
        self.hosted: set[str] = set()
        self._declared: dict[str, Tool] = {}
        self._withdrawn: set[str] = set()
        self._dropped = dropped

    def offered(self) -> list[Tool]:
        return [tool for name, tool in self._declared.items() if name not in self._withdrawn]

    def declare(self, tool: _Tool, where: str, *at: int) -> None:
        if tool.cache_control:
            self._dropped.add("cache_control")
        if tool.max_characters:
            self._dropped.add("max_characters")
        if tool.name and (tool.type in (None, "custom") or tool.type in builtin.ANTHROPIC):
            use, schema = builtin.ANTHROPIC.get(
                tool.type or "", (tool.description, tool.input_schema)
            )
            examples = (f"Example: {json.dumps(it).decode()}" for it in tool.input_examples or ())
            about = paragraphs(use, *examples)
            self._declared[tool.name] = Tool(tool.name, about, schema, tool.strict)
        elif tool.type and tool.type.startswith(_HOSTED_TOOLS):
            self.hosted.add(tool.type)
            self._dropped.add(tool.type)
        elif tool.type and tool.type.startswith(_TOOL_SEARCH):
            self._dropped.add(tool.type)
        else:
            raise untranslatable("tool", tool.type or tool.name, where.format(*at))

    def change(self, block: _Block, where: str) -> str:
        """Gives what the model is to be told of it."""
        if block.tool is None or block.tool.type.startswith("mcp_"):
            raise untranslatable("block", block.type, where)
        if definition := block.tool.definition:
            self.declare(definition, f"{where}.tool.definition")
        name = (definition or block.tool).name
        if block.type == "tool_removal":
            self._withdrawn.add(name)
            return f"The tool {name} can no longer be called."
        self._withdrawn.discard(name)
        return _callable(name) if name in self._declared else ""


def _callable(name: str) -> str:
    return f"The tool {name} can now be called."


def _without_billing(part: Content) -> Content:
    if isinstance(part, str) and part.lstrip().startswith(_BILLING):
        return part.lstrip().partition("\n")[2].lstrip("\r\n")
    return part


def _tool_choice(asked: _Choice, tools: list[Tool]) -> ToolChoice:
    return (
        forced_tool(tools, asked.name) if asked.type == "tool" else choice_mode(asked.type, tools)
    )


def _effort(thinking: _Thinking | None) -> str | None:
    if thinking is None or thinking.type != "enabled":
        return None
    adapter = (name for bound, name in _EFFORT_BELOW.items() if thinking.budget_tokens < bound)
    return next(adapter, "high")
