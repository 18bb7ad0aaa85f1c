"""A conversation's beginning, and its calls and their results."""

from msgspec import Raw

from proxy.core.request import Conversation, Request
from proxy.formats import history, json
from proxy.formats.base import Json, Results, members, string
from proxy.formats.gemini.parts import CallNames, field, parts_of, pick, words


def conversation(request: Request) -> Conversation:
    messages = map(_as_message, history.items_of(request, "contents"))
    return history.conversation_of(words(field(request, "systemInstruction")), messages)


def _as_message(content: Json) -> Json:
    if content.get("role") == "model":
        calls = [
            {"id": each.get("id") or each.get("name")} for each in _of(content, "functionCall")
        ]
        return {"role": "assistant", "content": words(content), "tool_calls": calls}
    return {
        "role": "tool" if _of(content, "functionResponse") else "user",
        "content": words(content),
    }


def _of(content: Json, kind: str) -> list[Json]:
    return [members(found) for part in parts_of(content) if (found := pick(part, kind))]


def _ids(content: Json, kind: str) -> list[str]:
    """Both of each one's names, since clients add ids to calls that came without."""
    names = CallNames()
    return [
        it for each in _of(content, kind) for it in (string(each.get("id")), names.of(each)) if it
    ]


def failed_result(call: Json, text: str) -> Json:
    known = {key: call[key] for key in ("id", "name") if key in call}
    return {"functionResponse": {**known, "response": {"error": text}}}


def _supply(contents: list[Raw], position: int, calls: list[str], text: str) -> None:
    """All of a turn's results belong in the one that follows."""
    names = CallNames()
    results: list[Json] = []
    for call in _of(members(json.loads(contents[position])), "functionCall"):
        if names.of(call) in calls or call.get("id") in calls:
            results.append(failed_result(call, text))
    at = position + 1
    following = members(json.loads(contents[at])) if at < len(contents) else {}
    if _of(following, "functionResponse"):
        contents[at] = json.raw({**following, "parts": [*parts_of(following), *results]})
    else:
        contents.insert(at, json.raw({"role": "user", "parts": results}))


RESULTS = Results(
    "contents",
    calls_in=lambda content: _ids(content, "functionCall"),
    answers_in=lambda content: _ids(content, "functionResponse"),
    supply=_supply,
)
