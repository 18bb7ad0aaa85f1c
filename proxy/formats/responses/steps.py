"""The call, result or question that one item of a responses input is."""

from proxy.core.steps import Asked, Called, Returned, Step
from proxy.formats.base import Json, string

_INCIDENTAL = ("type", "id", "call_id", "status")


def steps_in(item: Json) -> list[Step]:
    kind, call_id = string(item.get("type")), string(item.get("call_id"))
    if item.get("role") == "user":
        return [Asked(item.get("content"))]
    if kind.endswith("_output"):
        return [Returned(call_id, item.get("output", item.get("tools")))]
    if not (call_id and kind.endswith("_call")):
        return []
    if name := string(item.get("name")):
        return [Called(call_id, name, item.get("arguments", item.get("input")))]
    given = [value for key, value in item.items() if key not in _INCIDENTAL]
    return [Called(call_id, kind.removesuffix("_call"), given)]
