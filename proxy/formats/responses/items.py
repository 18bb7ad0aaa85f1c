"""A responses input as a list of items, and the items of an answer."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Raw

from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import Json, members, objects, string
from proxy.formats.responses.state import is_reference


def items_in(request: Request) -> list[Raw] | None:
    try:
        return json.split_array(request.fields["input"])
    except (KeyError, ValueError):
        said = json.field(request.fields, "input")
    if not isinstance(said, str | None):
        return None
    return [json.raw({"role": "user", "content": said})] if said else []


def with_items(request: Request, items: Sequence[Raw | Json], without: str = "") -> Request:
    fields = {**request.fields, "input": json.raw(items)}
    fields.pop(without, None)
    body = json.join_object(fields)
    return replace(request, data=body, fields=json.split_object(body))


def reference(item: Raw) -> str:
    read = members(json.loads(item)) if b'"id"' in bytes(item) else {}
    return string(read["id"]) if is_reference(read) else ""


def finished_item(payload: Json) -> Json:
    is_done = payload.get("type") == "response.output_item.done"
    return members(payload.get("item")) if is_done else {}


def output_of(response: Json) -> list[Json] | None:
    is_pending = response.get("status") in ("queued", "in_progress")
    return None if is_pending else objects(response.get("output"))
