"""How much of a budget this replica may spend while it cannot ask the server.

All shares together are half of what was left. The other half is for what was spent unseen.
"""

import math
import time
from collections import defaultdict
from collections.abc import Mapping

from proxy.core.bounded import Bounded
from proxy.core.ledger import Charge, Claim, account_of
from proxy.store.budgets import SLACK
from proxy.store.local.ledger import LocalLedger

_FRESH_SECONDS = 5.0
"""A view that is older than this when the server is lost gives no share."""
_MOST_WATCHED = 200
_WATCHED_SECONDS = 900.0


class Shares:
    def __init__(self, own: LocalLedger) -> None:
        self._own = own
        self._seen_at, self._is_stale = -math.inf, True
        self._replicas = 1
        self._watched = Bounded[str, float](_MOST_WATCHED)
        """When each capped session last asked for room."""
        self._sessions: Mapping[str, tuple[float, float]] = {}
        """What each had spent or reserved elsewhere, and any cap that an operator had set."""
        self.reserved_elsewhere: dict[str, float] = {}
        """By client."""
        self.unseen: defaultdict[str, float] = defaultdict(float)
        """What this replica has charged to each account since its last view."""

    def watch(self, claim: Claim) -> None:
        for cap in claim.caps:
            self._watched[cap.session] = time.monotonic()

    def watched(self) -> list[str]:
        since = time.monotonic() - _WATCHED_SECONDS
        return [session for session, at in self._watched.items() if at > since]

    def charge(self, charge: Charge) -> None:
        for account in (charge.client or "", *map(account_of, charge.sessions)):
            self.unseen[account] += charge.usd

    def learn(
        self, replicas: int, sessions: Mapping[str, tuple[float, float]], seen: Mapping[str, float]
    ) -> None:
        self._replicas, self._sessions = replicas, sessions
        self._seen_at, self._is_stale = time.monotonic(), False
        rest = {it: usd - seen.get(it, 0) for it, usd in self.unseen.items()}
        self.unseen = defaultdict(float, {it: usd for it, usd in rest.items() if usd > 0})

    def note_loss(self) -> None:
        self._is_stale = time.monotonic() - self._seen_at > _FRESH_SECONDS

    async def covers(self, claim: Claim) -> bool:
        """Whether all that is reserved here, this claim's whole ceiling included, fits."""
        left = {}
        if claim.per and claim.usd is not None:
            spent = await self._own.spent(claim.client, claim.per) - self.unseen[claim.client]
            left[claim.client] = claim.usd - spent - self.reserved_elsewhere.get(claim.client, 0)
        for cap in claim.caps:
            taken, latest_cap = self._sessions.get(cap.session, (math.inf, math.inf))
            left[account_of(cap.session)] = min(cap.usd, latest_cap) - taken
        return not self._is_stale and all(
            self._taken(account) <= usd / 2 / self._replicas + SLACK
            for account, usd in left.items()
        )

    def _taken(self, account: str) -> float:
        return self.unseen[account] + self._own.reserved.total(account).usd
