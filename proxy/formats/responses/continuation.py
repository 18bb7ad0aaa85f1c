"""How each format adds text to a stream that is under way, and then ends it."""

from collections.abc import Callable, Mapping
from typing import Protocol

from proxy.core.api import Api
from proxy.core.mark import MARK
from proxy.core.request import Request
from proxy.core.stream import End, Finish, Frame, PartDelta, PartEnd, PartKind, PartStart
from proxy.core.usage import Usage
from proxy.formats import DIALECTS, sse
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.conversion.opaque_state import digest
from proxy.formats.conversion.usage import chat_usage, messages_usage, responses_usage, wants_usage
from proxy.formats.responses.client import text_part


class Seam(Protocol):
    def watch(self, payload: Json) -> None:
        """An event of the first answer, which the client has been sent."""

    def say(self, text: str) -> list[Frame]: ...

    def finish(self, finish: Finish, payload: Json, usage: Usage) -> list[Frame]:
        """`payload` is the event in which the continuation finished."""


class ChatSeam:
    def __init__(self, request: Request) -> None:
        self._wants_usage = wants_usage(request)
        self._last: Json = {}

    def watch(self, payload: Json) -> None:
        self._last = payload if payload.get("id") else self._last

    def say(self, text: str) -> list[Frame]:
        choice = {"index": 0, "delta": {"content": text}, "finish_reason": None}
        return [self._chunk(PartDelta(0, PartKind.TEXT, text), choices=[choice])]

    def finish(self, finish: Finish, payload: Json, usage: Usage) -> list[Frame]:
        choice = {"index": 0, "delta": {}, "finish_reason": finish.reason}
        frames = [self._chunk(finish, choices=[choice])]
        if self._wants_usage:
            frames.append(self._chunk(usage, choices=[], usage=chat_usage(usage)))
        return [*frames, Frame(DIALECTS[Api.CHAT].end_marker, [End()])]

    def _chunk(self, event: PartDelta | Finish | Usage, /, **fields: object) -> Frame:
        head = {key: self._last.get(key) for key in ("id", "object", "created", "model")}
        return Frame(sse.unnamed(head | fields), [event], head | fields)


class MessagesSeam:
    def __init__(self, request: Request) -> None:
        self._index = -1
        self._open = False

    def watch(self, payload: Json) -> None:
        if payload.get("type") in ("content_block_start", "content_block_stop"):
            self._index, self._open = count(payload.get("index")), "content_block" in payload

    def say(self, text: str) -> list[Frame]:
        frames = []
        if not self._open:
            self._index, self._open = self._index + 1, True
            start = PartStart(self._index, PartKind.TEXT)
            frames.append(self._block(start, "start", content_block={"type": "text", "text": ""}))
        piece = PartDelta(self._index, PartKind.TEXT, text)
        return [*frames, self._block(piece, "delta", delta={"type": "text_delta", "text": text})]

    def finish(self, finish: Finish, payload: Json, usage: Usage) -> list[Frame]:
        last = {**payload, "usage": messages_usage(usage)}
        return [
            *([self._block(PartEnd(self._index), "stop")] if self._open else []),
            Frame(sse.named(last), [usage, finish], last),
            Frame(DIALECTS[Api.MESSAGES].end_marker, [End()]),
        ]

    def _block(self, event: PartStart | PartDelta | PartEnd, stage: str, **fields: object) -> Frame:
        payload = {"type": f"content_block_{stage}", "index": self._index, **fields}
        return Frame(sse.named(payload), [event], payload)


class ResponsesSeam:
    """Its frames have no bytes, so the encoder numbers them and gives them the announced id."""

    _CLOSINGS = ("output_text.done", "content_part.done", "output_item.done")

    def __init__(self, request: Request) -> None:
        self._response: Json = {}
        self._output: list[Json] = []
        """Every item announced. llama.cpp begins one before it has closed the last."""
        self._places: dict[str, int] = {}
        """Where each item is in the output, by its id."""
        self._item: Json = {}
        self._parts: list[list[str]] = []
        """The text of each part of the open item."""
        self._closed = len(self._CLOSINGS)
        """How many of the open item's closing events have been sent."""

    @property
    def _index(self) -> int:
        return len(self._output) - 1

    def watch(self, payload: Json) -> None:
        match name := string(payload.get("type")).removeprefix("response."):
            case "created":
                self._response = members(payload.get("response"))
            case "output_item.added":
                self._item, self._parts, self._closed = members(payload.get("item")), [], 0
                self._places[string(self._item.get("id"))] = len(self._output)
                self._output.append(self._item)
            case "output_item.done":
                item = members(payload.get("item"))
                at = self._places.setdefault(string(item.get("id")), len(self._output))
                self._output[at : at + 1] = [item]
                if at < self._index:
                    return
            case "content_part.added":
                self._parts.append([])
                self._closed = 0
            case "output_text.delta":
                self._parts = self._parts or [[]]
                self._parts[-1].append(string(payload.get("delta")))
        if name in self._CLOSINGS:
            self._closed = self._CLOSINGS.index(name) + 1

    def say(self, text: str) -> list[Frame]:
        frames = []
        if self._closed:
            frames += self._close()
            item_id = f"msg_{MARK}{digest([self._item.get('id'), len(self._output)], 24)}"
            item = {"id": item_id, "type": "message", "role": "assistant", "content": []}
            frames.append(self._item_event("added", {**item, "status": "in_progress"}))
        if not self._parts:
            frames.append(self._part_event("content_part.added", part=text_part("")))
        delta = self._part_event("output_text.delta", delta=text, logprobs=[])
        piece = PartDelta(self._index, PartKind.TEXT, text)
        return [*frames, Frame(b"", [piece], delta.payload)]

    def finish(self, finish: Finish, payload: Json, usage: Usage) -> list[Frame]:
        frames, theirs = self._close(), members(payload.get("response"))
        response = self._response | {
            "status": theirs.get("status", "completed"),
            "incomplete_details": theirs.get("incomplete_details"),
            "output": objects(self._output),
            "store": False,  # No provider has the whole of it.
            "usage": responses_usage(usage),
        }
        last = {"type": payload.get("type", "response.completed"), "response": response}
        return [*frames, Frame(b"", [usage, finish, End()], last)]

    def _close(self) -> list[Frame]:
        parts, frames = [text_part("".join(each)) for each in self._parts], []
        if parts and self._closed < 1:
            frames.append(self._part_event("output_text.done", text=parts[-1]["text"], logprobs=[]))
        if parts and self._closed < 2:
            frames.append(self._part_event("content_part.done", part=parts[-1]))
        if self._closed < 3:
            item = {**self._item, "status": "completed", "content": parts}
            frames.append(self._item_event("done", item))
        return frames

    def _item_event(self, stage: str, item: Json) -> Frame:
        index = self._index + (stage == "added")
        return self._event(f"output_item.{stage}", item=item, output_index=index)

    def _part_event(self, name: str, /, **fields: object) -> Frame:
        place = {"item_id": self._item.get("id"), "content_index": max(len(self._parts) - 1, 0)}
        return self._event(name, **place, **fields)

    def _event(self, name: str, /, **fields: object) -> Frame:
        payload = {"type": f"response.{name}", "output_index": self._index, **fields}
        self.watch(payload)
        return Frame(b"", [], payload)


SEAMS: Mapping[Api, Callable[[Request], Seam]] = {
    Api.CHAT: ChatSeam,
    Api.RESPONSES: ResponsesSeam,
    Api.MESSAGES: MessagesSeam,
}
