"""The limits, budgets and usage of a single process."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Protocol

from proxy.config.clients import ClientSettings
from proxy.core import periods
from proxy.core.clock import Clock
from proxy.core.ledger import (
    Amount,
    Cap,
    Charge,
    Claim,
    Period,
    Refusal,
    Reservation,
    UsageKey,
    UsageRow,
    WhenSpent,
    account_of,
)
from proxy.store import budgets
from proxy.store.local.journal import Journal
from proxy.store.records import Told
from proxy.telemetry.events import BudgetWarning, Bus

USAGE_DAYS = 400
SPENT_DAYS = 32

_MINUTE = 60


class SessionCaps(Protocol):
    def of(self, session: str) -> Cap | None: ...

    def charge(self, sessions: Iterable[str], usd: float) -> None: ...


class Reserved:
    """The reservations in each account, with a running total."""

    def __init__(self) -> None:
        self.totals: dict[str, Amount] = {}
        self._by_request: dict[str, dict[str, Amount]] = {}

    def put(self, claim: Claim, amount: Amount) -> None:
        self.take_out(claim)
        for account in claim.accounts:
            self._by_request.setdefault(account, {})[claim.id] = amount
            self.totals[account] = self.total(account) + amount

    def take_out(self, claim: Claim) -> Amount | None:
        amount = None
        for account in claim.accounts:
            if claim.id in (held := self._by_request.get(account, {})):
                amount = held.pop(claim.id)
                self.totals[account] -= amount
                if not held:  # So no rounding lasts.
                    del self._by_request[account], self.totals[account]
        return amount

    def total(self, account: str) -> Amount:
        return self.totals.get(account, Amount())

    def beside(self, account: str, request: str) -> Amount:
        if request not in (held := self._by_request.get(account, {})):
            return self.total(account)
        return self.totals[account] - held[request] if len(held) > 1 else Amount()


class LocalLedger:
    is_cut_off = False

    def __init__(self, journal: Journal, clock: Clock, caps: SessionCaps, bus: Bus) -> None:
        self._journal = journal
        self._clock = clock
        self._caps = caps
        self._emit = bus.emit
        self.clients: Mapping[str, ClientSettings] = {}
        self._told: dict[str, Told] = {}
        self._rows: dict[UsageKey, UsageRow] = {}
        self._swept_on = 0
        self._spent: defaultdict[tuple[str, int], float] = defaultdict(float)
        """By client and day."""
        self._requests: defaultdict[str, deque[float]] = defaultdict(deque)
        self._tokens: defaultdict[str, dict[int, int]] = defaultdict(dict)
        """By client and second, the oldest first."""
        self.places: defaultdict[str, set[str]] = defaultdict(set)
        self.reserved = Reserved()

    def load(self, rows: Iterable[UsageRow], told: dict[str, Told]) -> None:
        self._told = told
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
        if places := self.places.get(claim.client):
            places.discard(claim.id)
            if not places:  # A replica goes through them all every second.
                del self.places[claim.client]

    async def reserve(self, reservation: Reservation) -> Refusal | bool:
        claim, used = reservation.claim, reservation.used
        others, fits = self.reserved.beside(claim.client, claim.id), True
        if claim.per:
            if (left := self._left(claim) + used.usd) <= 0:
                return Refusal("budget", 0)
            fits = others.usd < left
        for admitted in claim.caps:
            if cap := self._caps.of(admitted.session):
                if (left := cap.usd + used.usd - cap.spent - budgets.SLACK) <= 0:
                    self._caps.charge([cap.session], 0.0)  # A reload may have lowered it.
                    return Refusal("budget", 0, cap.session)
                fits = fits and self.reserved.beside(account_of(cap.session), claim.id).usd < left
        if claim.tokens:
            limit = claim.tokens + used.tokens
            if (wait := self._wait_for_tokens(claim.client, limit)) > 0:
                return Refusal("tokens_per_minute", wait)
            left = limit - others.tokens
            fits = fits and left > 0 and self._wait_for_tokens(claim.client, left) <= 0
        if fits:
            self.reserved.put(claim, reservation.amount)
        return fits

    def reserve_anyway(self, claim: Claim, amount: Amount) -> None:
        self.reserved.put(claim, amount)

    def unreserve(self, claim: Claim) -> None:
        self.reserved.take_out(claim)

    def charge(self, charge: Charge) -> None:
        now = self._clock()
        key = charge.key(day := periods.day_of(now))
        if (row := self._rows.get(key)) is None:
            row = self._rows[key] = UsageRow.empty(key)
        row.add(charge)
        self._journal.save_usage(key, row)
        if charge.usd:
            self._caps.charge(charge.sessions, charge.usd)
        if charge.client:
            self._spent[charge.client, day] += charge.usd
            self._tell(charge.client)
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

    def _left(self, claim: Claim) -> float:
        assert claim.per
        left = (claim.usd or 0) - self._total(claim.client, claim.per) - budgets.SLACK
        if left <= 0:
            self._tell(claim.client)  # A reload may have lowered it.
        return left

    def _tell(self, name: str) -> None:
        if (client := self.clients.get(name)) and (budget := client.budget):
            standing = BudgetWarning(None, name, budget.usd, self._total(name, budget.per))
            first_day = periods.first_day(budget.per, self._clock())
            told = budgets.tell(self._emit, self._told.get(name), standing, first_day)
            if told != self._told.get(name):
                self._told[name] = told
                self._journal.save_told(name, told)
                self._journal.hurry()

    def _refusal(self, claim: Claim) -> Refusal | None:
        client, now = claim.client, self._clock()
        if claim.per and claim.when_spent is WhenSpent.REFUSE and self._left(claim) <= 0:
            return Refusal("budget", 0)
        requests = self._requests[client]
        full = claim.requests and len(requests) >= claim.requests
        if full and (wait := requests[-(claim.requests or 0)] + _MINUTE - now) > 0:
            return Refusal("requests_per_minute", wait)
        if claim.tokens and (wait := self._wait_for_tokens(client, claim.tokens)) > 0:
            return Refusal("tokens_per_minute", wait)
        if claim.concurrent and len(self.places.get(client, ())) >= claim.concurrent:
            return Refusal("concurrent", 1)
        return None

    def _wait_for_tokens(self, client: str, limit: int) -> float:
        total = 0
        for second, tokens in reversed(self._tokens[client].items()):
            if (total := total + tokens) >= limit:
                return second + _MINUTE - self._clock()
        return 0
