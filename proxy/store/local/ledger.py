"""The limits, budgets and usage of a single process."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Mapping

from proxy.core import periods
from proxy.core.clock import Clock
from proxy.core.ledger import (
    Amount,
    Charge,
    Claim,
    Period,
    Refusal,
    Reservation,
    UsageKey,
    UsageRow,
)
from proxy.store.local.journal import Journal

USAGE_DAYS = 400
SPENT_DAYS = 32

_MINUTE = 60


class Reserved:
    """One client's reservations, with a running total."""

    def __init__(self) -> None:
        self.total = Amount()
        self._by_request: dict[str, Amount] = {}

    def put(self, request: str, amount: Amount) -> None:
        self.take_out(request)
        self._by_request[request] = amount
        self.total += amount

    def take_out(self, request: str) -> Amount | None:
        if amount := self._by_request.pop(request, None):
            self.total = self.total - amount if self._by_request else Amount()  # No rounding lasts.
        return amount

    def beside(self, request: str) -> Amount:
        if (own := self._by_request.get(request)) is None:
            return self.total
        return self.total - own if len(self._by_request) > 1 else Amount()


class LocalLedger:
    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self._rows: dict[UsageKey, UsageRow] = {}
        self._swept_on = 0
        self._spent: defaultdict[tuple[str, int], float] = defaultdict(float)
        """By client and day."""
        self._requests: defaultdict[str, deque[float]] = defaultdict(deque)
        self._tokens: defaultdict[str, dict[int, int]] = defaultdict(dict)
        """By client and second, the oldest first."""
        self.places: defaultdict[str, set[str]] = defaultdict(set)
        self.reserved: defaultdict[str, Reserved] = defaultdict(Reserved)

    def load(self, rows: Iterable[UsageRow]) -> None:
        for row in rows:
            self._rows[key := row.key] = row
            self._spent[key[1], key[0]] += row.usd

    def take(self, claim: Claim) -> Refusal | None:
        """A claim that is refused counts toward no limit."""
        if (refusal := self._refusal(claim)) is None:
            self.hold(claim)
        return refusal

    def hold(self, claim: Claim) -> None:
        if claim.requests:
            requests = self._requests[claim.client]
            requests.append(self._clock())
            while len(requests) > claim.requests:
                requests.popleft()
        if claim.concurrent:
            self.places[claim.client].add(claim.id)

    def release(self, claim: Claim) -> None:
        self.places[claim.client].discard(claim.id)

    async def reserve(self, reservation: Reservation) -> Refusal | bool:
        claim, used = reservation.claim, reservation.used
        reserved = self.reserved[claim.client]
        others, fits = reserved.beside(claim.id), True
        if claim.per:
            left = (claim.usd or 0) + used.usd - self._total(claim.client, claim.per)
            if left <= 0:
                return Refusal("budget", 0)
            fits = others.usd < left
        if claim.tokens:
            limit = claim.tokens + used.tokens
            if (wait := self._wait_for_tokens(claim.client, limit)) > 0:
                return Refusal("tokens_per_minute", wait)
            left = limit - others.tokens
            fits = fits and left > 0 and self._wait_for_tokens(claim.client, left) <= 0
        if fits:
            reserved.put(claim.id, reservation.amount)
        return fits

    def unreserve(self, claim: Claim) -> None:
        self.reserved[claim.client].take_out(claim.id)

    def charge(self, charge: Charge) -> None:
        now = self._clock()
        key = charge.key(day := periods.day_of(now))
        if (row := self._rows.get(key)) is None:
            row = self._rows[key] = UsageRow.empty(key)
        row.add(charge)
        self._journal.save_usage(key, row)
        if charge.client:
            self._spent[charge.client, day] += charge.usd
            seconds = self._tokens[charge.client]
            seconds[int(now)] = seconds.get(int(now), 0) + charge.usage.total
            if len(seconds) > _MINUTE:
                del seconds[next(iter(seconds))]

    def learn(self, client: str, days: Mapping[int, float]) -> None:
        """What all processes together have charged. It may lack this one's latest."""
        for day, usd in days.items():
            self._spent[client, day] = max(self._spent[client, day], usd)

    def spending(self) -> Mapping[tuple[str, int], float]:
        return self._spent

    async def spent(self, client: str, per: Period) -> float:
        return self._total(client, per)

    async def usage(self, first_day: int) -> AsyncIterator[UsageRow]:
        for key in sorted(key for key in self._rows if key[0] >= first_day):
            if row := self._rows.get(key):
                yield row

    def sweep(self) -> None:
        if (today := periods.day_of(self._clock())) == self._swept_on:
            return
        self._swept_on = today
        for key in [key for key in self._rows if key[0] < today - USAGE_DAYS]:
            del self._rows[key]
            self._journal.save_usage(key, None)
        for old in [it for it in self._spent if it[1] < today - SPENT_DAYS]:
            del self._spent[old]

    def _total(self, client: str, per: Period) -> float:
        now = self._clock()
        days = range(periods.first_day(per, now), periods.day_of(now) + 1)
        return sum(self._spent.get((client, day), 0.0) for day in days)

    def _refusal(self, claim: Claim) -> Refusal | None:
        client, now = claim.client, self._clock()
        if claim.per and self._total(client, claim.per) >= (claim.usd or 0):
            return Refusal("budget", 0)
        requests = self._requests[client]
        full = claim.requests and len(requests) >= claim.requests
        if full and (wait := requests[-(claim.requests or 0)] + _MINUTE - now) > 0:
            return Refusal("requests_per_minute", wait)
        if claim.tokens and (wait := self._wait_for_tokens(client, claim.tokens)) > 0:
            return Refusal("tokens_per_minute", wait)
        if claim.concurrent and len(self.places[client]) >= claim.concurrent:
            return Refusal("concurrent", 1)
        return None

    def _wait_for_tokens(self, client: str, limit: int) -> float:
        total = 0
        for second, tokens in reversed(self._tokens[client].items()):
            if (total := total + tokens) >= limit:
                return second + _MINUTE - self._clock()
        return 0
