"""The store's interface: whole atomic steps, never get and set."""

from collections.abc import Mapping
from typing import Protocol

from proxy.model.session import Rescue, Standing


class StoreError(Exception):
    """The state cannot be read or written. The message is one line, fit for an operator."""


class Store(Protocol):
    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def standing(self, session: str, route: str) -> Standing:
        """Where the session stands now. Asking counts as activity, for retention."""

    async def record_rescue(self, session: str, route: str, rescue: Rescue) -> int:
        """Count a rescue, pin if it fills the window, and return the count to report.

        It returns once the change is stored or, if storing fails, is at least known here.
        """

    async def pin_counts(self) -> Mapping[str, int]:
        """How many sessions are pinned, by route."""

    async def sweep(self) -> None:
        """End the pins that have lapsed, and forget the sessions that are past retention."""
