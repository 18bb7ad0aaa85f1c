"""The tools that a request offers, and which of them it lets the model call."""

from collections.abc import Collection, Iterable

from proxy.core.prompt import Tool, ToolChoice, ToolKind
from proxy.formats import json
from proxy.formats.base import Json, members, objects, string
from proxy.formats.conversion.unfit import OnlyHostedError, UnfitError, quoted

CUSTOM_INPUT = "input"
"""The one argument of the function that stands for a custom tool."""
_NAMED = (ToolKind.FUNCTION, ToolKind.CUSTOM)


def custom_tool(
    name: str, description: str | None, grammar: Json, namespace: str | None = None
) -> Tool:
    about = "The tool's whole input, as plain text."
    if definition := grammar.get("definition"):
        about += f" It must follow this {grammar.get('syntax')} grammar:\n{definition}"
    schema = {
        "type": "object",
        "properties": {CUSTOM_INPUT: {"type": "string", "description": about}},
        "required": [CUSTOM_INPUT],
        "additionalProperties": False,
    }
    return Tool(name, description, schema, namespace=namespace, kind=ToolKind.CUSTOM)


def custom_arguments(text: str) -> str:
    return json.dumps({CUSTOM_INPUT: text}).decode()


def need_one_left(tools: list[Tool], choice: ToolChoice, hosted: Collection[str]) -> None:
    """With none, the model would make up what the provider's own tools were to find."""
    if hosted and not tools and choice != "none":
        raise OnlyHostedError(f"its only tool, {quoted(min(hosted))}, is one that a provider runs")


def forced_tool(tools: Iterable[Tool], name: object) -> Tool:
    """The tool that `tool_choice` forces."""
    for tool in tools:
        if tool.name == name:
            return tool
    raise UnfitError(f"`tool_choice` forces {quoted(name)}, which is no tool that the client runs")


def choice_mode(name: object, tools: list[Tool]) -> ToolChoice:
    match name:
        case None | "auto":
            return "auto"
        case "none":
            return "none"
        case "required" | "any" if tools:
            return "required"
    raise UnfitError(f"`tool_choice` {quoted(name)} cannot be met with the tools that cross")


def openai_choice(asked: str | Json | None, tools: list[Tool]) -> tuple[list[Tool], ToolChoice]:
    """The tools that may be called, and `tool_choice`. Chat nests what responses keeps flat."""
    if not isinstance(asked, dict):
        return tools, choice_mode(asked, tools)
    kind, inner = _unnested(asked)
    if kind != "allowed_tools":
        named = _among(tools, [asked])
        return tools, forced_tool(named, inner.get("name") if kind in _NAMED else kind)
    allowed = _among(tools, objects(inner.get("tools")))
    return allowed, choice_mode(inner.get("mode"), allowed)


def _among(tools: list[Tool], references: list[Json]) -> list[Tool]:
    """A function is referred to by its name, and a vendor's tool by its type."""
    parts = list(map(_unnested, references))
    types = {kind for kind, _ in parts}
    names = {(string(each.get("namespace")), string(each.get("name"))) for _, each in parts}

    def is_meant(tool: Tool) -> bool:
        if tool.kind not in _NAMED:
            return tool.name in types
        return ("", tool.name) in names or (tool.namespace, tool.name) in names

    return list(filter(is_meant, tools))


def _unnested(choice: Json) -> tuple[str, Json]:
    kind = string(choice.get("type"))
    return kind, members(choice.get(kind)) or choice
