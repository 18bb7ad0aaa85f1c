"""The limits, budgets and usage of a single process."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable

from proxy.model.clock import Clock
from proxy.model.ledger import Charge, Claim, Period, Refusal, UsageKey, UsageRow
from proxy.policy import periods
from proxy.store.journal import Journal

USAGE_DAYS = 400

_MINUTE = 60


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
            seconds[int(now)] = seconds.get(int(now), 0) + charge.tokens
            if len(seconds) > _MINUTE:
                del seconds[next(iter(seconds))]

    def correct(self, client: str, per: Period, usd: float) -> None:
        """Makes the period's total `usd`, which includes what other processes have charged."""
        self._spent[client, periods.day_of(self._clock())] += usd - self._total(client, per)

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
            self._spent.pop((key[1], key[0]), None)
            self._journal.save_usage(key, None)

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
        if claim.tokens and (wait := self._tokens_free_at(client, claim.tokens) - now) > 0:
            return Refusal("tokens_per_minute", wait)
        if claim.concurrent and len(self.places[client]) >= claim.concurrent:
            return Refusal("concurrent", 1)
        return None

    def _tokens_free_at(self, client: str, limit: int) -> float:
        total = 0
        for second, tokens in reversed(self._tokens[client].items()):
            if (total := total + tokens) >= limit:
                return second + _MINUTE
        return 0
