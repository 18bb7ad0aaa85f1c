"""Tool calls and their results in a responses input."""

from msgspec import Raw

from proxy.dialects import json
from proxy.dialects.base import Json, Results, members, string


def _ids(item: Json, suffix: str) -> list[str]:
    return [string(item.get("call_id"))] if string(item.get("type")).endswith(suffix) else []


def _output(call_type: str, text: str) -> Json | None:
    match call_type:
        case "function_call" | "local_shell_call":
            return {"type": "function_call_output", "output": text}
        case "custom_tool_call":
            return {"type": "custom_tool_call_output", "output": text}
        case "tool_search_call":
            return {"type": "tool_search_output", "execution": "client", "tools": []}
        case "apply_patch_call":
            return {"type": "apply_patch_call_output", "status": "failed", "output": text}
        case "shell_call":
            run = {"stdout": "", "stderr": text, "outcome": {"type": "timeout"}}
            return {"type": "shell_call_output", "output": [run]}
    return None  # Such as a computer call, whose result must be a screenshot.


def _supply(items: list[Raw], position: int, calls: list[str], text: str) -> None:
    if output := _output(json.loads(items[position])["type"], text):
        end = position + 1
        while end < len(items) and members(json.loads(items[end])).get("call_id"):
            end += 1
        items.insert(end, json.raw({**output, "call_id": calls[0]}))


RESULTS = Results(
    "input",
    calls_in=lambda item: _ids(item, "_call"),
    answers_in=lambda item: _ids(item, "_output"),
    supply=_supply,
)
