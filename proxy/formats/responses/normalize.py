"""Responses events in which each call comes once."""

from proxy.core.stream import Frame
from proxy.formats import sse
from proxy.formats.arguments import canonical, drop_doubles
from proxy.formats.base import Json, members, string
from proxy.formats.items import ItemNormalizer, Stated
from proxy.formats.responses.decode_response import call_input, is_client_call, tool_name


class ResponsesNormalizer(ItemNormalizer):
    INDEX = "output_index"
    OPENING = "response.output_item.added"
    CLOSING = "response.output_item.done"
    ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.error")

    def call_in(self, payload: Json) -> Stated | None:
        return _stated(members(payload.get("item")))

    def piece_in(self, payload: Json) -> str:
        is_piece = payload.get("type") == "response.function_call_arguments.delta"
        return string(payload.get("delta")) if is_piece else ""

    def ending(self, frame: Frame) -> Frame:
        if drop_doubled_calls(members(frame.payload.get("response"))):
            return Frame(sse.named(frame.payload), [], frame.payload)
        return frame


def drop_doubled_calls(body: Json) -> bool:
    return drop_doubles(body.get("output"), "call_id", _identity)


def _stated(item: Json) -> Stated | None:
    if not is_client_call(item):
        return None
    name = f"{string(item.get('namespace'))}.{tool_name(item)}"
    return Stated(string(item.get("call_id")), name, call_input(item))


def _identity(item: Json) -> Stated | None:
    call = _stated(item)
    return call and call._replace(arguments=canonical(call.arguments))
