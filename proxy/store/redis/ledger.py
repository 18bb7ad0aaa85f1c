"""Limits, budgets and usage that replicas share."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator

import msgspec

from proxy.core import periods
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
from proxy.sessions import identity
from proxy.store.base import StoreError
from proxy.store.local.journal import MemoryJournal
from proxy.store.local.ledger import USAGE_DAYS, LocalLedger
from proxy.store.redis.cache import ReplicaCache, paired
from proxy.store.redis.runner import StepRunner
from proxy.store.redis.shares import Shares
from proxy.telemetry.events import Bus

_AMOUNTS = ("requests", "input", "output", "cache_read", "cache_write", "usd", "unpriced")
_REJOIN_SECONDS = 1.5
"""After an outage, the other replicas have this long to tell what they spent and reserved."""


class RedisLedger:
    """A ledger of this replica's own runs alongside, and decides while the server is away."""

    def __init__(self, runner: StepRunner, cache: ReplicaCache) -> None:
        self._runner = runner
        self._cache, self._clients = cache, cache.clients
        # Events are the server's to give, so that each comes once.
        self.own = LocalLedger(MemoryJournal(0), runner.now, cache, Bus())
        self.shares = Shares(self.own)
        self._owed: dict[UsageKey, UsageRow] = {}
        self._owed_by_sessions: dict[UsageKey, dict[tuple[str, ...], float]] = {}
        """By those who pay together, so that a parent whom they gain later pays each sum once."""
        self._synced_at = "0"
        self._epoch: str | None = None
        self._complete_at = 0.0

    @property
    def is_cut_off(self) -> bool:
        return self._runner.problem is not None or time.monotonic() <= self._complete_at

    def terms(self, client: str | None) -> dict[str, object]:
        """The budgets of a client and its sessions, as the script is given them."""
        owner, usual = self._clients.named(client), self._clients.session_budget(client)
        terms: dict[str, object] = {"client": client, "usual_cap": usual and usual.usd}
        if owner and (budget := owner.budget):
            terms["budget"] = {"usd": budget.usd, "first_day": self.first_day(budget.per)}
        return terms

    def first_day(self, per: Period) -> int:
        return periods.first_day(per, self._runner.now())

    def apply_verdict(self, claim: Claim, limit: str | None, wait: str | None) -> Refusal | None:
        """Takes in the server's verdict on a claim."""
        if limit:
            return Refusal(limit, float(wait or 0))
        self.own.hold(claim)
        return None

    def places(self) -> dict[str, str]:
        return {each: client for client, held in self.own.places.items() for each in held}

    def release(self, claim: Claim) -> None:
        self.own.release(claim)
        if claim.concurrent:
            self._runner.enqueue("release", client=claim.client, id=claim.id)

    async def reserve(self, reservation: Reservation) -> Refusal | bool:
        claim, reserved = reservation.claim, self.own.reserved
        self.shares.watch(claim)
        others = {it: reserved.beside(it, claim.id) for it in claim.accounts}
        before = reserved.take_out(claim)
        # Before the server's word, so that requests which ask meanwhile count it.
        reserved.put(claim, reservation.amount)
        verdict: Refusal | bool = False
        try:
            verdict = await self._verdict(reservation, others)
        finally:
            if verdict is not True:
                if reserved.take_out(claim) and before:  # Unless it was released meanwhile.
                    reserved.put(claim, before)
                self._publish(claim)
        return verdict

    def reserve_anyway(self, claim: Claim, amount: Amount) -> None:
        self.shares.watch(claim)
        self.own.reserve_anyway(claim, amount)
        self._publish(claim)

    def unreserve(self, claim: Claim) -> None:
        if self.own.reserved.take_out(claim):
            self._publish(claim)

    def charge(self, charge: Charge) -> None:
        self.own.charge(charge)
        self.shares.charge(charge)
        key = charge.key(periods.day_of(self._runner.now()))
        # Summed while the server is away, so that no length of outage can lose a charge.
        self._owed.setdefault(key, UsageRow.empty(key)).add(charge)
        if charge.usd and (payers := tuple(charge.sessions)):
            owed = self._owed_by_sessions.setdefault(key, {})
            owed[payers] = owed.get(payers, 0.0) + charge.usd
        if not self._runner.problem:
            client = self._clients.named(charge.client)
            counted = client and client.limits.tokens_per_minute
            self._write(key, charge.usage.total if counted else None)

    async def sync(self, *, renew: bool, everything: bool) -> None:
        """Renews this replica's reservations, and learns what to go by if the server goes away."""
        if everything:
            is_reset = self._epoch not in (None, self._runner.epoch)
            await self._runner.run_after_backlog(
                "join_ledger",
                clients=[*self._clients.config.clients],
                spent=self._lost_spending() if is_reset else [],
                caps=self._lost_caps() if is_reset else [],
            )
            if self._epoch:
                self._complete_at = time.monotonic() + _REJOIN_SECONDS
            self._epoch = self._runner.epoch
        totals = self.own.reserved.totals
        self._synced_at, spenders = await self._runner.run_after_backlog(
            "sync_ledger", reserved=totals, since="0" if everything else self._synced_at
        )
        for client, days, reserved in spenders:
            self.shares.reserved_elsewhere[client] = float(reserved)
            self.own.learn(client, {int(day): float(usd) for day, usd in paired(days).items()})
        if renew and time.monotonic() > self._complete_at:
            await self._view_shares()

    def catch_up(self) -> None:
        for key in list(self._owed):
            self._write(key, None)

    async def spent(self, client: str, per: Period) -> float:
        return float(await self._runner.run("spent", client=client, first_day=self.first_day(per)))

    async def usage(self, first_day: int) -> AsyncIterator[UsageRow]:
        first_day = max(first_day, periods.day_of(self._runner.now()) - USAGE_DAYS)
        for day in await self._runner.run("usage_days", first_day=first_day):
            rows: defaultdict[UsageKey, dict[str, str]] = defaultdict(dict)
            for name, amount in paired(await self._runner.run("usage", day=day)).items():
                client, route, target, kind = name.split("\n")
                rows[day, client, route, target][kind] = amount
            for key in sorted(rows):
                fields = msgspec.structs.asdict(UsageRow.empty(key)) | rows[key]
                yield msgspec.convert(fields, UsageRow, strict=False)

    async def _verdict(self, reservation: Reservation, others: dict[str, Amount]) -> Refusal | bool:
        claim, knows_all = reservation.claim, not self.is_cut_off
        try:
            fits, limit, wait, session = await self._runner.run(
                "reserve",
                claim=claim,
                first_day=claim.per and self.first_day(claim.per),
                amount=reservation.amount,
                used=reservation.used,
                others=others,
                totals={it: self.own.reserved.total(it) for it in claim.accounts},
                **self.terms(claim.client or None),
            )
            verdict = Refusal(limit, float(wait), session) if limit else bool(fits)
        except StoreError:
            verdict, knows_all = await self.own.reserve(reservation), False
        if verdict is True and reservation.amount.usd and not knows_all:
            return await self.shares.covers(claim)
        return verdict

    async def _view_shares(self) -> None:
        seen = dict(self.shares.unseen)
        replicas, rows = await self._runner.run_after_backlog(
            "view_caps", sessions=self.shares.watched()
        )
        sessions = {it: (float(taken), float(cap or "inf")) for it, taken, cap in rows}
        self.shares.learn(replicas, sessions, seen)

    def _publish(self, claim: Claim) -> None:
        if not self._runner.problem:  # Else the next sync does it, or the lease has lapsed by then.
            totals = {it: self.own.reserved.total(it) for it in claim.accounts}
            self._runner.enqueue("set_reserved", totals=totals)

    def _lost_spending(self) -> list[tuple[str, int, str]]:
        """What to put back on a server that has lost its data. What is owed follows by itself."""
        spent = defaultdict(float, self.own.spending())
        for (day, client, *_), row in self._owed.items():
            spent[client, day] -= row.usd
        return [(client, day, repr(usd)) for (client, day), usd in spent.items() if usd > 0]

    def _lost_caps(self) -> list[tuple[object, ...]]:
        """The same for the sessions that have a cap."""
        owed = defaultdict[str, float](float)
        for sums in self._owed_by_sessions.values():
            for payers, usd in sums.items():
                for session in payers:
                    owed[session] += usd
        return [
            (
                session,
                identity.client_of(session, self._clients),
                repr(it.spent - owed[session]),
                None if it.cap is None else repr(it.cap),
                it.when_spent,
            )
            for session, it in self._cache.capped().items()
        ]

    def _write(self, key: UsageKey, tokens: int | None) -> None:
        row, (day, *names) = self._owed.pop(key), key
        sessions = self._owed_by_sessions.pop(key, {})
        self._runner.enqueue(
            "charge",
            vital=True,
            day=day,
            row="\n".join(map(str, names)),
            amounts={kind: str(amount) for kind in _AMOUNTS if (amount := getattr(row, kind))},
            tokens=tokens,
            sessions=[(payers, repr(usd)) for payers, usd in sessions.items()],
            **self.terms(row.client),
        )
