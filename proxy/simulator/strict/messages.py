"""What is refused in a messages request."""

import re

from proxy.simulator.strict import rules
from proxy.simulator.strict.rules import StrictContext, need, only
from proxy.simulator.wire import Json, encode

_FIELDS = """
    max_tokens messages model cache_control container context_management inference_geo mcp_servers
    metadata output_config service_tier speed stop_sequences stream system temperature thinking
    tool_choice tools top_k top_p
"""
_BLOCKS = {
    "text": "text citations",
    "image": "source",
    "document": "source title context citations",
    "thinking": "thinking signature",
    "redacted_thinking": "data",
    "tool_use": "id name input caller",
    "tool_result": "tool_use_id content is_error",
    "tool_reference": "tool_name",
}
_THINKING = ("thinking", "redacted_thinking")
_IMAGES = {"image/jpeg": "/9j/", "image/png": "iVBOR", "image/gif": "R0lGOD", "image/webp": "UklGR"}
"""Each with how it begins in base64."""
_NEVER_FORCED = re.compile(r"claude-((opus|sonnet)-5-[56]|(fable|mythos)-5-[12])(?!\d)")
_EFFORTS = (None, "low", "medium", "high", "xhigh", "max")


def check(context: StrictContext, body: Json) -> None:
    only(body, _FIELDS)
    need(isinstance(body.get("max_tokens"), int), "max_tokens: Field required")
    if context.version >= "2026-10-21":
        need(not body.keys() & {"temperature", "top_p", "top_k"}, "Sampling is not supported.")
    need(0 <= body.get("temperature", 1) <= 1, "temperature: range: 0..1")
    need(encode(body).count(b'"cache_control":') <= 4, "At most 4 blocks may have cache_control.")
    _tools(body)
    config = body.get("output_config", {})
    need(config.get("effort") in _EFFORTS, "output_config.effort: Input should be 'low' to 'max'")
    if re.search(r"-4-6(?!\d)", str(body["model"])):
        need(config.get("effort") != "xhigh", "This model does not support effort level 'xhigh'.")
    need(b'"oneOf":' not in encode(config), "Schema type 'oneOf' is not supported")
    for node in rules.object_schemas(config.get("format")):
        need(node.get("additionalProperties") is False, "'additionalProperties' must be false.")
    for block in _blocks(body.get("system") or []):
        _block(context, block, "system.")

    turns = _merged(body["messages"])
    need(turns and turns[0][0] == "user", "messages: the first message must use the user role")
    need(turns[-1][0] == "user", "This model does not support assistant message prefill.")
    for at, (_, blocks) in enumerate(turns):
        for block in blocks:
            _block(context, block, f"messages.{at}.content.")
    _pairs(turns)
    if body.get("thinking", {}).get("type") == "enabled":
        _budgeted(body, turns)


def _tools(body: Json) -> None:
    need(isinstance(tools := body.get("tools", []), list), "tools: Input should be a valid list")
    need(tools or "tool_choice" not in body, "tool_choice may only be specified with tools")
    if _NEVER_FORCED.search(str(body["model"])):
        is_free = body.get("tool_choice", {}).get("type") not in ("any", "tool")
        need(is_free, "tool_choice: type 'tool' and 'any' are not supported for this model.")
    rules.tool_names([tool["name"] for tool in tools], 128)
    for tool in tools:
        if tool.get("type", "custom") == "custom":
            schema = tool["input_schema"]
            need(schema.get("type") == "object", "input_schema.type: Input should be 'object'")
            combined = schema.keys() & {"oneOf", "allOf", "anyOf"}
            need(not combined, "input_schema does not support oneOf, allOf or anyOf at the top")


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _merged(messages: list[Json]) -> list[tuple[str, list[Json]]]:
    turns: list[tuple[str, list[Json]]] = []
    for at, message in enumerate(messages):
        role = message["role"]
        need(message["content"], f"messages.{at}: all messages must have non-empty content")
        need(role in ("user", "assistant") or (role == "system" and at), f"Unexpected role {role}")
        if turns and turns[-1][0] == role:
            turns[-1][1].extend(_blocks(message["content"]))
        elif role != "system":
            turns.append((role, list(_blocks(message["content"]))))
    return turns


def _block(context: StrictContext, block: Json, where: str) -> None:
    kind = block["type"]
    need(kind in _BLOCKS, f"{where}type: Input tag '{kind}' does not match any expected tag")
    only(block, f"type cache_control {_BLOCKS[kind]}", where)
    match kind:
        case "text":
            need(block["text"].strip(), "text content blocks must be non-empty")
        case "image" if block["source"]["type"] == "base64":
            label, data = block["source"]["media_type"], block["source"]["data"]
            need(label in _IMAGES, f"{where}source.media_type is invalid")
            others = tuple(start for kind, start in _IMAGES.items() if kind != label)
            need(not data.startswith(others), "Image does not match the provided media type")
        case "thinking":
            need(context.made(block["signature"]), "Invalid `signature` in `thinking` block")
        case "redacted_thinking":
            need(context.made(block["data"]), "Invalid `data` in `redacted_thinking` block")
        case "tool_use":
            need(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), f"{where}id: wrong pattern")
            need(isinstance(block["input"], dict), f"{where}input: should be a valid dictionary")
        case "tool_result":
            need(block.get("content") or not block.get("is_error"), "An error cannot be empty.")
            for inner in _blocks(block.get("content") or []):
                _block(context, inner, f"{where}content.")


def _pairs(turns: list[tuple[str, list[Json]]]) -> None:
    seen: list[str] = []
    waiting: list[str] = []
    for _, blocks in turns:
        leading = [block.get("tool_use_id", "") for block in blocks[: len(waiting)]]
        missing = "`tool_use` ids were found without `tool_result` blocks immediately after"
        need(sorted(leading) == sorted(waiting), missing)
        orphans = [block for block in blocks[len(waiting) :] if block["type"] == "tool_result"]
        need(not orphans, "unexpected `tool_use_id` found in `tool_result` blocks")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        seen += waiting
    need(len(set(seen)) == len(seen), "`tool_use` ids must be unique")


def _budgeted(body: Json, turns: list[tuple[str, list[Json]]]) -> None:
    budget = body["thinking"]["budget_tokens"]
    need(1024 <= budget < body["max_tokens"], "`max_tokens` must be greater than `budget_tokens`")
    at = len(turns) - 1
    while turns[at][1][0]["type"] == "tool_result":
        at -= 2
    if at < len(turns) - 1:
        found = turns[at + 1][1][0]["type"]
        need(found in _THINKING, f"Expected `thinking` or `redacted_thinking`, but found `{found}`")
