"""Tool calls and their results in a responses input."""

from collections.abc import Sequence

from msgspec import Raw

from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json, Results, members, string
from proxy.formats.calls import SeenCall
from proxy.formats.responses.items import items_in, with_items

_BLANK_SCREEN = {
    "type": "computer_screenshot",
    "image_url": "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==",
}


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


def stand_ins(call: SeenCall, text: str) -> list[Json]:
    """The input items that tell a model, in `text`, why its call has no result."""
    output = _output(call.kind, text) or {"type": f"{call.kind}_output", "output": text}
    if call.kind == "shell_call":
        output["output"][0]["outcome"] = {"type": "exit", "exit_code": 1}
    elif call.kind == "computer_call":
        output["output"] = _BLANK_SCREEN
    items = [{**output, "call_id": call.id}]
    if call.kind in ("computer_call", "tool_search_call"):  # Their results have no place for text.
        items.append({"role": "developer", "content": text})
    return items


def with_results(request: Request, results: Sequence[Sequence[Json]]) -> Request:
    """Puts each call's `stand_ins` before the input, unless that has a result of its own."""
    if (items := items_in(request)) is None:
        return request
    answered = {it for item in items for it in RESULTS.answers_in(members(json.loads(item)))}
    lacking = [item for each in results if each[0]["call_id"] not in answered for item in each]
    lacking.sort(key=lambda item: "role" in item)
    return with_items(request, [*lacking, *items])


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
