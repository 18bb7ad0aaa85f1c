"""What replicas say of themselves, and what operators are told of them and of providers."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

ReplicaHealth = Literal["ready", "degraded", "draining", "silent", "unknown"]


class ReplicaView(Struct, frozen=True):
    """One process. Of a release from before this list, nothing is known but that it is there."""

    id: str
    health: ReplicaHealth = "unknown"
    """`degraded` has a failing background task. `silent` has not been heard from for 5 seconds."""
    host: str | None = None
    pid: int | None = None
    group: str | None = None
    """The same for the workers of one `backstay serve`."""
    version: str | None = None
    config_digest: str | None = None
    started_at: float | None = None

    @property
    def name(self) -> str:
        return f"{self.host} (pid {self.pid})" if self.host else self.id


class ReloadOutcome(Struct, frozen=True):
    """A replica that `refused` its file goes on with the config that it had."""

    replica: ReplicaView
    result: Literal["reloaded", "refused", "no_answer", "unsupported"]
    need_restart: list[str] = []
    error: str | None = None


class Reloaded(Struct, omit_defaults=True):
    """`need_restart` names the changed keys that still have their old values on some replica."""

    need_restart: list[str]
    replicas: list[ReloadOutcome] = []
    """Left out if only the process that answers was asked."""


class Disabled(Struct, frozen=True):
    since: float
    by: str | None = None


class ProviderView(Struct):
    name: str
    disabled: Disabled | None
    in_flight: int
    """On the replica that answers."""
    routes: list[str]
    sole_routes: list[str]
    """Those of its routes that have no enabled target elsewhere."""
    stranded_routes: list[str]
    """Those of its routes that have no enabled target left, and so refuse their requests."""
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None


def differences(replicas: Sequence[ReplicaView]) -> dict[str, bool]:
    """Whether they disagree, by what. A silent one may well be gone, so it has no say."""
    heard = [each for each in replicas if each.health != "silent"]
    return {
        "version": len({each.version for each in heard}) > 1,
        "config": len({each.config_digest for each in heard} - {None}) > 1,
    }
