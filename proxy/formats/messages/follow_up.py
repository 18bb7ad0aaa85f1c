"""A messages answer whose calls were denied: asking again, and adding the next answer to it."""

from msgspec.structs import replace

from proxy.core.request import Request
from proxy.core.stream import Frame, PartDelta, PartEnd, PartStart
from proxy.formats import json, sse
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.calls import Denials
from proxy.formats.conversion.draft import Draft
from proxy.formats.follow_up import Split, by_events, with_turns
from proxy.formats.messages.calls import message_in
from proxy.formats.messages.client import as_events
from proxy.formats.messages.decode_response import MessagesDecoder
from proxy.formats.messages.results import failed_result
from proxy.formats.messages.state import THINKING


class MessagesDraft:
    def __init__(self) -> None:
        self._blocks: dict[int, Draft] = {}

    def add(self, payload: Json) -> None:
        index = count(payload.get("index"))
        if "content_block" in payload:
            self._blocks[index] = Draft(members(payload["content_block"]))
        elif payload.get("type") != "content_block_delta":
            self._blocks |= enumerate(map(Draft, objects(message_in(payload).get("content"))))
        elif block := self._blocks.get(index):
            for name, piece in members(payload.get("delta")).items():
                if name == "citation":
                    block.fields["citations"] = [*objects(block.fields.get("citations")), piece]
                elif name != "type" and isinstance(piece, str):
                    block.extend(name, piece)

    def follow_up(self, request: Request, denials: Denials) -> Request:
        blocks = (_with_input(each.whole()) for each in self._blocks.values())
        said = [it for it in blocks if it.get("type") != "text" or string(it.get("text")).strip()]
        results = [failed_result(call.id, text) for call, text in denials.items()]
        turns = [{"role": "assistant", "content": said}, {"role": "user", "content": results}]
        return with_turns(request, "messages", turns)


class MessagesJoiner:
    """A later answer's thinking is left out: Anthropic refuses a turn that has two answers'.

    The encoder keeps a later opening from the client, and gives its usage with the finish.
    """

    def __init__(self) -> None:
        self._sent = self._next = 0
        self._places: dict[int, int] = {}
        """The client's index for each of this answer's blocks."""

    def split(self, frame: Frame) -> Split:
        return by_events(frame)

    def watch(self, payload: Json) -> None:
        if payload.get("type") == "content_block_start":
            self._sent += 1
        elif payload.get("type") == "message_start":
            self._sent += len(objects(message_in(payload).get("content")))

    def resume(self) -> None:
        self._next, self._places = self._sent, {}

    def joined(self, frame: Frame) -> list[Frame]:
        payload = frame.payload
        if string(payload.get("type")).startswith("content_block"):
            return self._moved(frame)
        if not (content := (message := message_in(payload)).get("content")):
            return [frame]
        decode = MessagesDecoder(with_state=False).decode
        unpacked = [{**payload, "message": {**message, "content": []}}, *as_events(content)]
        frames = (Frame(sse.named(each), decode(each), each) for each in unpacked)
        return [out for each in frames for out in self.joined(each)]

    def whole(self, earlier: Json, later: Json) -> Json:
        added = [it for it in objects(later.get("content")) if it.get("type") not in THINKING]
        return {**later, "content": [*objects(earlier.get("content")), *added]}

    def _moved(self, frame: Frame) -> list[Frame]:
        own, block = count(frame.payload.get("index")), frame.payload.get("content_block")
        if block and members(block).get("type") not in THINKING:
            self._places[own] = self._next
            self._next += 1
        if (index := self._places.get(own)) is None:
            return []
        payload = {**frame.payload, "index": index}
        events = [
            replace(it, index=index) if isinstance(it, PartStart | PartDelta | PartEnd) else it
            for it in frame.events
        ]
        return [Frame(sse.named(payload), events, payload)]


def _with_input(block: Json) -> Json:
    if text := block.pop("partial_json", ""):
        block["input"] = json.object_as_written(text) or {}
    return block
