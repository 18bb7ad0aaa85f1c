"""Where a local store keeps what must outlive the process."""

from typing import Protocol

from proxy.store.records import SessionRecord


class Journal(Protocol):
    """Changes are noted at once and written soon after, in the order they were made."""

    async def open(self) -> dict[str, SessionRecord]: ...

    def save(self, session: str, record: SessionRecord) -> None: ...

    def forget(self, session: str) -> None: ...

    async def flush(self) -> None:
        """Return once all that was noted would survive `kill -9`. Raises StoreError."""

    async def close(self) -> None: ...


class MemoryJournal:
    """For `state: memory`, where nothing outlives the process."""

    async def open(self) -> dict[str, SessionRecord]:
        return {}

    def save(self, session: str, record: SessionRecord) -> None:
        pass

    def forget(self, session: str) -> None:
        pass

    async def flush(self) -> None:
        pass

    async def close(self) -> None:
        pass
