"""The tool calls in chat chunks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from proxy.core.stream import Frame, PartDelta, PartKind
from proxy.formats import sse
from proxy.formats.base import Json, count, members, objects, string
from proxy.formats.calls import Denials, SeenCall

_LEGACY = -1
"""The index that stands for `function_call`, which has none."""


class ChatCalls:
    def __init__(self) -> None:
        self._calls: defaultdict[int, dict[SeenCall, int]] = defaultdict(dict)
        """Each choice's calls, with the index of each."""
        self._latest: dict[tuple[int, int], SeenCall] = {}
        self._spoken: set[int] = set()
        self._replaced: set[SeenCall] = set()

    def scan(self, payload: Json) -> Sequence[SeenCall]:
        found = []
        for choice in payload.get("choices") or ():
            number = count(choice.get("index"))
            if isinstance(delta := choice.get("delta"), dict):
                if delta.get("content"):
                    self._spoken.add(number)
                if "tool_calls" in delta or "function_call" in delta:
                    found += [self._piece(number, *each) for each in _entries(delta)]
            if message := choice.get("message"):
                # Each streamed call stands for one entry at most, however alike two entries are.
                streamed = [*self._calls[number]]
                found += [self._whole(number, *it, streamed) for it in _entries(members(message))]
            if choice.get("finish_reason"):
                for call in self._calls[number]:
                    call.complete = call.named = True
        return found

    def rewrite(self, frame: Frame, calls: Sequence[SeenCall], denials: Denials) -> list[Frame]:
        choices = objects(frame.payload.get("choices"))
        if not calls and not any(choice.get("finish_reason") for choice in choices):
            return [frame]
        payload = {**frame.payload, "choices": [dict(choice) for choice in choices]}
        remaining, events = iter(calls), [*frame.events]
        for choice in payload["choices"]:
            number = count(choice.get("index"))
            for key in ("delta", "message"):
                if not (said := dict(members(choice.get(key)))):
                    continue
                if text := self._strike(said, number, remaining, denials, whole=key == "message"):
                    events.insert(0, PartDelta(-1, PartKind.TEXT, text))
                if said != choice[key] and choice.get("logprobs"):
                    choice["logprobs"] = None  # Their tokens may spell the call out.
                choice[key] = said
            none_left = self._calls[number] and all(it in denials for it in self._calls[number])
            if none_left and choice.get("finish_reason") in ("tool_calls", "function_call"):
                choice["finish_reason"] = "stop"
        if payload == frame.payload:
            return [frame]
        return [Frame(sse.unnamed(payload), events, payload)]

    def _piece(self, choice: int, index: int, entry: Json) -> SeenCall:
        function, call_id = _function(entry), string(entry.get("id"))
        call = self._latest.get((choice, index))
        if call is None or (call_id and call.id and call_id != call.id):
            call = self._latest[choice, index] = SeenCall(call_id, "", named=False)
            self._calls[choice][call] = index
        call.id = call.id or call_id
        call.free_text = call.free_text or bool(entry.get("custom"))
        # Some providers repeat the name in each piece, and some send it in pieces.
        if (name := string(function.get("name"))) and call.named:
            call.rename(name)
        elif name and name != call.name:
            call.name += name
            call.version += 1
        call.extend(function.get("arguments") or function.get("input"))
        call.named = call.named or bool(call.name and call.pieces)
        return call

    def _whole(self, choice: int, index: int, entry: Json, streamed: list[SeenCall]) -> SeenCall:
        function = _function(entry)
        call = SeenCall(string(entry.get("id")), string(function.get("name")), complete=True)
        call.free_text = bool(entry.get("custom"))
        call.extend(function.get("arguments") or function.get("input"))
        for earlier in streamed:
            if (earlier.id, earlier.name, earlier.text) == (call.id, call.name, call.text):
                streamed.remove(earlier)
                return earlier
        self._calls[choice][call] = index
        return call

    def _strike(
        self, said: Json, choice: int, calls: Iterator[SeenCall], denials: Denials, *, whole: bool
    ) -> str:
        """Takes the denied calls out of a delta or a message, and returns the text put in."""
        kept, texts = [], []
        gone = {at for call, at in self._calls[choice].items() if call in denials} - {_LEGACY}
        for (index, entry), call in zip(list(_entries(said)), calls, strict=False):
            if call in denials:
                if index == _LEGACY:
                    del said["function_call"]
                if whole or call not in self._replaced:
                    self._replaced.add(call)
                    texts.append(denials[call])
            elif index != _LEGACY:
                shift = sum(at < index for at in gone)
                kept.append({**entry, "index": index - shift} if shift else entry)
        if kept:
            said["tool_calls"] = kept
        elif said.get("tool_calls"):
            del said["tool_calls"]
        if not texts:
            return ""

        before = said.get("content")
        follows_text = before if whole else choice in self._spoken
        self._spoken.add(choice)
        text = "\n\n" * bool(follows_text) + "\n\n".join(texts)
        if isinstance(before, list):
            said["content"] = [*before, {"type": "text", "text": text}]
        else:
            said["content"] = string(before) + text
        return text


def _entries(said: Json) -> Iterator[tuple[int, Json]]:
    for entry in objects(said.get("tool_calls")):
        yield count(entry.get("index")), entry
    # Some providers put an empty one in every delta.
    if any((legacy := members(said.get("function_call"))).values()):
        yield _LEGACY, {"function": legacy}


def _function(entry: Json) -> Json:
    return members(entry.get("function") or entry.get("custom"))
