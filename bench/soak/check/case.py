"""One request, with all that bears on it."""

from dataclasses import dataclass
from typing import Self

from bench.soak.check import formats
from bench.soak.check.formats.reading import Reading
from bench.soak.check.violation import Violation
from bench.soak.plan import SHORT_TIMEOUT
from bench.soak.records import NEVER, REACH, Arrival, Order, Record, Round, Story

_TIMER_SLACK = 0.1
_ENDINGS = {
    "session_cancelled": "cancel",
    "session_stopped": "stop",
    "backstay is shutting down": "drained",
    "budget_exceeded": "over budget",
    "client key is not valid": "bad key",
}


@dataclass(frozen=True, slots=True)
class Case:
    record: Record
    story: Story
    reading: Reading
    ending: str
    """`whole`, `error`, `left`, `killed`, or one of `_ENDINGS`. Any other is a violation."""
    source: Arrival | None
    """The last try that the client's content came from."""
    played: Round
    cut_off: bool
    """Whether its process took Redis for down while it was under way."""

    @classmethod
    def of(cls, record: Record, story: Story, played: Round) -> Self:
        reading = formats.read(record)
        killed = record.ended >= played.kills.get(record.place.life, NEVER)
        return cls(
            record,
            story,
            reading,
            _ending(record, reading, killed),
            _source(record, reading),
            played,
            played.cut_off(record.place.life, record.began, record.ended),
        )

    @property
    def racy(self) -> bool:
        """Whether it may have been ended at any moment."""
        record = self.record
        unheard = self.played.fleet and any(
            order.sent < record.ended and (self.cut_off or order.deed == "revoke")
            for order in self.story.orders
        )
        return record.request.racy or self.ending in ("killed", "drained") or unheard

    @property
    def may_have_timed_out(self) -> bool:
        """On a busy machine even a healthy try can. One that is left runs on for a while."""
        record = self.record
        slow = record.ended - record.began > SHORT_TIMEOUT - _TIMER_SLACK
        return record.request.racy and (slow or self.ending == "left")

    def violation(self, kind: str, what: str) -> Violation:
        return Violation(kind, what, self.record.request.number)

    def knew(self, order: Order, at: float) -> bool:
        """Whether its process must have known of the order by then."""
        place, played = self.record.place, self.played
        if place.life == order.at.life or not played.fleet:
            return order.acknowledged < at
        # Workers tell one another before they answer, but not one that they cannot reach.
        waited = order.acknowledged - order.sent
        if place.boot == order.at.boot and order.deed != "issue":
            is_silent = waited - played.in_touch(place.life, order.sent, order.acknowledged) > REACH
            if not (is_silent or played.cut_off(place.life, order.sent, order.acknowledged)):
                return order.acknowledged < at
        return played.in_touch(place.life, order.acknowledged, at) > REACH

    def is_barred_by(self, order: Order) -> bool:
        """Whether it had to be refused. Redis is asked about stops, and not about keys."""
        began = self.record.began
        if order.deed == "cancel" or not order.acknowledged < began < order.lifting:
            return False
        return self.knew(order, began) or not (self.cut_off or order.deed == "revoke")

    def orders(self, ending: str) -> list[Order]:
        """Those that may have given it this ending."""
        return [
            order
            for order in self.story.orders
            if order.sent < self.record.ended and self._may_give(order, ending)
        ]

    def _may_give(self, order: Order, ending: str) -> bool:
        record = self.record
        if order.deed == "revoke":
            return ending in ("cancel", "bad key")
        if order.deed == "cancel":
            return ending == "cancel" and record.began < order.acknowledged
        if ending != "stop" or record.began < order.lifted:
            return ending == "stop"
        unheard = self.played.in_touch(record.place.life, order.lifted, record.began) <= REACH
        return self.cut_off and unheard


def _ending(record: Record, reading: Reading, killed: bool) -> str:
    if record.end != "complete":
        return "killed" if record.end == "broken" and killed else record.end
    if reading.error is None:
        return "whole" if reading.finish and reading.over else "quiet"
    return ending_by(reading.error)


def ending_by(error: str) -> str:
    return next((it for words, it in _ENDINGS.items() if words in error), "error")


def _source(record: Record, reading: Reading) -> Arrival | None:
    """Every word, thought and call names its try, and so does the denial of a call."""
    number = record.request.number
    for nth, arrival in reversed(list(enumerate(record.arrivals))):
        tag = f"{number}x{nth}"
        if f"{tag}." in reading.text + reading.reasoning or f"/{tag}" in reading.text:
            return arrival
        if any(call.id.startswith(f"call_{tag}x") for call in reading.calls):
            return arrival
    return None
