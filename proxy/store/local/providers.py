"""Disabled providers and providers' limits, for a single process."""

from collections.abc import Awaitable, Callable

from proxy.core.clock import Clock
from proxy.core.fleet import Disabled
from proxy.store.fleet import Draw
from proxy.store.local.journal import Journal
from proxy.store.local.quotas import Quotas


class LocalProviders:
    def __init__(
        self, journal: Journal, clock: Clock, flush: Callable[[], Awaitable[None]]
    ) -> None:
        self.disabled: dict[str, Disabled] = {}
        self._journal = journal
        self._clock = clock
        self._flush = flush
        self._quotas = Quotas()

    async def disable(self, provider: str, by: str | None) -> None:
        record = self.disabled.setdefault(provider, Disabled(self._clock(), by))
        self._journal.save_disabled(provider, record)
        await self._flush()

    async def enable(self, provider: str) -> None:
        if self.disabled.pop(provider, None):
            self._journal.save_disabled(provider, None)
        await self._flush()

    async def draw(self, draw: Draw) -> float:
        return self._quotas.draw(draw)

    def settle(self, draw: Draw, tokens: int) -> None:
        self._quotas.settle(draw, tokens, self._clock())
