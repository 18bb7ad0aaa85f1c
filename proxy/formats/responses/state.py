"""What ties a responses request to one provider."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from proxy.core.request import Request
from proxy.core.stream import Frame
from proxy.formats import json, sse
from proxy.formats.base import Json, members, objects, string
from proxy.formats.conversion import builtin, editing
from proxy.formats.conversion.editing import remove
from proxy.formats.conversion.opaque_state import is_marked
from proxy.formats.conversion.unfit import UnfitError, never_stored
from proxy.providers.profiles import Profile

STORED_FIELDS = ("previous_response_id", "conversation", "prompt")

_WHOLE_WITHOUT_ID = (
    "message",
    "function_call",
    "function_call_output",
    "custom_tool_call",
    "custom_tool_call_output",
    "tool_search_call",
    *builtin.CALLS,
)


def conversation_id(request: Request) -> str:
    named = json.field(request.fields, "conversation")
    return string(members(named).get("id") or named)


def is_stored(request: Request) -> bool:
    return json.field(request.fields, "store") is not False


def with_response(frame: Frame, response: Json) -> Frame:
    payload = {**frame.payload, "response": response}
    return Frame(sse.named(payload), frame.events, payload)


def stored_input(request: Request) -> str | None:
    items = json.field(request.fields, "input") if b'"id"' in request.body else None
    if any(map(is_reference, objects(items))):
        return "item_reference"
    return editing.file_id(request, "input")


def unmarked(body: Json) -> None:
    editing.forget_made_up(body, "prompt_cache_options", "comparison_response_id")
    remove(body, "input", _is_made_up_reasoning)
    for item in objects(body.get("input")):
        if is_marked(item.get("id")):
            if is_reference(item):
                raise UnfitError(never_stored("item_reference"))
            del item["id"]


def unsuited(request: Request, profile: Profile) -> bool:
    if not profile.calls_last:
        return False
    return any(
        _is_call(item) and (after.get("role") == "assistant" or _is_reasoning(after))
        for item, after in pairwise(objects(json.field(request.fields, "input")))
    )


def stateless(body: Json, profile: Profile) -> None:
    filler = profile.reasoning_filler
    remove(body, "input", lambda item: _is_reasoning(item) and not (filler and item.get("content")))
    if filler and (items := objects(body.get("input"))):
        body["input"] = [*_filled_in(items, filler)]
    # An item's id would make the provider look for the reasoning that went with it.
    for item in filter(_needs_no_id, objects(body.get("input"))):
        item.pop("id", None)


def without_unsealed(output: list[Json]) -> list[Json]:
    """An answer that was not stored, less any reasoning of which only an id and a summary came."""
    kept = [
        item
        for item in output
        if not _is_reasoning(item) or item.get("encrypted_content") or item.get("content")
    ]
    if len(kept) == len(output):
        return output
    return [{k: v for k, v in it.items() if k != "id"} if _needs_no_id(it) else it for it in kept]


def _filled_in(items: list[Json], filler: str) -> Iterator[Json]:
    """With reasoning at the head of each of the assistant's turns that has calls."""

    def is_assistants(item: Json) -> bool:
        return item.get("role") == "assistant" or _is_reasoning(item) or _is_call(item)

    for _, run in groupby(items, is_assistants):
        turn = list(run)
        if any(map(_is_call, turn)) and not any(map(_is_reasoning, turn)):
            content = [{"type": "reasoning_text", "text": filler}]
            yield {"type": "reasoning", "summary": [], "content": content}
        yield from turn


def _is_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning"


def _is_call(item: Json) -> bool:
    return "call_id" in item and string(item.get("type")).endswith("_call")


def is_reference(item: Json) -> bool:
    """Its type is optional."""
    return "id" in item and "role" not in item and item.get("type") in (None, "item_reference")


def _is_made_up_reasoning(item: Json) -> bool:
    marked = is_marked(item.get("encrypted_content")) or is_marked(item.get("id"))
    return marked and _is_reasoning(item)


def _needs_no_id(item: Json) -> bool:
    return item.get("type") in _WHOLE_WITHOUT_ID or "role" in item
