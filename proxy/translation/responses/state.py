"""What ties a responses request to one provider."""

from itertools import pairwise

from proxy.config.quirks import Quirks
from proxy.dialects import json
from proxy.dialects.base import Json, objects, string
from proxy.model.request import Request
from proxy.translation import editing
from proxy.translation.editing import remove
from proxy.translation.seals import is_marked
from proxy.translation.unfit import UnfitError, never_stored

STORED_FIELDS = ("previous_response_id", "conversation", "prompt")

_WHOLE_WITHOUT_ID = (
    "message",
    "function_call",
    "function_call_output",
    "custom_tool_call",
    "custom_tool_call_output",
    "tool_search_call",
)


def stored_input(request: Request) -> str | None:
    items = json.field(request.fields, "input") if b'"id"' in request.body else None
    if any(map(_is_reference, objects(items))):
        return "item_reference"
    return editing.file_id(request, "input")


def unmarked(body: Json) -> None:
    editing.forget_made_up(body, "prompt_cache_options", "comparison_response_id")
    remove(body, "input", _is_sealed)
    for item in objects(body.get("input")):
        if is_marked(item.get("id")):
            if _is_reference(item):
                raise UnfitError(never_stored("item_reference"))
            del item["id"]


def misordered(request: Request, quirks: Quirks) -> bool:
    if not quirks.calls_last:
        return False
    return any(
        string(item.get("type")).endswith("_call")
        and "call_id" in item
        and (after.get("role") == "assistant" or after.get("type") == "reasoning")
        for item, after in pairwise(objects(json.field(request.fields, "input")))
    )


def stateless(body: Json, quirks: Quirks) -> None:
    remove(body, "input", lambda item: item.get("type") == "reasoning")
    # An item's id would make the provider look for the reasoning that went with it.
    for item in filter(_needs_no_id, objects(body.get("input"))):
        item.pop("id", None)


def _is_reference(item: Json) -> bool:
    """Its type is optional."""
    return "id" in item and "role" not in item and item.get("type") in (None, "item_reference")


def _is_sealed(item: Json) -> bool:
    marked = is_marked(item.get("encrypted_content")) or is_marked(item.get("id"))
    return marked and item.get("type") == "reasoning"


def _needs_no_id(item: Json) -> bool:
    return item.get("type") in _WHOLE_WITHOUT_ID or "role" in item
