"""The run-time clients and keys of a single process."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from proxy.store.clients import Clients
from proxy.store.local.journal import Journal
from proxy.store.records import ClientEntry


@dataclass(frozen=True, slots=True)
class LocalClients:
    clients: Clients
    journal: Journal
    flush: Callable[[], Awaitable[None]]

    def load(self, entries: Iterable[ClientEntry], last_use: Mapping[str, float]) -> None:
        self.clients.learn(entries)
        self.clients.last_use.update(last_use)
        self.clients.warn()

    def save_uses(self) -> None:
        if used := self.clients.take_uses():
            self.journal.save_key_uses(used)

    async def refresh(self) -> None:
        pass

    async def save(self, entries: Sequence[ClientEntry], after: int | None = None) -> bool:
        if after is not None and self.clients.version_of(entries[0].slot) > after:
            return False
        self.journal.save_clients(entries)
        self.clients.learn(entries)
        await self.flush()
        return True

    async def last_use(self, keys: Collection[str]) -> Mapping[str, float]:
        return self.clients.last_use
