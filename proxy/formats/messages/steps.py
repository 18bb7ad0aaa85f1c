"""The calls, results and questions in one message of a messages history."""

from proxy.core.steps import Asked, Called, Returned, Step
from proxy.formats.base import Json, objects, string


def steps_in(message: Json) -> list[Step]:
    content, steps = message.get("content"), list[Step]()
    for block in objects(content):
        kind = block.get("type")
        if kind == "tool_use":
            steps.append(
                Called(string(block.get("id")), string(block.get("name")), block.get("input"))
            )
        elif kind == "tool_result":
            steps.append(Returned(string(block.get("tool_use_id")), _plain(block.get("content"))))
    return [Asked(_plain(content))] if not steps and message.get("role") == "user" else steps


def _plain(content: object) -> object:
    """Without the cache marks, which move each turn and make a list of a string."""
    if not isinstance(content, list):
        return content
    parts = [it.get("text", {**it, "cache_control": None}) for it in objects(content)]
    return parts[0] if len(parts) == 1 else parts
