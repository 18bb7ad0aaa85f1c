"""Tool calls and their results in a chat history."""

from msgspec import Raw

from proxy.formats import json
from proxy.formats.base import Json, Results, members, objects, string


def _calls_in(message: Json) -> list[str]:
    calls = [string(call.get("id")) for call in objects(message.get("tool_calls"))]
    has_legacy = any(members(message.get("function_call")).values())
    return [*calls, ""] if has_legacy else calls  # The legacy call has no id.


def _answers_in(message: Json) -> list[str]:
    is_result = message.get("role") in ("tool", "function")
    return [string(message.get("tool_call_id"))] if is_result else []


def _supply(messages: list[Raw], position: int, calls: list[str], text: str) -> None:
    legacy = members(json.loads(messages[position]).get("function_call"))
    end = position + 1
    while end < len(messages) and _answers_in(members(json.loads(messages[end]))):
        end += 1
    messages[end:end] = [
        json.raw(
            {"role": "function", "name": legacy.get("name"), "content": text}
            if legacy and not call
            else {"role": "tool", "tool_call_id": call, "content": text}
        )
        for call in calls
    ]


RESULTS = Results("messages", _calls_in, _answers_in, _supply)
