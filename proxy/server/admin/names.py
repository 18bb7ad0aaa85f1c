"""Finding the session that an operator means, who may have left its client out."""

import math
from dataclasses import dataclass
from functools import partial

from proxy.core.failure import ProxyError
from proxy.history import History, sessions
from proxy.sessions import identity
from proxy.store import Store

_MOST_LISTED = 10
_MOST_ASKED_FOR = 200


@dataclass(frozen=True, slots=True)
class SessionNames:
    store: Store
    history: History | None

    async def whole(self, name: str) -> str:
        """The name itself, unless it is no session's id and one client has a session so named."""
        clients = self.store.clients
        if not (name and clients) or identity.client_of(name, clients):
            return name
        found = await self._in_store(name)
        if self.history:
            found.update(await self.history.glance(partial(sessions.named, name=name)) or ())
        if name in found or not found:
            return name
        if len(found) > 1:
            listed = ", ".join(sorted(found)[:_MOST_LISTED])
            message = f"Several clients have such a session. Name one: {listed}."
            raise ProxyError(400, "session_ambiguous", message)
        return found.pop()

    async def _in_store(self, name: str) -> set[str]:
        possible = {name, *(f"{client}:{name}" for client in self.store.clients)}
        if len(possible) <= _MOST_ASKED_FOR:
            return {each for each in possible if await self.store.summary(each)}
        alike = self.store.summaries(None, math.inf, name.lower())
        return {each.id async for each in alike if each.id in possible}
