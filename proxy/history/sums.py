"""The figures that every roll-up table keeps, so that no total needs the requests themselves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import add
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from proxy.core.history import RequestRecord
from proxy.core.ledger import UsageRow
from proxy.core.turn import AttemptRecord, CallStatus, Outcome, Routing, known_cost
from proxy.core.usage import Usage
from proxy.history.database import Database, insert

Groups = defaultdict[tuple[Any, ...], "Sums"]

_FAILURES = (Outcome.FAILED, Outcome.INTERRUPTED)


class Sums(Struct, gc=False):
    """In floats, which no count that a provider reports can overflow."""

    requests: float = 0.0
    failures: float = 0.0
    refusals: float = 0.0
    rescues: float = 0.0
    delivered: float = 0.0
    answered: float = 0.0
    charges: float = 0.0
    input: float = 0.0
    output: float = 0.0
    cache_read: float = 0.0
    cache_write: float = 0.0
    usd: float = 0.0
    unpriced: float = 0.0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*map(add, self, other))

    def __iter__(self) -> Iterator[float]:
        return iter(astuple(self))

    @classmethod
    def of(cls, rows: Iterable[Iterable[float]]) -> "Sums":
        return cls(*map(float, map(sum, zip(*rows, strict=True))))

    @classmethod
    def of_ledger(cls, row: UsageRow) -> "Sums":
        tokens = row.input, row.output, row.cache_read, row.cache_write
        return cls(0, 0, 0, 0, 0, 0, row.requests, *tokens, row.usd, row.unpriced)

    def add_request(self, record: RequestRecord) -> None:
        self.requests += 1
        self.failures += record.outcome in _FAILURES
        self.refusals += record.outcome is Outcome.REJECTED
        self.rescues += record.routing is Routing.RESCUED
        self.answered += len(record.answered)
        for call in record.tool_calls:
            self.delivered += call.status is CallStatus.DELIVERED

    def add_charge(self, attempt: AttemptRecord, used: Usage) -> None:
        self.charges += 1
        self.input += used.input
        self.output += used.output
        self.cache_read += used.cache_read
        self.cache_write += used.cache_write
        self.usd += attempt.usd or 0
        self.unpriced += attempt.unpriced

    @property
    def tokens(self) -> Usage:
        return Usage(*map(int, (self.input, self.output, self.cache_read, self.cache_write)))

    def totals(self) -> dict[str, Any]:
        """The fields of a `Totals`."""
        counts = ("requests", "failures", "refusals", "rescues", "unpriced")
        usd = known_cost(self.usd, self.unpriced)
        return {it: int(getattr(self, it)) for it in counts} | {"tokens": self.tokens, "usd": usd}


FIELDS = Sums.__struct_fields__
COLUMNS = ", ".join(FIELDS)
ADDED_UP = ", ".join(f"sum({name})" for name in FIELDS)


def by_session(records: Iterable[RequestRecord]) -> Groups:
    """And by route, target and model. A request counts where it was answered."""
    groups = Groups(Sums)
    for record in records:
        if session := record.session:
            route, model = record.route or "", ""
            for it in record.attempts:
                if it.target == record.target:
                    model = it.model or ""
                if it.usage:
                    groups[session, route, it.target, it.model or ""].add_charge(it, it.usage)
            groups[session, route, record.target or "", model].add_request(record)
    return groups


def add_to(db: Database, table: str, key: str, groups: Mapping[Any, Sums]) -> None:
    added = ", ".join(f"{name} = {table}.{name} + excluded.{name}" for name in FIELDS)
    rows = [where + astuple(sums) for where, sums in groups.items()]
    insert(db, table, rows, f"ON CONFLICT ({key}) DO UPDATE SET {added}")
