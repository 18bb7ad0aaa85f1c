"""The store's interface: whole atomic steps, never get and set."""

from collections.abc import AsyncIterator, Collection, Mapping
from typing import Protocol

from proxy.model.approval import Grant
from proxy.model.session import Admission, Rescue, SessionSummary, Standing
from proxy.model.turn import Turn


class StoreError(Exception):
    """The state cannot be read or written. The message is one line, fit for an operator."""


class Store(Protocol):
    """A step that changes a session emits its event at once, before it waits on any disk."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def sweep(self) -> None:
        """End the pins that have lapsed, and forget what is past retention."""

    # The steps of a request. Routing goes on when the disk fails.

    async def admit(self, session: str | None, parent: str | None, client: str | None) -> Admission:
        """Note the session and its parent, and tell whether a stop covers the request."""

    def note_history(
        self, session: str, answered: Collection[str], repaired: Collection[str]
    ) -> None:
        """Which open calls a request's history had a result for, and which it was given one for."""

    async def standing(self, session: str, route: str) -> Standing: ...

    async def record_rescue(self, session: str, route: str, rescue: Rescue) -> int:
        """Count a rescue, pin if it fills the window, and return the count to report."""

    def note_break(self, session: str, route: str, target: str) -> None: ...

    async def take_break(self, session: str, route: str) -> str | None:
        """The target whose stream broke within the last minute, once. A stop clears it."""

    def end_turn(
        self, session: str, turn: Turn, *, history: bytes = b"", cut: bool = False
    ) -> None:
        """Not a coroutine, because the finaliser must not wait.

        `history` is the request's body, and `cut` tells whether it was cancelled or broke.
        """

    # An operator's steps. Each returns once it would survive `kill -9`, or raises StoreError.

    async def cancel(self, session: str) -> None: ...

    async def stop(self, session: str) -> None: ...

    async def resume(self, session: str) -> None: ...

    async def unpin(self, session: str) -> None: ...

    async def delete(self, session: str) -> None: ...

    async def stop_client(self, client: str) -> None: ...

    async def resume_client(self, client: str) -> None: ...

    async def allow(self, session: str | None, grant: Grant | None) -> None:
        """Note that a call may go out, and keep its grant. If this fails, nothing is granted."""

    async def revoke(self, grant: str) -> Grant | None: ...

    # Reading.

    async def grants(self) -> Collection[Grant]: ...

    async def grants_for(self, session: str | None, client: str | None) -> Collection[Grant]: ...

    async def summary(self, session: str) -> SessionSummary | None: ...

    def summaries(self, client: str | None, before: float) -> AsyncIterator[SessionSummary]:
        """The sessions created before a time, the newest first."""

    async def turns(self, session: str, last: int) -> list[Turn]: ...

    async def pin_counts(self) -> Mapping[str, int]:
        """How many sessions are pinned, by route."""

    async def stopped_clients(self) -> Collection[str]: ...
