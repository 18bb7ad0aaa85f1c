"""The parts of the store's interface that concern replicas and providers."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from proxy.core.fleet import Disabled, ReloadOutcome, ReplicaView


class Member(Protocol):
    """This process, as one of the replicas."""

    def describe(self) -> ReplicaView: ...

    def has_outlived(self, replica: ReplicaView) -> bool: ...

    async def reload_here(self) -> ReloadOutcome: ...


class Roster(Protocol):
    """Where replicas find each other."""

    @property
    def id(self) -> str:
        """This replica's."""

    def enrol(self, member: Member) -> None:
        """Before the store is opened."""

    async def replicas(self) -> list[ReplicaView]: ...

    async def reload(self, group: str | None) -> list[ReloadOutcome]:
        """Has every replica reload, or those of one group, and waits for their answers."""


class Draw(Struct, frozen=True):
    """One attempt's share of its provider's limits. `tokens` is a guess, until it is settled."""

    provider: str
    at: float
    tokens: int
    requests_per_minute: int | None
    tokens_per_minute: int | None


class Providers(Protocol):
    """Which providers are disabled, and what each has been sent in the last minute."""

    @property
    def disabled(self) -> Mapping[str, Disabled]:
        """Always the same object, and up to date."""

    async def disable(self, provider: str, by: str | None) -> None: ...

    async def enable(self, provider: str) -> None: ...

    async def draw(self, draw: Draw) -> float:
        """Counts it and returns 0, or else returns the seconds until there will be room."""

    def settle(self, draw: Draw, tokens: int) -> None:
        """Its attempt has ended, and used this many."""
