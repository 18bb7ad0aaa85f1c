"""The figures that every roll-up table keeps, so that no total needs the requests themselves."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from proxy.core.history import RequestRecord
from proxy.core.ledger import UsageRow
from proxy.core.turn import CallStatus, Outcome, Routing, known_cost
from proxy.core.usage import Usage
from proxy.history.database import Database, Row, insert


class Sums(NamedTuple):
    requests: float = 0
    failures: float = 0
    refusals: float = 0
    rescues: float = 0
    delivered: float = 0
    answered: float = 0
    charges: float = 0
    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    usd: float = 0
    unpriced: float = 0

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Sums":
        return cls(*_added(rows))

    @classmethod
    def of_ledger(cls, row: UsageRow) -> "Sums":
        tokens = row.input, row.output, row.cache_read, row.cache_write
        return cls._make((*_NO_REQUEST, row.requests, *tokens, row.usd, row.unpriced))

    @property
    def tokens(self) -> Usage:
        return Usage(*map(int, (self.input, self.output, self.cache_read, self.cache_write)))

    def totals(self) -> dict[str, Any]:
        """The fields of a `Totals`."""
        counts = ("requests", "failures", "refusals", "rescues", "unpriced")
        usd = known_cost(self.usd, self.unpriced)
        return {it: int(getattr(self, it)) for it in counts} | {"tokens": self.tokens, "usd": usd}


COLUMNS = ", ".join(Sums._fields)
ADDED_UP = ", ".join(f"sum({name})" for name in Sums._fields)

_FAILURES = (Outcome.FAILED, Outcome.INTERRUPTED)
_NO_REQUEST, _NO_CHARGE = (0,) * 6, (0,) * 7


def shares(record: RequestRecord) -> Iterator[tuple[float, str, str, Row]]:
    """What a request adds, as a time, a target, a model and the fields of `Sums`."""
    model = ""
    for attempt in record.attempts:
        if attempt.target == record.target:
            model = attempt.model or ""
        if used := attempt.usage:
            tokens = used.input, used.output, used.cache_read, used.cache_write
            charge = (*_NO_REQUEST, 1, *tokens, attempt.usd or 0, attempt.unpriced)
            # At its end, as in the ledger.
            yield attempt.started_at + attempt.duration, attempt.target, attempt.model or "", charge
    counts = (
        1,
        record.outcome in _FAILURES,
        record.outcome is Outcome.REJECTED,
        record.routing is Routing.RESCUED,
        [call.status for call in record.tool_calls].count(CallStatus.DELIVERED),
        len(record.answered),
    )
    yield record.started_at, record.target or "", model, counts + _NO_CHARGE


def add_to(db: Database, table: str, key: str, rows: Mapping[Any, Sequence[Row]]) -> None:
    added = ", ".join(f"{name} = {table}.{name} + excluded.{name}" for name in Sums._fields)
    totals = [(*where, *_added(each)) for where, each in rows.items()]
    insert(db, table, totals, f"ON CONFLICT ({key}) DO UPDATE SET {added}")


def _added(rows: Iterable[Row]) -> Iterator[float]:
    """As floats, which no count that a provider reports can overflow."""
    return map(float, map(sum, zip(*rows, strict=True)))
