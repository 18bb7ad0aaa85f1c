"""Normalizing the calls of a format whose parts open and close: messages, and responses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from proxy.core.stream import Frame
from proxy.formats import sse
from proxy.formats.arguments import PLACEHOLDER, Arguments, canonical, opens_object
from proxy.formats.base import MOST_PARTS, Json, MalformedError, count


class Stated(NamedTuple):
    """A call, as the event that opens or closes it has it."""

    id: str
    name: str
    arguments: str


@dataclass(slots=True, eq=False)
class _Item:
    call: Stated | None
    deferred: bool
    pieces: Arguments = field(default_factory=Arguments)
    closed: bool = False

    def identity(self) -> Stated | None:
        if not (self.call and self.call.id):
            return None
        return self.call._replace(arguments=canonical(self.pieces.since(0) or self.call.arguments))


class ItemNormalizer(ABC):
    """Events pass as they are, until a call takes an id or an index that was in use.

    From there they wait for the finish. Then doubles are left out, and the rest are renumbered.
    """

    INDEX: ClassVar[str]
    OPENING: ClassVar[str]
    CLOSING: ClassVar[str]
    ENDINGS: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        self.kept = 0
        self.has_calls = False
        self._outline = frozenset((self.OPENING, self.CLOSING, *self.ENDINGS))
        self._by_index: dict[int, _Item] = {}
        self._by_id: dict[str, _Item] = {}
        self._calls: list[_Item] = []
        self._next_index = 0
        self._waiting: list[tuple[Frame, _Item | None]] | None = None
        self._placeholder: tuple[Frame, _Item] | None = None
        """A piece that is just `{}`, until the next event shows whether the arguments follow."""

    @abstractmethod
    def call_in(self, payload: Json) -> Stated | None: ...

    @abstractmethod
    def piece_in(self, payload: Json) -> str:
        """The piece of JSON arguments that an event carries."""

    @abstractmethod
    def ending(self, frame: Frame) -> Frame | None:
        """For one of ENDINGS: the frame as the client should get it, or None if more is to come."""

    def feed(self, frame: Frame) -> list[Frame]:
        payload = frame.payload
        kind = payload.get("type")
        if not (self.has_calls or kind in self._outline):
            return [frame]
        if kind in self.ENDINGS and (last := self.ending(frame)):
            return [*self.flush(), last]

        item = self._item(payload, kind)
        if not self.has_calls:
            return [frame]
        piece = self.piece_in(payload)
        frames = self._after_placeholder(item, piece)
        if item and item.call and kind == self.CLOSING and self._closes_again(item, payload):
            return frames
        if item and item.call and piece:
            so_far = item.pieces
            if so_far.closed and opens_object(piece) and _repeats(piece, so_far.since(0)):
                return frames
            if piece == PLACEHOLDER and not so_far.size:
                self._placeholder = frame, item
                return frames
            so_far.add(piece)
            self.kept += len(piece)
        return frames + self._pass(frame, item)

    def flush(self) -> list[Frame]:
        frames = self._after_placeholder(None, "")
        waiting, self._waiting = self._waiting, None
        if not waiting:
            return frames
        firsts: dict[Stated, _Item] = {}
        doubles = {
            item
            for item in self._calls
            if (identity := item.identity()) and firsts.setdefault(identity, item) is not item
        }
        indexes: dict[_Item, int] = {}
        for frame, item in waiting:
            if not (item and item.deferred):
                frames.append(frame)
            elif item not in doubles:
                frames.append(
                    self._at(indexes.setdefault(item, self._next_index + len(indexes)), frame)
                )
        return frames

    def _item(self, payload: Json, kind: object) -> _Item | None:
        """The item that an event is about. llama.cpp gives no index."""
        index = count(payload[self.INDEX]) if self.INDEX in payload else None
        if kind not in (self.OPENING, self.CLOSING):
            return self._by_index.get(index) if index is not None else self._open_call(payload)
        call = self.call_in(payload)
        item = (
            self._by_id.get(call.id) if call and index is None else self._by_index.get(index or 0)
        )
        if index is None and call is None:
            return None
        same_call = bool(item and item.call and call and item.call.id in ("", call.id))
        if item and kind == self.CLOSING and (same_call or not (item.closed and call)):
            return item
        if item and same_call and not item.closed:
            return item
        return self._open(index, call, reused=item is not None)

    def _open_call(self, payload: Json) -> _Item | None:
        is_about_one = payload.get("item_id") and self._calls and not self._calls[-1].closed
        return self._calls[-1] if is_about_one else None

    def _open(self, index: int | None, call: Stated | None, *, reused: bool) -> _Item:
        if len(self._calls) > MOST_PARTS or len(self._by_index) > MOST_PARTS:
            raise MalformedError(f"the answer has more than {MOST_PARTS} parts")
        if call and self._waiting is None and (reused or call.id in self._by_id):
            self._waiting = []
        item = _Item(call, deferred=self._waiting is not None)
        if index is not None:
            self._by_index[index] = item
            if not item.deferred:
                self._next_index = max(self._next_index, index) + 1
        if call:
            self.has_calls = True
            self._calls.append(item)
            if call.id:
                self._by_id[call.id] = item
        return item

    def _closes_again(self, item: _Item, payload: Json) -> bool:
        """Agents run a call each time that it closes."""
        before = item.identity() if item.closed else None
        if call := self.call_in(payload):
            item.call, item.pieces = call, Arguments()
        item.closed = True
        return before is not None and before == item.identity()

    def _after_placeholder(self, item: _Item | None, piece: str) -> list[Frame]:
        if self._placeholder is None:
            return []
        (frame, owner), self._placeholder = self._placeholder, None
        if owner is item and opens_object(piece):
            return []
        owner.pieces.add(PLACEHOLDER)
        return self._pass(frame, owner)

    def _pass(self, frame: Frame, item: _Item | None) -> list[Frame]:
        if self._waiting is None:
            return [frame]
        if frame.payload:
            self._waiting.append((frame, item))
            self.kept += len(frame.raw)
        return []

    def _at(self, index: int, frame: Frame) -> Frame:
        if frame.payload.get(self.INDEX, index) == index:
            return frame
        payload = {**frame.payload, self.INDEX: index}
        return Frame(sse.named(payload), [], payload)


def _repeats(piece: str, arguments: str) -> bool:
    return piece in (PLACEHOLDER, arguments) or canonical(piece) == canonical(arguments)
