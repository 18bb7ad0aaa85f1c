"""A responses request to the neutral prompt."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from proxy.core.prompt import (
    Content,
    HistoryCall,
    Media,
    Output,
    Prompt,
    Result,
    Role,
    Thought,
    Tool,
    ToolKind,
)
from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json, members, string
from proxy.formats.conversion import builtin
from proxy.formats.conversion.decoding import (
    NULL,
    BodyDecoder,
    HistoryBuilder,
    JsonDecoder,
    OpenAISettings,
    inline_file,
    is_long_text,
    paragraphs,
    unread,
)
from proxy.formats.conversion.tools import (
    custom_arguments,
    custom_tool,
    need_one_left,
    openai_choice,
)
from proxy.formats.conversion.unfit import UnfitError, quoted, untranslatable
from proxy.formats.responses.state import STORED_FIELDS

_HOSTED = (
    "web_search",
    "file_search",
    "code_interpreter",
    "image_generation",
    "mcp",
    "x_search",
    "browser_search",
    "openrouter:",
)
"""How the types of the tools that a provider runs begin, and those of their calls."""
_AIDS = ("tool_search", "clock", "program", "multi_agent", "reasoning_deadline")
"""The same for those that only help the model with its other tools."""
_CIPHERTEXT = "gAAAAA"
_SEARCH = "tool_search"
_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


class _Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None
    encrypted_content: str | None = None


class _Tool(Struct):
    type: str
    name: str = ""
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    format: Json | None = None
    execution: str | None = None
    environment: Any = None
    tools: "list[_Tool]" = []


class _Format(Output, frozen=True, kw_only=True):
    type: Literal["text", "json_object", "json_schema"]


class _Text(Struct):
    format: _Format | None = None
    verbosity: str | None = None


class _Reasoning(Struct):
    effort: str | None = None
    summary: str | None = None


class _Reference(Struct):
    type: str
    name: str = ""
    namespace: str | None = None

    @property
    def scope(self) -> "_Scope":
        return (self.name,) if self.type == "namespace" else (self.namespace, self.name)


_Scope = tuple[str | None, ...]
"""A namespace and a name, a whole namespace, or nothing for all the tools."""


class _Entry(Struct):
    definition: _Tool | None = None
    reference: _Reference | None = None


class _ToolUpdate(Struct):
    add: list[_Entry] = []
    remove: list[_Reference] = []
    replace: list[_Entry] | None = None


class _Item(Struct, gc=False):
    type: str = "message"
    role: str | None = None
    content: str | list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: str = ""
    output: Raw = NULL
    summary: list[_Part] | None = None
    encrypted_content: str | None = None
    execution: str | None = None
    tools: Raw = NULL
    author: str | None = None
    recipient: str | None = None
    current_time: str | None = None
    reasoning: _Reasoning | None = None
    text: Raw = NULL
    id: Any = None
    status: Any = None
    action: Any = None
    operation: Any = None
    environment: Any = None


class _Body(OpenAISettings):
    input: str | list[_Item]
    instructions: str | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    text: _Text | None = None
    reasoning: _Reasoning | None = None
    max_output_tokens: int | None = None
    store: bool | None = None
    include: list[str] | None = None


_OUTPUT = JsonDecoder[str | list[_Part]](str | list[_Part])
_TOOLS = JsonDecoder[list[_Tool]](list[_Tool])
_TOOL_UPDATE = JsonDecoder[_ToolUpdate | None](_ToolUpdate | None)
_TEXT = JsonDecoder[_Text | None](_Text | None)
_ANY = JsonDecoder[object](object)
_SHAPE = BodyDecoder(_Body, (*STORED_FIELDS, "top_logprobs"))


def decode(request: Request) -> Prompt:
    body, dropped = _SHAPE.parse(request)
    dropped |= unread(request, "reasoning", ("effort", "summary"))
    text = body.text or _Text()
    reader = _Reader(dropped, text.format, body.reasoning.effort if body.reasoning else None)
    reader.history.say("system", [body.instructions or ""])
    reader.offer(body.tools or [], "tools")
    items = [_Item(role="user", content=body.input)] if isinstance(body.input, str) else body.input
    for at, item in enumerate(items):
        reader.item(item, at)

    hints = {
        "verbosity": text.verbosity,
        "store": body.store,
        "include": set(body.include or ()) - {"reasoning.encrypted_content"},
    }
    dropped.update(name for name, asked in hints.items() if asked)
    tools, choice = openai_choice(body.tool_choice, reader.tools())
    need_one_left(tools, choice, reader.hosted)
    return Prompt(
        system=reader.history.system,
        messages=reader.history.messages(),
        has_media=reader.history.has_media,
        tools=tools,
        tool_choice=choice,
        parallel_calls=body.parallel_tool_calls is not False,
        output=reader.format if reader.format and reader.format.type != "text" else None,
        limit=body.max_output_tokens,
        stops=[],
        effort=reader.effort,
        show_reasoning=bool(body.reasoning and body.reasoning.summary),
        settings=body.settings(),
        dropped=frozenset(dropped),
    )


class _Reader:
    def __init__(self, dropped: set[str], format_: _Format | None, effort: str | None) -> None:
        self.history = HistoryBuilder()
        self.hosted: set[str] = set()
        self.format = format_
        self.effort = effort
        self._declared: list[Tool] = []
        self._switches: dict[_Scope, tuple[int, bool]] = {(): (-1, False)}
        """The last item at which some tools were offered or withdrawn, and which it was."""
        self._dropped = dropped

    def offer(self, tools: list[_Tool], where: str, at: int = -1) -> list[Tool]:
        flat = list(self._flattened(tools, where, None))
        self._declared += flat
        self._switches |= {(tool.namespace, tool.name): (at, True) for tool in flat}
        return flat

    def tools(self) -> list[Tool]:
        def is_offered(tool: Tool) -> bool:
            scopes = ((), (tool.namespace,), (tool.namespace, tool.name))
            return max(self._switches[each] for each in scopes if each in self._switches)[1]

        offered = list(filter(is_offered, self._declared))
        built_in = {tool.name for tool in offered if tool.kind is ToolKind.BUILTIN}
        for tool in offered:
            if tool.name in built_in and tool.kind is not ToolKind.BUILTIN:
                raise UnfitError(f"a built-in tool and another are both named {quoted(tool.name)}")
        return offered

    def item(self, item: _Item, at: int) -> None:
        history, call_id = self.history, item.call_id or ""
        match item.type:
            case "message" if item.role in _ROLES:
                history.say(_ROLES[item.role], _contents(item.content, at, "content"))
            case "function_call" if item.name and isinstance(item.arguments, str):
                history.call(
                    HistoryCall(call_id, item.name, item.arguments or "{}", item.namespace)
                )
            case "custom_tool_call" if item.name:
                arguments = custom_arguments(item.input)
                history.call(HistoryCall(call_id, item.name, arguments, item.namespace))
            case "function_call_output" | "custom_tool_call_output":
                history.answer(call_id, _result(item.output, at))
            case "reasoning":
                text = "".join(part.text or "" for part in item.summary or ())
                history.add("assistant", Thought(text, item.encrypted_content or ""))
            case "additional_tools":
                self._load(item, at)
            case "tool_search_call" if item.execution == "client":
                history.call(
                    HistoryCall(call_id, _SEARCH, json.dumps(item.arguments or {}).decode())
                )
            case "tool_search_output":
                found = ", ".join(tool.name for tool in self._load(item, at)) or "none"
                if item.execution == "client":
                    history.answer(call_id, [f"Tools that can now be called: {found}"])
            case "agent_message":
                title = f"A message from the agent {item.author} to {item.recipient}:"
                history.say("user", [title, *_contents(item.content or [], at, "content")])
            case "current_time_reminder":
                history.say("system", [f"The time is {item.current_time}."])
            case "configuration_update":
                self._configure(item, at)
            case kind if kind in builtin.CALLS and builtin.is_local(item.environment):
                name = kind.removesuffix("_call")
                given = builtin.known_arguments(name, members(item.action or item.operation))
                history.call(HistoryCall(call_id, name, json.dumps(given).decode()))
            case kind if kind in builtin.OUTPUTS:
                # That of `local_shell` has its call's id as its own.
                failed = item.status == "failed"
                history.answer(call_id or string(item.id), _as_text(item.output), failed)
            case hosted if hosted.startswith(_HOSTED + _AIDS) and "approval" not in hosted:
                self._dropped.add(hosted)
            case _:
                raise untranslatable("item", item.type, f"input[{at}]")

    def _configure(self, item: _Item, at: int) -> None:
        if item.reasoning:
            self.effort = item.reasoning.effort or self.effort
        if text := _TEXT.read(item.text, "input[{}].text", at):
            self.format = text.format
        where = f"input[{at}].tools"
        update = _TOOL_UPDATE.read(item.tools, where) or _ToolUpdate()
        entries = update.replace or update.add
        if update.replace is not None:
            self._switches[()] = (at, False)
        self._switches |= {each.scope: (at, False) for each in update.remove}
        self._switches |= {each.reference.scope: (at, True) for each in entries if each.reference}
        self.offer([each.definition for each in entries if each.definition], where, at)

    def _load(self, item: _Item, at: int) -> list[Tool]:
        where = f"input[{at}].tools"
        return self.offer(_TOOLS.read(item.tools, where), where, at)

    def _flattened(self, tools: list[_Tool], where: str, namespace: str | None) -> Iterator[Tool]:
        for at, tool in enumerate(tools):
            if tool.type == "function" and tool.name:
                yield Tool(tool.name, tool.description, tool.parameters, tool.strict, namespace)
            elif tool.type == "custom" and tool.name:
                yield custom_tool(tool.name, tool.description, tool.format or {}, namespace)
            elif tool.type == "namespace":
                inner = list(self._flattened(tool.tools, f"{where}[{at}].tools", tool.name))
                if inner and tool.description:  # Said once, since it can be long.
                    about = f"About the tools of {tool.name}: {tool.description}"
                    about_both = paragraphs(inner[0].description, about)
                    inner[0] = replace(inner[0], description=about_both)
                yield from inner
            elif tool.type == _SEARCH and tool.execution == "client":
                yield Tool(_SEARCH, tool.description, tool.parameters, kind=ToolKind.SEARCH)
            elif tool.type in builtin.INPUT_FIELDS and builtin.is_local(tool.environment):
                yield builtin.openai_tool(tool.type, tool.environment)
            elif tool.type.startswith(_HOSTED):
                self.hosted.add(tool.type)
                self._dropped.add(tool.type)
            elif tool.type.startswith(_AIDS):
                self._dropped.add(tool.type)
            else:
                raise untranslatable("tool", tool.type, f"{where}[{at}]")


def _result(output: Raw, at: int) -> Result:
    if is_long_text(output):
        return output
    return _contents(_OUTPUT.read(output, "input[{}].output", at), at, "output")


def _as_text(output: Raw) -> Result:
    """A shell's output is a list of objects, which a model reads well as JSON."""
    value = _ANY.read(output) or "No output."
    return [value if isinstance(value, str) else json.dumps(value).decode()]


def _contents(content: str | list[_Part] | None, at: int, field: str) -> list[Content]:
    if isinstance(content, str):
        return [content]
    if content is None:
        raise UnfitError(f"Expected `str | array` at `input[{at}].{field}`")
    said: list[Content] = []
    for part in content:
        if part.type in ("input_text", "output_text", "text") and part.text is not None:
            said.append(part.text)
        elif part.type == "refusal":
            said.append(part.refusal or "")
        elif part.type == "encrypted_content" and (text := part.encrypted_content) is not None:
            # Codex puts an agent's words here in the clear, unless OpenAI's model wrote them.
            if text.startswith(_CIPHERTEXT):
                raise UnfitError(f"only OpenAI can read what is encrypted at `input[{at}]`")
            said.append(text)
        elif part.type == "input_image" and part.image_url:
            said.append(Media("image", part.image_url, detail=part.detail))
        elif part.type == "input_file" and part.file_data:
            said.append(inline_file(part.file_data, part.filename))
        elif part.type == "input_file" and part.file_url:
            said.append(Media("document", part.file_url, part.filename))
        else:
            raise untranslatable("part", part.type, f"input[{at}].{field}[{len(said)}]")
    return said
