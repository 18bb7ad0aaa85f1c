"""The calls, results and questions in one message of a chat history."""

from proxy.core.steps import Asked, Called, Returned, Step
from proxy.formats.base import Json, members, objects, string


def steps_in(message: Json) -> list[Step]:
    role = message.get("role")
    if role in ("tool", "function"):
        return [Returned(string(message.get("tool_call_id")), message.get("content"))]
    if role == "user":
        return [Asked(message.get("content"))]
    if legacy := members(message.get("function_call")):
        return [_called("", legacy)]
    return [
        _called(string(call.get("id")), members(call.get("function") or call.get("custom")))
        for call in objects(message.get("tool_calls"))
    ]


def _called(call_id: str, function: Json) -> Called:
    arguments = function.get("arguments", function.get("input"))
    return Called(call_id, string(function.get("name")), arguments)
