"""Adding another target's text to a Responses stream that is under way, and then ending it."""

from proxy.core.mark import MARK
from proxy.core.request import Request
from proxy.core.stream import End, Finish, Frame, PartDelta, PartKind
from proxy.core.usage import Usage
from proxy.formats import json
from proxy.formats.base import Json, members, objects, string
from proxy.formats.conversion.opaque_state import digest
from proxy.formats.responses.client import responses_usage, text_part


class ResponsesExtender:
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

    @staticmethod
    def message(message: Json) -> Json:
        return {"type": "message", **message}  # llama.cpp insists on the type.

    @staticmethod
    def is_plain_text(request: Request) -> bool:
        """Codex offers its tools in the input. The words alone, in any text, only cost a parse."""
        items = json.field(request.fields, "input") if b'"additional_tools"' in request.body else ()
        return all(item.get("type") != "additional_tools" for item in objects(items))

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

    def text(self, text: str) -> list[Frame]:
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
