"""What one receiver has yet to be told, folded so that it takes little room however much it is."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from proxy.notify.wording import Wording
from proxy.telemetry.events import ApprovalRequested, InternalEvent

_LATEST = 5
"""How many events of one type get a line of their own."""


@dataclass(frozen=True, slots=True)
class Message:
    title: str
    body: str
    events: int = 1
    calls: Sequence[ApprovalRequested] = ()


class Backlog:
    def __init__(self) -> None:
        self.calls: dict[str, ApprovalRequested] = {}
        """Never folded, since each needs its link. One leaves when it is decided."""
        self._counts: Counter[str] = Counter()
        self._latest: defaultdict[str, deque[tuple[int, InternalEvent]]] = defaultdict(
            lambda: deque(maxlen=_LATEST)
        )
        self._order = count()

    def __len__(self) -> int:
        return len(self.calls) + self._counts.total()

    def add(self, event: InternalEvent) -> None:
        if type(event) is ApprovalRequested:
            self.calls[event.approval.id] = event
        else:
            self._counts[event.type] += 1
            self._latest[event.type].append((next(self._order), event))

    def take(self, wording: Wording, room: int) -> Message:
        """About `room` bytes of it. Only calls are left for a later message."""
        before, waiting = len(self), [*self.calls.values()]
        types = {*self._counts, *(each.type for each in waiting)}
        others = self._take_others(wording, room // 2 if waiting else room)
        calls = self._take_calls(wording, room - sum(map(_size, others)))
        events = before - len(self)
        title = _in_words(types.pop()) if len(types) == 1 else f"{events:,} events"
        body = wording.markup.join([*calls, *others])
        return Message(
            f"backstay: {title}", body, events, waiting[: len(waiting) - len(self.calls)]
        )

    def _take_calls(self, wording: Wording, room: int) -> list[str]:
        lines: list[str] = []
        for approval_id, event in [*self.calls.items()]:
            room -= _size(line := wording.line(event))
            if lines and room < 0:
                watch = wording.markup.quote("backstay approvals watch")
                return [*lines, f"{len(self.calls):,} more to follow. {watch} has them all now."]
            lines.append(line)
            del self.calls[approval_id]
        return lines

    def _take_others(self, wording: Wording, room: int) -> list[str]:
        counts, latest = self._counts, self._latest
        self._counts, self._latest = Counter(), defaultdict(latest.default_factory)
        order_of: dict[str, int] = {}
        for kind in sorted(counts, key=counts.__getitem__):  # A flood must not hide a rare event.
            for order, event in reversed(latest[kind]):
                line = wording.line(event)
                if line not in order_of and (_size(line) <= room or not order_of):
                    order_of[line], room = order, room - _size(line)
                    counts[kind] -= 1
        lines = sorted(order_of, key=order_of.__getitem__)
        if more := [f"{_in_words(kind)} ({number:,})" for kind, number in (+counts).items()]:
            lines.append(f"And more: {', '.join(more)}.")
        return lines


def _in_words(event_type: str) -> str:
    return event_type.replace(".", " ")


def _size(line: str) -> int:
    return len(line.encode()) + 1
