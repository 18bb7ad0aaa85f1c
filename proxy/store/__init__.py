"""What the proxy remembers about sessions and clients."""

from collections.abc import Callable, Collection

from proxy.config import Config
from proxy.config.state import RedisUrl
from proxy.core.clock import Clock
from proxy.store.base import Store, StoreError, StoreLockedError
from proxy.store.local.journal import Journal, MemoryJournal
from proxy.store.local.sqlite import SqliteJournal
from proxy.store.local.store import LocalStore
from proxy.store.local.table import Busy
from proxy.telemetry.events import Bus

__all__ = ["Store", "StoreError", "StoreLockedError", "build_store"]


def build_store(
    config: Config,
    bus: Bus,
    clock: Clock,
    busy: Busy = lambda _: False,
    running: Callable[[], Collection[str]] = tuple,
) -> Store:
    """`running` gives the sessions that have a request in flight in this process."""
    kept, state = config.sessions.max_turns, config.state
    if isinstance(state, RedisUrl):
        from proxy.store.redis.store import RedisStore

        return RedisStore(config, state, bus, clock, running)
    journal: Journal = MemoryJournal(kept) if state == "memory" else SqliteJournal(state, kept, bus)
    return LocalStore(config, journal, bus, clock, busy)
