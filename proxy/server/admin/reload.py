"""Reading the config file again."""

import asyncio
from dataclasses import dataclass

from msgspec import Struct

from proxy.config import ConfigError
from proxy.core.failure import ProxyError
from proxy.server.admin.operations import AdminRequest, NoParams, Operation
from proxy.server.generations import Generations


class Reloaded(Struct):
    """`need_restart` names the changed keys that still have their old values."""

    need_restart: list[str]


@dataclass(frozen=True, slots=True)
class ReloadApi:
    generations: Generations

    def operations(self) -> list[Operation]:
        return [Operation("POST", "/admin/reload", self.reload)]

    async def reload(self, _: AdminRequest[NoParams]) -> Reloaded:
        """Swap this process's config. A bad file gets 400, and leaves the old one running."""
        try:
            return Reloaded(await asyncio.shield(self.generations.reload()))
        except ConfigError as error:
            raise ProxyError(400, "invalid_config", str(error)) from None
