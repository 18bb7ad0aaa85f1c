"""Reading the list of messages that each format's requests carry."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from msgspec import Raw

from proxy.dialects import json
from proxy.dialects.base import Json, members, objects, string
from proxy.model.request import Conversation, Request

_ASSISTANT = re.compile(rb'\{\s*"role"\s*:\s*"assistant"')
_SHORT = 64 * 1024
_SEARCHED = 256 * 1024
_TELLING_SEQUEL, _LONGEST_SEQUEL = 3, 16
_RANDOM_ID = re.compile(r"(?=\D*\d)(?!.*[\W_]\d{1,4}\Z).{20}")
"""Any other may be a tool's name or a count, as in `functions.read_file:0`, and so come again."""


def conversation(request: Request, *, history: str, system: str = "") -> Conversation:
    """Read only as far as it takes to tell one from another, however long the history is."""
    prompt = [text_of(json.field(request.fields, system))]
    first: str | None = None
    asked: list[str] = []
    items = _items(request, history)
    for item in items:
        role = item.get("role")
        if role == "assistant" or (role is None and string(item.get("call_id"))):
            sequel = _sequel("\n".join(asked), item, items)
            return Conversation("\n".join(prompt), first or "", answered=True, sequel=sequel)
        if first is None and role == "user":
            first = text_of(item.get("content"))
        elif first is None and role in ("system", "developer"):
            prompt.append(text_of(item.get("content")))
        elif role == "user":
            asked.append(text_of(item.get("content")))
    return Conversation("\n".join(prompt), first or "", answered=False)


def text_of(content: object) -> str:
    """Text alone, since clients move cache hints about from one turn to the next."""
    if isinstance(content, list):
        return "".join(string(members(part).get("text")) for part in content)
    return string(content)


def _sequel(asked: str, answer: Json, rest: Iterable[Json]) -> tuple[str, ...]:
    """Tools' results are left out, since agents shorten old ones.

    So is what has no answer yet, once there is enough without it: people edit their last message,
    and agents add reminders to it that the next request lacks.
    """
    said, answered = [f"{asked}\n{_said(answer)}"], 1
    if not _is_unique(answer):
        for item in islice(rest, _LONGEST_SEQUEL - 1):
            if text := _said(item):
                said.append(text)
                if item.get("role") != "user":
                    answered = len(said)
            if _is_unique(item):
                break
    return tuple(said[:answered] if answered >= _TELLING_SEQUEL else said)


def _said(item: Json) -> str:
    text = text_of(item.get("content")) if item.get("role") in ("user", "assistant") else ""
    return text + "".join(_call_ids(item))


def _is_unique(item: Json) -> bool:
    return any(map(_RANDOM_ID.match, _call_ids(item)))


def _call_ids(item: Json) -> list[str]:
    blocks = (it for it in objects(item.get("content")) if it.get("type") == "tool_use")
    calls = (*objects(item.get("tool_calls")), *blocks)
    return [string(item.get("call_id")), *(string(call.get("id")) for call in calls)]


def _items(request: Request, name: str) -> Iterator[Json]:
    if name not in request.fields:
        return
    opening = _opening(history := request.fields[name])
    yield from (members(json.loads(item)) for item in opening)
    try:
        rest = json.split_array(history)[len(opening) :]
    except ValueError:
        yield {"role": "user", "content": json.field(request.fields, name)}
    else:
        yield from (members(json.loads(item)) for item in rest)


def _opening(history: Raw) -> list[Raw]:
    """What comes before the assistant's second turn. The cut parses only if that is there."""
    if len(history) > _SHORT:
        for turn in islice(_ASSISTANT.finditer(memoryview(history), 0, _SEARCHED), 1, 2):
            with suppress(ValueError):
                return json.split_array(bytes(memoryview(history)[: turn.end()]) + b"}]")[:-1]
    return []
