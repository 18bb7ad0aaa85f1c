"""The replicas, and having them read their config files again."""

import asyncio
from dataclasses import dataclass

from msgspec import Struct

from proxy.core.admin import Page
from proxy.core.failure import ProxyError
from proxy.core.fleet import Reloaded, ReplicaView
from proxy.server.admin.operations import AdminRequest, Operation, Paging, page_of
from proxy.server.fleet import Fleet


class Reloading(Struct, forbid_unknown_fields=True):
    """With `fleet`, every replica that shares the store reloads."""

    fleet: bool = False


@dataclass(frozen=True, slots=True)
class FleetApi:
    fleet: Fleet

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/admin/replicas", self.list_replicas, Paging),
            Operation("POST", "/admin/reload", self.reload, Reloading),
        ]

    async def list_replicas(self, request: AdminRequest[Paging]) -> Page[ReplicaView]:
        """The processes that share the store, the oldest first."""
        replicas = await self.fleet.replicas()
        return page_of(replicas, request.params, replicas.index)

    async def reload(self, request: AdminRequest[Reloading]) -> Reloaded:
        """Swap the config. A bad file leaves the old one running, and without `fleet` gets 400."""
        everywhere = request.params.fleet
        outcomes = await asyncio.shield(self.fleet.reload(everywhere=everywhere))
        refused = next((each for each in outcomes if each.result == "refused"), None)
        if refused and not everywhere:
            raise ProxyError(400, "invalid_config", refused.error or "")
        need_restart = dict.fromkeys(key for each in outcomes for key in each.need_restart)
        return Reloaded([*need_restart], outcomes if everywhere or self.fleet.group else [])
