"""This process among its replicas. With a store of its own, it is a fleet of one."""

import os
import socket
from collections.abc import Callable
from importlib.metadata import version

from proxy.config import Config, ConfigError
from proxy.config.digest import config_digest
from proxy.core.fleet import ReloadOutcome, ReplicaHealth, ReplicaView
from proxy.server.generations import Generations
from proxy.store import Store


class Fleet:
    generations: Generations
    """Set once they exist, since they are built from the parts that outlive them."""

    def __init__(
        self, store: Store, health: Callable[[], ReplicaHealth], host: str | None, group: str | None
    ) -> None:
        self.group = group
        self._roster = store.roster
        self._id = self._roster.id if self._roster else os.urandom(8).hex()
        self._host = host or socket.gethostname()
        self._health = health
        self._started_at = store.now()
        self._version: str | None = None
        self._digest: tuple[Config, str] | None = None
        if self._roster:
            self._roster.enrol(self)

    def describe(self) -> ReplicaView:
        config = self.generations.current.config
        if self._digest is None or self._digest[0] is not config:
            self._digest = config, config_digest(config)
        self._version = self._version or version("backstay")
        return ReplicaView(
            self._id,
            self._health(),
            self._host,
            os.getpid(),
            self.group,
            self._version,
            self._digest[1],
            self._started_at,
        )

    def has_outlived(self, replica: ReplicaView) -> bool:
        """A group is on one machine, so a worker can tell that another has died."""
        if self.group and replica.group == self.group and replica.pid and os.name == "posix":
            try:
                os.kill(replica.pid, 0)
            except OSError:
                return True
        return False

    async def replicas(self) -> list[ReplicaView]:
        """The oldest first."""
        listed = await self._roster.replicas() if self._roster else []
        found = [*(each for each in listed if each.id != self._id), self.describe()]
        return sorted(found, key=lambda each: (each.started_at or 0, each.id))

    async def reload(self, *, everywhere: bool) -> list[ReloadOutcome]:
        """Every replica, or else this one and the rest of its group."""
        if self._roster and (everywhere or self.group):
            return await self._roster.reload(None if everywhere else self.group)
        return [await self.reload_here()]

    async def reload_here(self) -> ReloadOutcome:
        try:
            need_restart = await self.generations.reload()
        except ConfigError as error:
            return ReloadOutcome(self.describe(), "refused", error=str(error))
        return ReloadOutcome(self.describe(), "reloaded", need_restart)
