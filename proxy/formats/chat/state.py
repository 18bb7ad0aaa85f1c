"""What ties a chat request to one provider."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json, members, objects, string
from proxy.formats.conversion import editing
from proxy.formats.conversion.editing import remove
from proxy.formats.conversion.names import CallIds
from proxy.formats.conversion.opaque_state import is_marked
from proxy.providers.profiles import Profile

REASONING_FIELDS = ("reasoning_content", "reasoning")

stored_input = partial(editing.file_id, history="messages")


def has_functions(request: Request) -> bool:
    """Whether it offers its tools in the form that came before `tools`."""
    return bool(json.field(request.fields, "functions"))


def thinks_in_silence(request: Request) -> bool:
    return json.field(request.fields, "reasoning_effort") in ("high", "xhigh", "max")


def ask_for_usage(request: Request) -> Request:
    options = members(json.field(request.fields, "stream_options"))
    if options.get("include_usage"):
        return request
    fields = {**request.fields, "stream_options": json.raw(options | {"include_usage": True})}
    return replace(request, body=json.join_object(fields), fields=fields)


def is_usage_report(payload: Json) -> bool:
    return bool(payload.get("usage")) and not payload.get("choices")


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


def misordered(request: Request, profile: Profile) -> bool:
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
