"""The tool calls in responses events."""

from collections.abc import Sequence

from proxy.core.mark import MARK
from proxy.core.stream import Frame, PartDelta, PartKind
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.calls import Denials, SeenCall
from proxy.formats.responses.client import text_part
from proxy.formats.responses.decode_response import call_input, is_client_call, is_event, tool_name

_INPUT_EVENTS = {
    "response.function_call_arguments": "arguments",
    "response.custom_tool_call_input": "input",
}
_TERMINAL = ("response.completed", "response.incomplete")


class ResponsesCalls:
    def __init__(self) -> None:
        self._known: dict[object, SeenCall] = {}
        """By each of output index, item id and call id."""
        self._positions: dict[SeenCall, int] = {}
        self._latest: SeenCall | None = None
        self._items = 0
        self._replaced: set[SeenCall] = set()

    def scan(self, payload: Json) -> Sequence[SeenCall]:
        name = string(payload.get("type"))
        if name == "response.output_text.delta":
            return ()
        if name.startswith("response.output_item."):
            added = name.endswith(".added")
            position = count(payload.get("output_index", self._items - (not added)))
            self._items += added
            item = members(payload.get("item"))
            return [self._stated(item, position, final=not added)] if is_client_call(item) else ()
        if output := objects(response_in(payload).get("output")):
            final = not name or name in _TERMINAL
            calls = ((at, item) for at, item in enumerate(output) if is_client_call(item))
            return [self._stated(item, at, final=final) for at, item in calls]
        return self._inside(name, payload)

    def rewrite(self, frame: Frame, calls: Sequence[SeenCall], denials: Denials) -> list[Frame]:
        denied = [call for call in calls if call in denials]
        if not denied:
            return [frame]
        # A frame with no bytes has the encoder write it, and number all events from there on.
        frames = []
        for call in denied:
            if call not in self._replaced:
                self._replaced.add(call)
                frames += _text_item(self._positions[call], call, denials[call])
        response, remaining = response_in(frame.payload), iter(calls)
        if response.get("output"):
            output = [
                _message(self._positions[call], call, denials[call])
                if is_client_call(item) and (call := next(remaining)) in denials
                else item
                for item in objects(response["output"])
            ]
            response = {**response, "output": output}
            streamed = response_in(frame.payload) is not frame.payload
            payload = {**frame.payload, "response": response} if streamed else response
            frames.append(Frame(b"", frame.events, payload))
        return frames

    def _new(self, position: int) -> SeenCall:
        call = self._latest = self._known[position] = SeenCall("", "", named=False)
        self._positions[call] = position
        return call

    def _stated(self, item: Json, position: int, *, final: bool) -> SeenCall:
        call_id, name = string(item.get("call_id")), tool_name(item)
        keys = [key for key in (("item", string(item.get("id"))), ("call", call_id)) if key[1]]
        call = self._known.get(keys[0] if keys else position)
        if call is None and final and (same := self._known.get(("call", call_id))):
            call = same if self._positions[same] == position else None  # Its item id has changed.
        if call is None:
            early = self._known.get(position)
            call = early if early and not (early.named or early.id) else self._new(position)
        self._known |= dict.fromkeys(keys, call)
        call.id, call.kind = call.id or call_id, string(item.get("type"))
        if not call.named:
            call.free_text = item.get("type") == "custom_tool_call"
        call.rename(name, string(item.get("namespace")) or call.namespace)
        # A built-in call's input is an object that is still filling in.
        if final or (not call.pieces and isinstance(item.get("arguments", item.get("input")), str)):
            call.restate(call_input(item))
        call.complete = call.complete or final
        return call

    def _inside(self, name: str, payload: Json) -> Sequence[SeenCall]:
        """An event about the inside of an item."""
        item_id = string(payload.get("item_id"))
        family, _, stage = name.rpartition(".")
        # llama.cpp gives a call's item no id, and refers to it by its call id.
        keys = [("item", item_id), ("call", item_id)] if item_id else []
        call = next(filter(None, map(self._known.get, keys)), None)
        if call is None and "output_index" in payload:
            call = self._known.get(count(payload["output_index"]))
        elif call is None and family in _INPUT_EVENTS:
            call = self._latest
        if call is None and family in _INPUT_EVENTS:  # Arguments are held even with no item yet.
            call = self._new(count(payload.get("output_index", self._items)))
            self._known |= dict.fromkeys(keys[:1], call)
        if call is None:
            return ()
        if family in _INPUT_EVENTS and stage == "delta":
            call.extend(payload.get("delta"))
        elif family in _INPUT_EVENTS:
            call.restate(payload.get(_INPUT_EVENTS[family]))
        return [call]


def response_in(payload: Json) -> Json:
    """An unstreamed answer is a response, whatever fields it has, and an event may hold one."""
    whole = "output" in payload and not is_event(payload)
    return payload if whole else members(payload.get("response"))


def _message(position: int, call: SeenCall, text: str) -> Json:
    return {
        "id": f"msg_{MARK}denied_{id(call):x}_{position}",
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [text_part(text)],
    }


def _text_item(position: int, call: SeenCall, text: str) -> list[Frame]:
    item = _message(position, call, text)
    (part,) = item["content"]
    within = {"item_id": item["id"], "content_index": 0}
    steps: dict[str, Json] = {
        "output_item.added": {"item": {**item, "status": "in_progress", "content": []}},
        "content_part.added": {**within, "part": {**part, "text": ""}},
        "output_text.delta": {**within, "delta": text, "logprobs": []},
        "output_text.done": {**within, "text": text, "logprobs": []},
        "content_part.done": {**within, "part": part},
        "output_item.done": {"item": item},
    }
    return [
        Frame(
            b"",
            [PartDelta(position, PartKind.TEXT, text)] if "delta" in fields else [],
            {"type": f"response.{name}", "output_index": position, **fields},
        )
        for name, fields in steps.items()
    ]
