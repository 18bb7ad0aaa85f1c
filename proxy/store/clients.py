"""The one directory of clients: the file's, and those made at run time, with their keys.

Each stored entry has a version that only rises, and one that is removed stays as a marker. So any
two copies merge to the same result, and an old copy brings nothing back.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Protocol

import structlog
from pydantic import ValidationError

from proxy.config import Config, ConfigError
from proxy.config.clients import Budget, ClientSettings
from proxy.config.errors import Problem
from proxy.core.clock import Clock
from proxy.core.request import Caller
from proxy.store.records import ClientEntry, StoredClient, StoredKey

log = structlog.get_logger()


class Clients(Mapping[str, ClientSettings]):
    """It answers from memory. Of two clients with one name, the file's counts."""

    def __init__(self, config: Config, now: Clock) -> None:
        self.now = now
        self.entries: dict[str, ClientEntry] = {}
        """By `slot`."""
        self.stored: dict[str, StoredClient] = {}
        """By name, less the deleted."""
        self.last_use: dict[str, float] = {}
        """By key id."""
        self.watchers: list[Callable[[], None]] = []
        """Called when a stored entry has changed."""
        self._settings: dict[str, ClientSettings] = {}
        self._by_digest: dict[bytes, StoredKey] = {}
        self._keys: dict[str, dict[str, StoredKey]] = {}
        """By owner and id, less the revoked."""
        self._used: dict[str, float] = {}
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.config = config
        self._in_file = {client.digest: name for name, client in config.clients.items()}
        self.warn()

    def warn(self) -> None:
        """Of where the file and the store disagree."""
        if hidden := sorted(self.config.clients.keys() & self.stored.keys()):
            log.warning("clients.hidden", names=hidden, effect="Only the file's key works.")
        if self.stored and not self.config.requires_keys:
            log.warning("clients.stored", effect="Keys stay required. Set require_keys: true.")
        if problems := [it.describe() for it in self._problems_under(self.config)]:
            log.warning("clients.unfit", problems=problems)

    def require_prices(self, config: Config) -> None:
        """Raises ConfigError, as for the file's clients. A route that is gone bars only itself."""
        if unpriced := [it for it in self._problems_under(config) if "routes" not in it.path[2:]]:
            raise ConfigError(*(it.describe("Made at run time") for it in unpriced))

    def _problems_under(self, config: Config) -> Iterator[Problem]:
        """One client stands for all that are alike, since there may be thousands."""
        kinds = {
            (it.routes, bool(it.budget or it.session_budget)): name
            for name, it in self._settings.items()
            if name not in config.clients
        }
        for name in kinds.values():
            yield from config.problems_with(name, self._settings[name])

    def __getitem__(self, name: str) -> ClientSettings:
        return self.config.clients.get(name) or self._settings[name]

    def __contains__(self, name: object) -> bool:
        return name in self.config.clients or name in self._settings

    def __iter__(self) -> Iterator[str]:
        """The file's in its order, then the others by name."""
        yield from self.config.clients
        yield from sorted(self._settings.keys() - self.config.clients.keys())

    def __len__(self) -> int:
        return len(self._settings) + sum(it not in self._settings for it in self.config.clients)

    @property
    def keys_required(self) -> bool:
        """A stored client keeps the proxy closed, whatever has become of the file."""
        return self.config.requires_keys or bool(self.stored)

    def named(self, name: str | None) -> ClientSettings | None:
        return self.config.clients.get(name) or self._settings.get(name) if name else None

    def session_budget(self, client: str | None) -> Budget | None:
        """For a session that has no parent, and no cap of its own."""
        owner = self.named(client)
        return (owner and owner.session_budget) or self.config.sessions.budget

    def owner(self, digest: bytes) -> str | None:
        """The client that this key lets in now."""
        if name := self._in_file.get(digest):
            return name
        key = self._by_digest.get(digest)
        return key.client if key and self.works(key) else None

    def still_admits(self, caller: Caller) -> bool:
        return bool(self.owner(caller.key)) if caller.key else caller.client in self.config.clients

    def stored_key(self, digest: bytes) -> StoredKey | None:
        """Even one that no longer works."""
        return self._by_digest.get(digest)

    def key_with_id(self, key_id: str) -> StoredKey | None:
        return key if isinstance(key := self.entries.get(f"key:{key_id}"), StoredKey) else None

    def works(self, key: StoredKey) -> bool:
        name, client = key.client, self.stored.get(key.client)
        if client is None or name in self.config.clients or name not in self._settings:
            return False
        return key.id in self._keys.get(client.id, ()) and not key.has_expired(self.now())

    def keys_of(self, client: StoredClient) -> list[StoredKey]:
        """Less the revoked, the oldest first."""
        keys = self._keys.get(client.id, {}).values()
        return sorted(keys, key=lambda key: (key.created_at, key.id))

    def note_use(self, key: StoredKey) -> None:
        self.last_use[key.id] = self._used[key.id] = self.now()

    def take_uses(self) -> dict[str, float]:
        """Those since the last call, for the store to write together."""
        used, self._used = self._used, {}
        return used

    def version_of(self, slot: str) -> int:
        return known.version if (known := self.entries.get(slot)) else 0

    def learn(self, entries: Iterable[ClientEntry]) -> None:
        """Takes those that are newer than what it has."""
        changed = False
        for entry in entries:
            if entry.version > self.version_of(entry.slot):
                self.entries[entry.slot], changed = entry, True
                if isinstance(entry, StoredKey):
                    self._learn_key(entry)
                else:
                    self._learn_client(entry)
        for watcher in self.watchers if changed else ():
            watcher()

    def _learn_key(self, key: StoredKey) -> None:
        self._by_digest[key.digest] = key
        if key.revoked:
            self._keys.get(key.owner, {}).pop(key.id, None)
        else:
            self._keys.setdefault(key.owner, {})[key.id] = key

    def _learn_client(self, client: StoredClient) -> None:
        self.stored.pop(client.name, None)
        self._settings.pop(client.name, None)
        if client.settings is None:
            return
        self.stored[client.name] = client
        try:
            self._settings[client.name] = _parsed(client.settings)
        except ValidationError:  # A newer version's limit, which this one could not hold it to.
            log.error("clients.unreadable", name=client.name, effect="Its keys do not work here.")


class ClientRecords(Protocol):
    """Keeps a store's `Clients` and what is stored alike. Each step may raise StoreError."""

    async def refresh(self) -> None:
        """Learn what other replicas have changed."""

    async def save(self, entries: Sequence[ClientEntry], after: int | None = None) -> bool:
        """All in one step. False, with no change, if the first's version has risen past `after`."""

    async def last_use(self, keys: Collection[str]) -> Mapping[str, float]: ...


@lru_cache(maxsize=256)
def _parsed(settings: str) -> ClientSettings:
    return ClientSettings.model_validate_json(settings)
