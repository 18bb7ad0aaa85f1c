"""What is refused in a chat request."""

import re

from proxy.simulator.strict import rules
from proxy.simulator.strict.rules import StrictContext, need, only
from proxy.simulator.wire import Json

_FIELDS = """
    messages model audio frequency_penalty function_call functions logit_bias logprobs
    max_completion_tokens max_tokens metadata modalities moderation n parallel_tool_calls
    prediction presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention
    reasoning_effort response_format safety_identifier seed service_tier stop store stream
    stream_options temperature tool_choice tools top_logprobs top_p user verbosity
    web_search_options
"""
_MESSAGE_FIELDS = (
    "role content name refusal annotations audio function_call tool_calls tool_call_id"
)
_PARTS = {
    "system": ("text",),
    "developer": ("text",),
    "user": ("text",),
    "assistant": ("text", "refusal"),
    "tool": ("text",),
}


def check(context: StrictContext, body: Json) -> None:
    vendor = context.vendor
    known = set(_FIELDS.split()) - set(vendor.unknown.split())
    only(body, " ".join(known) + " thinking" * vendor.thinks)
    rules.effort(body, body.get("reasoning_effort"))
    rules.forced_call(context, body, thinking=body.get("thinking") != {"type": "disabled"})
    need(body["messages"], "'messages' is an empty array.")
    need(body.get("stream") or "stream_options" not in body, "'stream_options' needs 'stream'.")
    stop = body.get("stop")
    need(not isinstance(stop, list) or len(stop) <= 4, "'stop' is longer than 4.")
    _tools(body)
    if (asked := body.get("response_format", {})).get("type") == "json_schema":
        need(vendor.chat_schemas, "This response_format type is unavailable now")
        need(asked["json_schema"].get("name"), "Missing 'response_format.json_schema.name'.")
        rules.strict_schema(asked["json_schema"], "schema")
    if rules.reasons(body):
        need("max_tokens" not in body, "Unsupported parameter: 'max_tokens'.")
        rules.default_sampling(body)
    for at, message in enumerate(body["messages"]):
        _message(context, message, f"messages[{at}].")
    _order(context, body["messages"])


def _tools(body: Json) -> None:
    tools = body.get("tools")
    need(tools != [], "'tools' is an empty array.")
    for name in ("tool_choice", "parallel_tool_calls"):
        need(tools or name not in body, f"'{name}' is only allowed when 'tools' are specified.")
    rules.tool_names([tool[tool["type"]]["name"] for tool in tools or ()], 64)
    for tool in tools or ():
        rules.function(tool[tool["type"]])
    if tools and re.match(r"gpt-(5\.[6-9]|[6-9])", str(body["model"])):
        unsupported = "Function tools with reasoning_effort are not supported."
        need(body.get("reasoning_effort") == "none", unsupported)


def _message(context: StrictContext, message: Json, where: str) -> None:
    vendor, content, calls = context.vendor, message.get("content"), message.get("tool_calls")
    only(message, f"{_MESSAGE_FIELDS} {vendor.message_fields}", where)
    need(content is not None or calls, f"{where}content: expected a string, got null.")
    need(calls != [], f"{where}tool_calls: empty array.")
    allowed = _PARTS[message["role"]] + vendor.attachments * (message["role"] == "user")
    for part in content if isinstance(content, list) else ():
        need(part["type"] in allowed, f"{where}content: invalid type '{part['type']}'.")
        if data := part.get("file", {}).get("file_data"):
            need(data.startswith("data:application/pdf"), f"{where}content: unsupported MIME type.")
    for call in calls or ():
        only(call, "id type index function custom" + " extra_content" * vendor.wants_signatures)
        need(re.fullmatch(vendor.chat_call_id, call["id"]), f"Tool call id was {call['id']}.")
        text = call["custom"]["input"] if "custom" in call else call["function"]["arguments"]
        need(isinstance(text, str), f"{where}tool_calls: arguments must be a string.")
    if calls and vendor.wants_reasoning:
        missing = "The `reasoning_content` in the thinking mode must be passed back to the API."
        need(message.get("reasoning_content"), missing)
    if calls and vendor.wants_signatures:
        signature = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        need(signature, "Function call is missing a thought_signature.")
        is_valid = context.made(signature) or signature == "skip_thought_signature_validator"
        need(is_valid, "Corrupted thought signature.")


def _order(context: StrictContext, messages: list[Json]) -> None:
    unanswered: set[str] = set()
    before = "system"
    for message in messages:
        role = message["role"]
        if role == "tool":
            orphan = "A message with role 'tool' must respond to a preceding 'tool_calls'."
            need(message["tool_call_id"] in unanswered, orphan)
            unanswered.remove(message["tool_call_id"])
        else:
            need(not unanswered, "'tool_calls' must be followed by tool messages.")
            unanswered = {call["id"] for call in message.get("tool_calls") or ()}
        if context.vendor.strict_order:
            misplaced = (before, role) in (("tool", "user"), ("tool", "system"))
            need(not misplaced, f"Unexpected role '{role}' after role '{before}'")
        before = role
    need(not unanswered, "'tool_calls' must be followed by tool messages.")
    if context.vendor.strict_order:
        need(before in ("user", "tool"), "Expected last role User or Tool")
