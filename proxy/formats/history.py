"""Reading the list of messages that each format's requests carry."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice

from msgspec import Raw

from proxy.core.request import Conversation, Request
from proxy.formats import json
from proxy.formats.base import Json, members, objects, string

_MESSAGE = re.compile(rb'\{\s*"(?:role|content|parts)"')
_SHORT = 64 * 1024
_SEARCHED = 256 * 1024
_TELLING_SEQUEL, _LONGEST_SEQUEL = 3, 16
_RANDOM_ID = re.compile(r"(?=\D*\d)(?!.*[\W_]\d{1,4}\Z).{20}")
"""Any other may be a tool's name or a count, as in `functions.read_file:0`, and so come again."""


def conversation(request: Request, *, history: str, system: str = "") -> Conversation:
    return conversation_of(text_of(json.field(request.fields, system)), items_of(request, history))


def conversation_of(system: str, items: Iterator[Json]) -> Conversation:
    """Read only as far as it takes to tell one from another, however long the history is."""
    prompt = [system]
    first: str | None = None
    asked: list[str] = []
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
    said: list[str] = []
    answered = 1
    for item in chain([answer], islice(rest, _LONGEST_SEQUEL - 1)):
        role, ids = item.get("role"), _call_ids(item)
        text = text_of(item.get("content")) if role in ("user", "assistant") else ""
        text += "".join(ids)
        if not said:
            said.append(f"{asked}\n{text}")
        elif text:
            said.append(text)
            if role != "user":
                answered = len(said)
        if ids and any(map(_RANDOM_ID.match, ids)):
            break
    return tuple(said[:answered] if answered >= _TELLING_SEQUEL else said)


def _call_ids(item: Json) -> list[str]:
    if len(item) == 2 and "role" in item and isinstance(item.get("content"), str):
        return []
    blocks = (it for it in objects(item.get("content")) if it.get("type") == "tool_use")
    calls = (*objects(item.get("tool_calls")), *blocks)
    return [string(item.get("call_id")), *(string(call.get("id")) for call in calls)]


def split_history(fields: Mapping[str, Raw], name: str) -> list[Raw]:
    """Its items, undecoded. A text stands for a user's message, and one item for a list of one."""
    history = fields.get(name, Raw(b"[]"))
    match bytes(memoryview(history)[:1]):
        case b"[":
            return json.split_array(history)
        case b'"':
            return [json.raw({"role": "user", "content": history})]
        case b"{":
            return [history]
    return []


def items_of(request: Request, name: str) -> Iterator[Json]:
    read = 0
    if len(history := request.fields.get(name, b"")) > _SHORT:
        for items in _opening(memoryview(history)):
            read += len(items)
            yield from map(members, items)
    yield from map(members, map(json.loads, split_history(request.fields, name)[read:]))


def _opening(text: memoryview) -> Iterator[list[object]]:
    """A long history's first items, cut before every fourth object that opens as a message does.

    A cut parses only if it is between two items.
    """
    start, bracket = 0, b""
    with suppress(ValueError):
        for message in islice(_MESSAGE.finditer(text, 0, _SEARCHED), 3, None, 4):
            yield json.loads(b"".join((bracket, text[start : message.start()], b"null]")))[:-1]
            start, bracket = message.start(), b"["
