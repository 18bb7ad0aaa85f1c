"""The call, result or question that one item of a responses input is."""

from proxy.core.steps import Asked, Called, Returned, Step
from proxy.formats.base import Json, string
from proxy.formats.responses.decode_response import call_input, tool_name


def steps_in(item: Json) -> list[Step]:
    kind, call_id = string(item.get("type")), string(item.get("call_id"))
    if item.get("role") == "user":
        return [Asked(item.get("content"))]
    if kind.endswith("_output"):
        return [Returned(call_id, item.get("output", item.get("tools")))]
    is_call = call_id and kind.endswith("_call")
    return [Called(call_id, tool_name(item), call_input(item))] if is_call else []
