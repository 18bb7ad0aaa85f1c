"""What ties a chat conversation to one provider."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import re2

from proxy.core.request import Request
from proxy.core.stream import OpaqueState
from proxy.formats import json
from proxy.formats.base import Json, objects, string
from proxy.formats.conversion import editing
from proxy.formats.conversion.draft import Draft
from proxy.formats.conversion.editing import remove
from proxy.formats.conversion.names import CallIds
from proxy.formats.conversion.opaque_state import is_marked
from proxy.providers.profiles import Profile

REASONING_FIELDS = ("reasoning_content", "reasoning")
_FILE_DATA = json.BytesSearch('_data"')
_FILE_TYPES = re2.compile(rb'"file_data"\s*:\s*"data:([^;,"]*)')

stored_input = partial(editing.file_id, history="messages")


class ReasoningState:
    """Gathers from one answer what its provider wants back."""

    def __init__(self) -> None:
        self.details: list[Draft] = []

    def add(self, details: list[Json]) -> None:
        """OpenRouter streams a detail in pieces, and wants it back whole."""
        for detail in details:
            if not (self.details and _continues(detail, last := self.details[-1])):
                self.details.append(Draft(detail))
                continue
            for key, value in detail.items():
                if value and key in ("text", "summary"):
                    last.extend(key, value)
                elif value:
                    last.fields[key] = value

    def take(self, calls: list[Json], begun: int) -> list[OpaqueState]:
        """Once the reasoning is over. Gemini signs a call as it begins, or in a later piece."""
        details, self.details = [each.whole() for each in self.details], []
        states: list[Json] = [{"details": details}] if details else []
        for at, call in enumerate(calls, begun - len(calls)):
            if signature := call.get("extra_content"):
                states.append({"call": max(at, 0), "extra_content": signature})
        return [OpaqueState(None, each) for each in states]


def has_functions(request: Request) -> bool:
    """Whether it offers its tools in the form that came before `tools`."""
    return bool(json.field(request.fields, "functions"))


def thinks_in_silence(request: Request) -> bool:
    return json.field(request.fields, "reasoning_effort") in ("high", "xhigh", "max")


def unmarked(body: Json) -> None:
    for message in objects(body.get("messages")):
        if remove(message, "reasoning_details", lambda detail: is_marked(detail.get("data"))):
            _forget_reasoning(message)


def stateless(body: Json, profile: Profile) -> None:
    ids, renamed = CallIds(profile), {}
    for message in objects(body.get("messages")):
        if not profile.reasoning_filler:
            _forget_reasoning(message)
        for call in (calls := objects(message.get("tool_calls"))):
            call.pop("extra_content", None)
            old = string(call.get("id"))
            call["id"] = renamed[old] = ids.fit(old)
        if calls:
            fill_in(message, profile)
        if new := renamed.get(string(message.get("tool_call_id"))):
            message["tool_call_id"] = new
    if profile.after_results and (messages := objects(body.get("messages"))):
        body["messages"] = [*_bridged(messages, profile.after_results)]


def unsuited(request: Request, profile: Profile) -> bool:
    if not (profile.functions and profile.tools) and has_functions(request):
        return True
    # OpenAI takes a file only as a PDF's bytes.
    has_files = not profile.document_links and _FILE_DATA.is_in(request.body)
    if has_files and any(not it.endswith(b"/pdf") for it in _FILE_TYPES.findall(request.body)):
        return True
    if not profile.user_last:
        return False
    last = objects(json.field(request.fields, "messages"))[-1:]
    return any(each.get("role") == "assistant" and not each.get("prefix") for each in last)


def fill_in(message: Json, profile: Profile) -> None:
    """Give a message with tool calls what the target would have given it, had it made them."""
    if profile.reasoning_filler and not message.get("reasoning_content"):
        message["reasoning_content"] = profile.reasoning_filler
    if profile.signature_filler:
        filler = {"google": {"thought_signature": profile.signature_filler}}
        objects(message["tool_calls"])[0].setdefault("extra_content", filler)


def _bridged(messages: list[Json], words: str) -> Iterator[Json]:
    """With the assistant's `words` wherever the user speaks right after a tool."""
    for before, message in pairwise([{}, *messages]):
        if (before.get("role"), message.get("role")) == ("tool", "user"):
            yield {"role": "assistant", "content": words}
        yield message


def _forget_reasoning(message: Json) -> None:
    for name in (*REASONING_FIELDS, "reasoning_details"):
        message.pop(name, None)


def _continues(detail: Json, last: Draft) -> bool:
    same = all(detail.get(key) == last.fields.get(key) for key in ("type", "index"))
    return same and "data" not in detail
