"""Chat chunks whose calls every client puts together alike, and each of them once."""

from collections.abc import Hashable, Iterator
from hashlib import blake2b

from proxy.core.request import Request
from proxy.core.stream import SMALLEST_FRAME, Frame
from proxy.formats import sse
from proxy.formats.arguments import canonical, drop_doubles
from proxy.formats.base import Json, count, members, objects
from proxy.formats.chat.assembly import Assembly, Call, Entry
from proxy.formats.chat.decode_response import failure_in, new_choice

_MOST_WAITING = 256 * 1024
_ID_LENGTH = 9
"""Mistral takes back no other length."""


class _Choice(Assembly):
    """Also knows how much of its calls has been passed on."""

    def __init__(self) -> None:
        super().__init__()
        self._announced = 0
        self._ids: set[str] = set()

    def note_sent(self, call: Call) -> None:
        if call.position is None:
            call.position, call.named = self._announced, True
            self._announced += 1
            self._ids.add(call.id)
        call.sent, call.extras = call.arguments.size, {}

    def flowing(self) -> Iterator[Json]:
        """Only the first call streams, since all that follows a whole call waits anyway."""
        for call in self.begun[:1]:
            if call.id and call.named and not (call.restated or call.arguments.is_placeholder):
                yield from self._entry(call, call.arguments.since(call.sent))

    def rest(self, salt: str) -> Iterator[Json]:
        for call in self.settle():
            if call.position is None and (not call.id or call.id in self._ids):
                made = blake2b(f"{salt} {call.number}".encode(errors="replace"))
                call.id = made.hexdigest()[:_ID_LENGTH]
            yield from self._entry(call, call.text[call.sent :])

    def _entry(self, call: Call, text: str) -> Iterator[Json]:
        kind, field = ("custom", "input") if call.is_custom else ("function", "arguments")
        is_new, sent, entry = call.position is None, call.sent, {**call.extras, kind: {field: text}}
        if is_new:
            entry |= {"id": call.id, "type": kind, kind: {"name": call.name, field: text}}
        if is_new or text or call.extras:
            self.note_sent(call)
            call.sent = sent + len(text)
            yield {"index": call.position, **entry}


class ChatNormalizer:
    """Chunks keep their bytes for as long as their calls are regular, and are then rewritten.

    Until a call has real arguments, its name or a `{}` may yet be corrected, so its chunks wait.
    """

    def __init__(self, request: Request) -> None:
        self.kept = 0
        self.has_calls = False
        self._salt = request.size
        self._choices: dict[int, _Choice] = {}
        self._regular = True
        self._last: Json = {}
        self._waiting: list[Frame] = []
        self._waiting_size = 0
        self._unsent: dict[Call, _Choice] = {}
        self._unsure: set[Call] = set()

    def feed(self, frame: Frame) -> list[Frame]:
        wires = frame.payload.get("choices") or []
        if not self.has_calls:
            for wire in wires:
                if (delta := wire.get("delta")) and delta.get("tool_calls"):
                    break
            else:
                return [frame]
        elif self._regular and not self._waiting and len(wires) == 1 and self._flows(wires[0]):
            return [frame]
        for wire in wires:
            if (wire.get("finish_reason") or wire.get("error")) and failure_in(wire):
                return [frame]
            self._last = frame.payload
            self._read(wire)
        if not self._regular:
            return [*self._release(), self._rewritten(frame)]
        self._waiting.append(frame)
        self._waiting_size += max(len(frame.raw), SMALLEST_FRAME)
        return [] if self._unsure and self._waiting_size < _MOST_WAITING else self._release()

    def flush(self) -> list[Frame]:
        frames = self._release()
        head = {key: self._last.get(key) for key in ("id", "object", "created", "model")}
        for number, choice in () if self._regular else self._choices.items():
            if entries := [*choice.rest(self._salt_of(number))]:
                wire = {"index": number, "delta": {"tool_calls": entries}, "finish_reason": None}
                frames.append(_frame({**head, "choices": [wire]}))
        return frames

    def _flows(self, wire: Json) -> bool:
        entries, choice = members(wire.get("delta")).get("tool_calls"), self._choices.get(0)
        if (
            not (choice and entries)
            or len(entries) > 1
            or wire.get("index")
            or wire.get("finish_reason")
        ):
            return False
        if call := choice.extend(entries[0]):
            self.kept += call.arguments.size - call.sent
            call.sent = call.arguments.size
        return call is not None

    def _read(self, wire: Json) -> None:
        self.has_calls = True
        number = count(wire.get("index"))
        choice = self._choices.get(number) or new_choice(self._choices, number, _Choice())
        for each in (wire.get("delta") or {}).get("tool_calls") or ():
            if call := choice.add(entry := Entry.read(each)):
                self.kept += len(entry.id) + len(entry.name) + len(entry.text)
                self._unsent[call] = choice
                if call.arguments.size and not call.arguments.is_placeholder:
                    self._unsure.discard(call)
                else:
                    self._unsure.add(call)
        if wire.get("finish_reason"):
            self._unsure = {call for call in self._unsure if self._unsent[call] is not choice}
        self._regular = self._regular and choice.regular

    def _release(self) -> list[Frame]:
        frames = self._waiting
        if self._regular:
            for call, choice in self._unsent.items():
                choice.note_sent(call)
        else:
            frames = [self._rewritten(frame, late=True) for frame in frames]
        self._waiting, self._waiting_size, self._unsent, self._unsure = [], 0, {}, set()
        return frames

    def _rewritten(self, frame: Frame, *, late: bool = False) -> Frame:
        """With the entries that are due in place of its own. None are due in one that waited."""
        own = frame.payload.get("choices") or []
        wires = [_with_entries(wire, [] if late else self._due(wire)) for wire in own]
        return frame if wires == own else _frame({**frame.payload, "choices": wires})

    def _due(self, wire: Json) -> list[Json]:
        choice = self._choices[number := count(wire.get("index"))]
        is_last = wire.get("finish_reason")
        return [*(choice.rest(self._salt_of(number)) if is_last else choice.flowing())]

    def _salt_of(self, choice: int) -> str:
        """It differs from turn to turn, as an id must."""
        return f"{self._salt} {self._last.get('id')} {self._last.get('created')} {choice}"


def drop_doubled_calls(body: Json) -> bool:
    dropped = False
    for choice in objects(body.get("choices")):
        if calls := members(choice.get("message")).get("tool_calls"):
            dropped |= drop_doubles(calls, "id", _identity)
    return dropped


def _identity(wire: Json) -> Hashable:
    entry = Entry.read(wire)
    return entry.id, entry.name, canonical(entry.text)


def _with_entries(wire: Json, entries: list[Json]) -> Json:
    delta = dict(wire.get("delta") or {})
    if not (delta.pop("tool_calls", None) or entries):
        return wire
    return {**wire, "delta": delta | {"tool_calls": entries} if entries else delta}


def _frame(payload: Json) -> Frame:
    return Frame(sse.unnamed(payload), [], payload)
