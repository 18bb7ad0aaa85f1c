"""Stored responses, which only the provider that made them can continue.

The proxy remembers none of them. An id belongs to the route's first provider of the format,
unless it ends in the tag of another.
"""

from functools import cache

from proxy.core.request import Request
from proxy.formats import json
from proxy.formats.base import members, string
from proxy.formats.conversion import opaque_state

PREVIOUS = "previous_response_id"


@cache
def tag_of(provider: str) -> str:
    return f"_{opaque_state.owner(provider)}"


def is_made_up(reference: object) -> bool:
    """Whether it names an answer whose id the proxy gave. A tag only follows a provider's id."""
    name = members(reference).get("previous_message_id", reference)
    return string(name).startswith((f"resp_{opaque_state.MARK}", f"msg_{opaque_state.MARK}"))


def previous_id(request: Request) -> str:
    return string(json.field(request.fields, PREVIOUS))


def is_stored(request: Request) -> bool:
    return json.field(request.fields, "store") is not False
