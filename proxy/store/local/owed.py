"""A local store's results of withheld calls, which a provider's stored response lacks."""

from collections import OrderedDict

from proxy.core.clock import Clock
from proxy.store.local.journal import Journal
from proxy.store.records import Owed

_MOST = 10_000
_KEPT_SECONDS = 30 * 86_400
"""As long as OpenAI keeps a response."""


class OwedResults:
    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self._by_age: OrderedDict[str, Owed] = OrderedDict()

    def load(self, stored: dict[str, Owed]) -> None:
        self._by_age.update(sorted(stored.items(), key=lambda each: each[1].at))

    def get(self, key: str) -> str | None:
        return owed.results if (owed := self._by_age.get(key)) else None

    def set(self, key: str, results: str | None) -> None:
        if self._by_age.pop(key, None):
            self._journal.save_owed(key, None)
        if results is not None:
            self._by_age[key] = Owed(self._clock(), results)
            self._journal.save_owed(key, self._by_age[key])
            self.sweep()

    def sweep(self) -> None:
        while self._by_age:
            key, oldest = next(iter(self._by_age.items()))
            if len(self._by_age) <= _MOST and self._clock() - oldest.at <= _KEPT_SECONDS:
                return
            self.set(key, None)
