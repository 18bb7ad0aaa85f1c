"""What is refused in a responses request."""

from proxy.simulator.strict import rules
from proxy.simulator.strict.rules import StrictContext, need, only
from proxy.simulator.wire import Json

_FIELDS = """
    background client_metadata context_management conversation include input instructions
    max_output_tokens max_tool_calls metadata model moderation parallel_tool_calls
    previous_response_id prompt prompt_cache_key prompt_cache_options prompt_cache_retention
    reasoning safety_identifier service_tier store stream stream_options temperature text
    tool_choice tools top_logprobs top_p truncation user
"""
_ITEMS = {
    "message": "role content phase",
    "reasoning": "summary content encrypted_content",
    "function_call": "call_id name namespace arguments",
    "custom_tool_call": "call_id name namespace input",
    "function_call_output": "call_id output",
    "custom_tool_call_output": "call_id output",
    "additional_tools": "role tools",
}
_INPUT_PARTS = ("input_text", "input_image", "input_file")


def check(context: StrictContext, body: Json) -> None:
    only(body, _FIELDS)
    need(body.get("max_output_tokens", 16) >= 16, "'max_output_tokens' is below the minimum, 16.")
    if previous := body.get("previous_response_id"):
        need(context.made(previous), f"Previous response with id '{previous}' not found.")
    if rules.reasons(body):
        rules.default_sampling(body)
    effort = body.get("reasoning", {}).get("effort")
    rules.effort(body, effort)
    rules.forced_call(context, body, thinking=effort != "none")
    functions = [tool for tool in body.get("tools", ()) if tool["type"] == "function"]
    rules.tool_names([tool["name"] for tool in functions], 64)
    for tool in functions:
        rules.function(tool)
    if (asked := body.get("text", {}).get("format", {})).get("type") == "json_schema":
        need(asked.get("name"), "Missing required parameter: 'text.format.name'.")
        rules.strict_schema(asked, "schema")

    items = [] if isinstance(body["input"], str) else body["input"]
    for at, item in enumerate(items):
        _item(context, item, f"input[{at}].")
    if not previous:
        _pairs(context, items)
    if items:
        alone = "A reasoning item was provided without its required following item."
        need(items[-1].get("type") != "reasoning", alone)


def _item(context: StrictContext, item: Json, where: str) -> None:
    kind = item.get("type", "message")
    need(kind in _ITEMS, f"{where}type: invalid value '{kind}'.")
    only(item, f"type id status {_ITEMS[kind]}", where)
    if kind == "reasoning":
        need(isinstance(item.get("summary"), list), f"Missing parameter: '{where}summary'.")
        if encrypted := item.get("encrypted_content"):
            need(context.made(encrypted), "The encrypted content could not be verified.")
    is_answer = item.get("role") == "assistant"
    if (is_answer or kind == "reasoning" or kind.endswith("_call")) and item.get("id"):
        need(context.made(item["id"]), f"Item with id '{item['id']}' not found.")
    if "call_id" in _ITEMS[kind]:
        need(0 < len(item["call_id"]) <= 64, f"{where}call_id: its length must be 1 to 64.")
    if kind == "function_call":
        need(isinstance(item["arguments"], str), f"{where}arguments: expected a string.")
    content = item.get("output") or (item["content"] if kind == "message" else None)
    for part in content if isinstance(content, list) else ():
        allowed = ("output_text", "refusal") if is_answer else _INPUT_PARTS
        need(part["type"] in allowed, f"{where}content: invalid value '{part['type']}'.")


def _pairs(context: StrictContext, items: list[Json]) -> None:
    waiting: set[str] = set()
    for item in items:
        if item.get("type", "").endswith("_call"):
            waiting.add(item["call_id"])
        elif item.get("type", "").endswith("_call_output"):
            need(item["call_id"] in waiting, "No tool call found for function call output.")
            waiting.remove(item["call_id"])
        elif context.vendor.groups_calls and item.get("role") == "assistant":
            need(not waiting, "No tool output found for tool call.")
    need(not waiting, "No tool output found for function call.")
