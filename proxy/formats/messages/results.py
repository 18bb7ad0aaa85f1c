"""Tool calls and their results in a messages history."""

from msgspec import Raw

from proxy.formats import json
from proxy.formats.base import Json, Results, members, objects, string


def _ids(message: Json, kind: str, key: str) -> list[str]:
    blocks = objects(message.get("content"))
    return [string(block.get(key)) for block in blocks if block.get("type") == kind]


def failed_result(call: str, text: str) -> Json:
    return {"type": "tool_result", "tool_use_id": call, "content": text, "is_error": True}


def _supply(messages: list[Raw], position: int, calls: list[str], text: str) -> None:
    """Results belong in the very next user message, ahead of its text."""
    results = [json.raw(failed_result(call, text)) for call in calls]
    later = ((at, members(json.loads(messages[at]))) for at in range(position + 1, len(messages)))
    after, following = next(
        (it for it in later if it[1].get("role") != "system"), (0, members(None))
    )
    content = following.get("content")
    if following.get("role") != "user" or not isinstance(content, str | list):
        messages.insert(position + 1, json.raw({"role": "user", "content": results}))
        return

    fields = json.split_object(messages[after])
    if isinstance(content, list):
        results += json.split_array(fields["content"])
    elif content:
        results.append(json.raw({"type": "text", "text": content}))
    messages[after] = Raw(json.join_object({**fields, "content": json.raw(results)}))


RESULTS = Results(
    "messages",
    calls_in=lambda message: _ids(message, "tool_use", "id"),
    answers_in=lambda message: _ids(message, "tool_result", "tool_use_id"),
    supply=_supply,
)
