"""What ties a messages request to one provider."""

from collections.abc import Callable
from functools import partial

import re2

from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json, members, objects, string
from proxy.formats.conversion import editing
from proxy.formats.conversion.editing import remove
from proxy.formats.conversion.media import true_type
from proxy.formats.conversion.opaque_state import is_marked
from proxy.providers.profiles import Profile

THINKING = ("thinking", "redacted_thinking")
STORED_FIELDS = ("container", "thread")

_LABELS = {
    b"/9j/": b"image/jpeg",
    b"iVBOR": b"image/png",
    b"R0lGOD": b"image/gif",
    b"UklGR": b"image/webp",
}
"""By how an image begins in base64."""
_IMAGE_MARKS = re2.compile(rb'"(?:data|media_type)"\s*:\s*"(%b|\w+/[\w-]+)' % b"|".join(_LABELS))
_BASE64 = json.BytesSearch('64"')
"""The end of `"base64"`, which is the type of every source that has data."""

stored_input = partial(editing.file_id, history="messages")


def unmarked(body: Json) -> None:
    editing.forget_made_up(body, "diagnostics", "previous_message_id")
    if _remove_blocks(body, lambda block: is_marked(block.get("signature"))):
        settle_thinking(body)


def stateless(body: Json, profile: Profile) -> None:
    if profile.reasoning_filler:
        _remove_blocks(body, lambda block: block.get("type") == "redacted_thinking")
        _fill_in(body, profile.reasoning_filler)
        return
    _remove_blocks(body, lambda block: block.get("type") in THINKING)
    settle_thinking(body)


def relabelled(request: Request) -> Request:
    """There is no parsing if all its images and all their labels are of one type."""
    if not _BASE64.is_in(request.body):
        return request
    found = {_LABELS.get(each, each) for each in _IMAGE_MARKS.findall(request.body)}
    return editing.edited(request, _relabel) if len(found) > 1 else request


def _relabel(body: Json) -> None:
    for block in editing.parts(body.get("messages")):
        source = members(block.get("source"))
        if block.get("type") == "image" and (kind := true_type(string(source.get("data")))):
            source["media_type"] = kind


def has_own_shape(request: Request) -> bool:
    return members(json.field(request.fields, "output_format")).get("type") not in (None, "text")


def is_budgeted(body: Json) -> bool:
    return members(body.get("thinking")).get("type") == "enabled"


def settle_thinking(body: Json) -> bool:
    """Turn thinking off if it is on a budget, and an open tool turn did not begin with any.

    Tells whether it did. Adaptive thinking makes no such demand.
    """
    if not is_budgeted(body):
        return False
    opener: list[object] | None = None
    for message in objects(body.get("messages")):
        kinds = [block.get("type") for block in objects(message.get("content"))]
        if message.get("role") == "user" and "tool_result" not in kinds:
            opener = None
        elif opener is None and "tool_use" in kinds:
            opener = kinds
    if opener is None or opener[0] in THINKING:
        return False
    del body["thinking"]
    _remove_blocks(body, lambda block: block.get("type") in THINKING)
    keep_no_thinking(members(body.get("context_management")))
    return True


def without_thinking(request: Request) -> Json:
    management = json.field(request.fields, "context_management")
    keep_no_thinking(members(management))
    return {"context_management": management}


def keep_no_thinking(management: Json) -> None:
    """An edit of the context's thinking is refused where there is none."""
    remove(management, "edits", lambda edit: string(edit.get("type")).startswith("clear_thinking"))


def _fill_in(body: Json, filler: str) -> None:
    for message in objects(body.get("messages")):
        kinds = [block.get("type") for block in objects(message.get("content"))]
        if "tool_use" in kinds and "thinking" not in kinds:
            message["content"].insert(0, {"type": "thinking", "thinking": filler, "signature": ""})


def _remove_blocks(body: Json, unwanted: Callable[[Json], bool]) -> bool:
    edited = [each for each in objects(body.get("messages")) if remove(each, "content", unwanted)]
    emptied = {id(each) for each in edited if not each["content"]}
    remove(body, "messages", lambda message: id(message) in emptied)
    return bool(edited)
