"""Limits, budgets and usage that replicas share."""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping

import msgspec

from proxy.config import Client
from proxy.model.ledger import Charge, Claim, Period, Refusal, UsageKey, UsageRow
from proxy.policy import periods
from proxy.store.journal import MemoryJournal
from proxy.store.ledger import USAGE_DAYS, LocalLedger
from proxy.store.redis.link import Link
from proxy.store.redis.memory import paired

_AMOUNTS = ("requests", "input", "output", "cache_read", "cache_write", "usd")


class RedisLedger:
    """A ledger of this replica's own runs alongside, and decides while the server is away."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.clients: Mapping[str, Client] = {}
        self.own = LocalLedger(MemoryJournal(0), link.now)
        self._owed: dict[UsageKey, UsageRow] = {}

    def first_day(self, per: Period) -> int:
        return periods.first_day(per, self._link.now())

    def heed(self, claim: Claim, usd: str, limit: str | None, wait: str | None) -> Refusal | None:
        """Takes in the server's verdict on a claim."""
        if claim.per:
            self.own.correct(claim.client, claim.per, float(usd))
        if limit:
            return Refusal(limit, float(wait or 0))
        self.own.hold(claim)
        return None

    def places(self) -> dict[str, str]:
        return {each: client for client, held in self.own.places.items() for each in held}

    def release(self, claim: Claim) -> None:
        self.own.release(claim)
        if claim.concurrent:
            self._link.tell("release", client=claim.client, id=claim.id)

    def charge(self, charge: Charge) -> None:
        self.own.charge(charge)
        key = charge.key(periods.day_of(self._link.now()))
        # Summed while the server is away, so that no length of outage can lose a charge.
        self._owed.setdefault(key, UsageRow.empty(key)).add(charge)
        if not self._link.problem:
            client = self.clients.get(charge.client or "")
            counted = client and client.limits.tokens_per_minute
            self._write(key, charge.tokens if counted else None)

    def catch_up(self) -> None:
        for key in list(self._owed):
            self._write(key, None)

    async def spent(self, client: str, per: Period) -> float:
        return float(await self._link.ask("spent", client=client, first_day=self.first_day(per)))

    async def usage(self, first_day: int) -> AsyncIterator[UsageRow]:
        first_day = max(first_day, periods.day_of(self._link.now()) - USAGE_DAYS)
        for day in await self._link.ask("usage_days", first_day=first_day):
            rows: defaultdict[UsageKey, dict[str, str]] = defaultdict(dict)
            for name, amount in paired(await self._link.ask("usage", day=day)).items():
                client, route, target, kind = name.split("\n")
                rows[day, client, route, target][kind] = amount
            for key in sorted(rows):
                fields = msgspec.structs.asdict(UsageRow.empty(key)) | rows[key]
                yield msgspec.convert(fields, UsageRow, strict=False)

    def _write(self, key: UsageKey, tokens: int | None) -> None:
        row, (day, *names) = self._owed.pop(key), key
        self._link.tell(
            "charge",
            vital=True,
            day=day,
            row="\n".join(map(str, names)),
            client=row.client,
            amounts={kind: str(amount) for kind in _AMOUNTS if (amount := getattr(row, kind))},
            tokens=tokens,
        )
