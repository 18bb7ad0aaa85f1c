"""The run-time clients and keys that replicas share. Each replica has a whole copy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from proxy.store.base import StoreError
from proxy.store.clients import Clients
from proxy.store.records import ClientEntry, decode_entry
from proxy.store.redis.runner import StepRunner

_AT_ONCE = 500


@dataclass(slots=True)
class RedisClients:
    clients: Clients
    runner: StepRunner
    _heard: int = 0
    """The number of the last change that it has learnt."""

    async def sync(self, *, everything: bool) -> None:
        """With `everything`, it also puts back what the server has lost, or has an old copy of."""
        used = self.clients.take_uses()
        if not everything:
            await self._fetch(self._heard, used)
            return
        theirs = await self._fetch(0, self.clients.last_use)
        lost = [it for at, it in self.clients.entries.items() if it.version > theirs.get(at, 0)]
        for start in range(0, len(lost), _AT_ONCE):
            rows = _rows(lost[start : start + _AT_ONCE])
            await self.runner.run_after_backlog("save_clients", entries=rows)
        self.clients.warn()

    async def refresh(self) -> None:
        if self.runner.problem:
            raise StoreError(self.runner.problem)
        await self.sync(everything=False)

    async def save(self, entries: Sequence[ClientEntry], after: int | None = None) -> bool:
        adds = entries[0].slot not in self.clients.entries
        result = await self.runner.run_with_deadline(
            "save_clients", entries=_rows(entries), after=after, adds=adds
        )
        if result == "full":
            raise StoreError("Redis is full, so nothing was changed.")
        if result == "saved":
            self.clients.learn(entries)
        return bool(result == "saved")

    async def last_use(self, keys: Collection[str]) -> Mapping[str, float]:
        times = await self.runner.run("key_uses", ids=[*keys])
        return {key: float(at) for key, at in zip(keys, times, strict=True) if at}

    async def _fetch(self, since: int, used: Mapping[str, float]) -> dict[str, int]:
        """Returns the server's version of each entry that has changed since."""
        versions: dict[str, int] = {}
        more = True
        while more:
            since, more, texts = await self.runner.run_after_backlog(
                "sync_clients", since=since, used=used, most=_AT_ONCE
            )
            entries, used = [*map(decode_entry, texts)], {}
            versions |= {it.slot: it.version for it in entries}
            self.clients.learn(entries)
        self._heard = since
        return versions


def _rows(entries: Sequence[ClientEntry]) -> list[tuple[str, int, str]]:
    return [(it.slot, it.version, msgspec.json.encode(it).decode()) for it in entries]
