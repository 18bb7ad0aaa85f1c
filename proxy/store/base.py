"""The store's interface: whole atomic steps, never get and set."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from typing import Protocol

from proxy.config import Config
from proxy.core.approval import Approval, Grant, Ruling
from proxy.core.kept import Kept
from proxy.core.ledger import (
    Amount,
    Cap,
    Charge,
    Claim,
    Period,
    Refusal,
    Reservation,
    UsageRow,
    WhenSpent,
)
from proxy.core.session import Admission, PinState, Rescue, SessionSummary
from proxy.core.turn import Turn
from proxy.store.clients import ClientRecords, Clients
from proxy.store.fleet import Providers, Roster

Decide = Callable[[Ruling], Awaitable[Approval]]


class StoreError(Exception):
    """The state cannot be read or written. The message is one line, fit for an operator."""


class StoreLockedError(StoreError):
    """Another process has the state file."""


class Ledger(Protocol):
    """What clients and sessions have used. Claims are taken by `Store.admit`."""

    @property
    def is_cut_off(self) -> bool:
        """Whether it cannot tell what other replicas spend, and keeps to a share of each budget."""

    def release(self, claim: Claim) -> None:
        """Its request has ended. Harmless if the claim was never taken."""

    async def reserve(self, reservation: Reservation) -> Refusal | bool:
        """Sets a request's reservation. False, with no change, if others' leave it no room."""

    def reserve_anyway(self, claim: Claim, amount: Amount) -> None:
        """Sets it with no regard to room, for attempts that are already under way."""

    def unreserve(self, claim: Claim) -> None: ...

    def charge(self, charge: Charge) -> None: ...

    async def spent(self, client: str, per: Period) -> float: ...

    def usage(self, first_day: int) -> AsyncIterator[UsageRow]:
        """In the order of their keys."""


class SharedApprovals(Protocol):
    """Where replicas show each other the calls that they hold."""

    async def post(self, approval: Approval, decide: Decide) -> None: ...

    def take_down(self, approval_id: str, outcome: str) -> None: ...

    async def pending(self) -> list[Approval]:
        """The oldest first."""

    async def find(self, approval_id: str) -> Approval | None: ...

    async def forward(self, ruling: Ruling) -> Approval:
        """Has the replica that holds the call `decide`, and returns or raises as that does."""


class Store(Protocol):
    """A step that changes a session emits its event at once, before it waits on any disk."""

    @property
    def ledger(self) -> Ledger: ...

    @property
    def clients(self) -> Clients: ...

    @property
    def client_records(self) -> ClientRecords: ...

    @property
    def shared_approvals(self) -> SharedApprovals | None:
        """None unless the store is shared."""

    @property
    def roster(self) -> Roster | None:
        """None unless the store is shared."""

    @property
    def providers(self) -> Providers: ...

    @property
    def up(self) -> bool: ...

    def now(self) -> float:
        """The time that windows and periods go by."""

    def configure(self, config: Config) -> None:
        """Go by a reloaded config from now on."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def is_news(self, subject: str, state: str) -> bool:
        """False if the last thing said of the subject, minutes ago, was this by another replica."""

    async def sweep(self) -> None:
        """End the pins that have lapsed, and forget what is past retention."""

    # The steps of a request. Routing goes on when the disk fails.

    async def admit(
        self,
        session: str | None,
        parent: str | None,
        client: str | None,
        claim: Claim | None = None,
        marks: Sequence[str] = (),
    ) -> Admission:
        """Note the session and its parent, and tell whether a stop or a limit bars the request.

        `marks` tell its conversation from others that have the same inferred id.
        """

    def caps_of(self, sessions: Sequence[str]) -> list[Cap]:
        """From memory. `CapSet` tells of one that an operator has added."""

    def note_history(
        self, session: str, answered: Collection[str], repaired: Collection[str]
    ) -> None:
        """Which open calls a request's history had a result for, and which it was given one for."""

    async def pin_state(self, session: str, route: str) -> PinState: ...

    async def record_rescue(self, session: str, route: str, rescue: Rescue) -> int:
        """Count a rescue, pin if it fills the window, and return the count to report."""

    def note_break(self, session: str, route: str, target: str) -> None: ...

    async def take_break(self, session: str, route: str) -> str | None:
        """The target whose stream broke within the last minute, once. A stop clears it."""

    def owe_results(self, key: str, results: str | None) -> None:
        """Keep the results of withheld calls, which a provider's stored response lacks.

        None forgets them.
        """

    async def owed_results(self, key: str) -> str | None: ...

    async def kept(self, keys: Sequence[str], room: int) -> Mapping[str, Kept]:
        """These entries and all that come before them, as far as `room` bytes of items go."""

    async def renew(self, keys: Sequence[str], seconds: float) -> Sequence[str]:
        """Keep these entries for that long from now, and return the keys that have none."""

    async def keep(self, session: str | None, entries: Mapping[str, Kept], seconds: float) -> None:
        """They go when they lapse, when their session does, or to make room."""

    def end_turn(
        self, session: str, turn: Turn, *, history: bytes = b"", cut: bool = False
    ) -> None:
        """Not a coroutine, because the finaliser must not wait.

        `history` is the request's body, and `cut` tells whether it was cancelled or broke.
        """

    # An operator's steps. Each returns once it would survive a power cut, or raises StoreError.

    async def cancel(self, session: str) -> None: ...

    async def stop(self, session: str, by: str | None = None) -> None: ...

    async def resume(self, session: str) -> None: ...

    async def set_cap(
        self, session: str, usd: float, when_spent: WhenSpent | None = None
    ) -> None: ...

    async def unpin(self, session: str) -> None: ...

    async def delete(self, session: str) -> None: ...

    async def stop_client(self, client: str, by: str | None = None) -> None: ...

    async def resume_client(self, client: str) -> None: ...

    async def allow(self, session: str | None, grant: Grant | None) -> None:
        """Note that a call may go out, and keep its grant. If this fails, nothing is granted."""

    async def revoke(self, grant: str) -> Grant | None: ...

    # Reading.

    async def grants(self) -> Collection[Grant]: ...

    async def grants_for(self, session: str | None, client: str | None) -> Collection[Grant]: ...

    async def summary(self, session: str) -> SessionSummary | None: ...

    def summaries(
        self, client: str | None, before: float, search: str = ""
    ) -> AsyncIterator[SessionSummary]:
        """Those created before a time whose lower-case id has `search`, the newest first."""

    async def turns(self, session: str, last: int) -> list[Turn]: ...

    async def pin_counts(self) -> Mapping[str, int]:
        """How many sessions are pinned, by route."""

    async def stopped_clients(self) -> Collection[str]: ...
