"""Where a local store keeps its turns, and what must outlive the process."""

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Protocol

from proxy.core.approval import Grant
from proxy.core.fleet import Disabled
from proxy.core.ledger import UsageKey, UsageRow
from proxy.core.session import Stop
from proxy.store.records import (
    ClientEntry,
    EndedTurn,
    Owed,
    SessionRecord,
    Stored,
    StoredKept,
    StoredTurn,
    Told,
)

_SWEEP_BATCH = 1000


class Journal(Protocol):
    """Changes are noted at once and written soon after, in the order they were made."""

    failing: bool
    """Whether the last write failed."""

    async def open(self) -> Stored: ...

    def save(self, session: str, record: SessionRecord) -> None: ...

    def save_client_stop(self, client: str, stop: Stop | None) -> None: ...

    def save_disabled(self, provider: str, record: Disabled | None) -> None: ...

    def save_grant(self, grant_id: str, grant: Grant | None) -> None: ...

    def save_usage(self, key: UsageKey, row: UsageRow | None) -> None: ...

    def save_told(self, client: str, told: Told) -> None: ...

    def save_clients(self, entries: Iterable[ClientEntry]) -> None: ...

    def save_key_uses(self, used: Mapping[str, float]) -> None: ...

    def save_owed(self, key: str, owed: Owed | None) -> None: ...

    def save_kept(self, key: str, record: StoredKept | None) -> None: ...

    def renew_kept(self, key: str, until: float) -> None: ...

    def add_turn(self, ended: EndedTurn) -> None:
        """Only the last `sessions.max_turns` are kept."""

    def forget(self, session: str) -> None: ...

    async def turns(self, session: str, last: int) -> list[StoredTurn]:
        """The oldest first."""

    async def drop_turns(self, before: float) -> None:
        """In small steps, so that nothing waits long behind it."""

    def hurry(self) -> None:
        """Start writing now, without waiting for more changes."""

    async def flush(self, *, sync: bool = False) -> None:
        """Return once all that was noted would survive `kill -9`, or with `sync` a power cut.

        Raises StoreError.
        """

    async def close(self) -> None: ...


class MemoryJournal:
    """For `state: memory`, where nothing outlives the process."""

    def __init__(self, max_turns: int) -> None:
        self.failing = False
        self._max_turns = max_turns
        self._turns: dict[str, deque[StoredTurn]] = {}

    async def open(self) -> Stored:
        return Stored()

    def save(self, session: str, record: SessionRecord) -> None:
        pass

    def save_client_stop(self, client: str, stop: Stop | None) -> None:
        pass

    def save_disabled(self, provider: str, record: Disabled | None) -> None:
        pass

    def save_grant(self, grant_id: str, grant: Grant | None) -> None:
        pass

    def save_usage(self, key: UsageKey, row: UsageRow | None) -> None:
        pass

    def save_told(self, client: str, told: Told) -> None:
        pass

    def save_clients(self, entries: Iterable[ClientEntry]) -> None:
        pass

    def save_key_uses(self, used: Mapping[str, float]) -> None:
        pass

    def save_owed(self, key: str, owed: Owed | None) -> None:
        pass

    def save_kept(self, key: str, record: StoredKept | None) -> None:
        pass

    def renew_kept(self, key: str, until: float) -> None:
        pass

    def add_turn(self, ended: EndedTurn) -> None:
        self._turns.setdefault(ended.session, deque(maxlen=self._max_turns)).append(ended.stored())

    def forget(self, session: str) -> None:
        self._turns.pop(session, None)

    async def turns(self, session: str, last: int) -> list[StoredTurn]:
        return list(self._turns.get(session, ()))[-last:]

    async def drop_turns(self, before: float) -> None:
        for done, turns in enumerate(list(self._turns.values()), start=1):
            while turns and turns[0].at < before:
                turns.popleft()
            if done % _SWEEP_BATCH == 0:
                await asyncio.sleep(0)

    def hurry(self) -> None:
        pass

    async def flush(self, *, sync: bool = False) -> None:
        pass

    async def close(self) -> None:
        pass
