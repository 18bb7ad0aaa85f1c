"""Finding the session that an operator means, who may have left its client out."""

from dataclasses import dataclass
from functools import partial

from proxy.config import Config
from proxy.core.failure import ProxyError
from proxy.history import History, sessions
from proxy.sessions import identity
from proxy.store import Store

_MOST_LISTED = 10


@dataclass(frozen=True, slots=True)
class SessionNames:
    config: Config
    store: Store
    history: History | None

    async def whole(self, name: str) -> str:
        """The name itself, unless it is no session's id and one client has a session so named."""
        clients = self.config.clients
        if not (name and clients) or identity.client_of(name, clients):
            return name
        possible = [name, *(f"{client}:{name}" for client in clients)]
        found = {each for each in possible if await self.store.summary(each)}
        if self.history:
            found.update(await self.history.glance(partial(sessions.named, name=name)) or ())
        if name in found or not found:
            return name
        if len(found) > 1:
            listed = ", ".join(sorted(found)[:_MOST_LISTED])
            message = f"Several clients have such a session. Name one: {listed}."
            raise ProxyError(400, "session_ambiguous", message)
        return found.pop()
