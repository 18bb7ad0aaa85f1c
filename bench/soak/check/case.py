"""One request, with all that bears on it."""

from dataclasses import dataclass
from typing import Self

from bench.soak.check import formats
from bench.soak.check.formats.reading import Reading
from bench.soak.check.violation import Violation
from bench.soak.plan import SHORT_TIMEOUT
from bench.soak.records import NEVER, Arrival, Order, Record, Round, Story

_TIMER_SLACK = 0.1


@dataclass(frozen=True, slots=True)
class Case:
    record: Record
    story: Story
    reading: Reading
    ending: str
    """`whole`, `error`, `cancel`, `stop`, `left` or `killed`. Any other is a violation."""
    source: Arrival | None
    """The last try that the client's content came from."""
    on_redis: bool

    @classmethod
    def of(cls, record: Record, story: Story, played: Round) -> Self:
        reading = formats.read(record)
        killed = record.ended >= played.kills.get(record.life, NEVER)
        return cls(
            record,
            story,
            reading,
            _ending(record, reading, killed),
            _source(record, reading),
            played.workers > 1,
        )

    @property
    def may_have_timed_out(self) -> bool:
        """On a busy machine even a healthy try can. One that is left runs on for a while."""
        record = self.record
        slow = record.ended - record.began > SHORT_TIMEOUT - _TIMER_SLACK
        return record.request.racy and (slow or self.ending == "left")

    def violation(self, kind: str, what: str) -> Violation:
        return Violation(kind, what, self.record.request.number)

    def orders(self, ending: str) -> list[Order]:
        """The cancels, or the stops, that may have met it."""
        return [
            order
            for order in self.story.orders
            if (order.deed == "cancel") == (ending == "cancel")
            and order.sent < self.record.ended
            and self.record.began < (order.acknowledged if ending == "cancel" else order.lifted)
        ]


def _ending(record: Record, reading: Reading, killed: bool) -> str:
    if record.end != "complete":
        return "killed" if record.end == "broken" and killed else record.end
    if reading.error is None:
        return "whole" if reading.finish and reading.over else "quiet"
    if "session_cancelled" in reading.error:
        return "cancel"
    return "stop" if "session_stopped" in reading.error else "error"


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
