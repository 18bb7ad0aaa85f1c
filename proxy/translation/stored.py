"""Stored responses, which only the provider that made them can continue.

The proxy remembers none of them. An id belongs to the route's first provider of the format,
unless it ends in the tag of another.
"""

from functools import cache

from proxy.core.request import Request
from proxy.core.stream import Frame
from proxy.formats import json, sse
from proxy.formats.base import Json, members, string
from proxy.formats.conversion import opaque_state
from proxy.formats.streams import StreamReader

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


def tagged(response: Json, tag: str) -> Json:
    return {**response, "id": response["id"] + tag} if string(response.get("id")) else response


class TaggingReader(StreamReader):
    """Alters only the few events that hold the whole response."""

    def __init__(
        self, request: Request, tag: str, *, event_limit: int, trust_end_marker: bool
    ) -> None:
        super().__init__(request, event_limit=event_limit, trust_end_marker=trust_end_marker)
        self._tag = tag

    def feed(self, chunk: bytes) -> list[Frame]:
        frames = super().feed(chunk)
        return [self._tagged(each) if "response" in each.payload else each for each in frames]

    def _tagged(self, frame: Frame) -> Frame:
        response = tagged(members(frame.payload["response"]), self._tag)
        payload = {**frame.payload, "response": response}
        return Frame(sse.named(payload), frame.events, payload)
