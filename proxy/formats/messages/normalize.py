"""Messages events in which each call comes once."""

from proxy.core.stream import Frame
from proxy.formats.arguments import as_text, canonical, drop_doubles
from proxy.formats.base import Json, members, string
from proxy.formats.items import ItemNormalizer, Stated


class MessagesNormalizer(ItemNormalizer):
    INDEX = "index"
    OPENING = "content_block_start"
    CLOSING = "content_block_stop"
    ENDINGS = ("message_delta", "message_stop")

    def call_in(self, payload: Json) -> Stated | None:
        return _stated(members(payload.get("content_block")))

    def piece_in(self, payload: Json) -> str:
        return string(members(payload.get("delta")).get("partial_json"))

    def ending(self, frame: Frame) -> Frame | None:
        delta = members(frame.payload.get("delta"))
        return (
            frame if delta.get("stop_reason") or frame.payload["type"] == "message_stop" else None
        )


def drop_doubled_calls(body: Json) -> bool:
    return drop_doubles(body.get("content"), "id", _identity)


def _stated(block: Json) -> Stated | None:
    if block.get("type") != "tool_use":
        return None
    return Stated(string(block.get("id")), string(block.get("name")), as_text(block.get("input")))


def _identity(block: Json) -> Stated | None:
    call = _stated(block)
    return call and call._replace(arguments=canonical(call.arguments))
