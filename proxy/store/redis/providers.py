"""Disabled providers and providers' limits, shared by replicas."""

from collections.abc import Awaitable, Callable, Sequence

import msgspec
from msgspec.json import encode

from proxy.core.fleet import Disabled
from proxy.store.base import StoreError
from proxy.store.fleet import Draw
from proxy.store.local.quotas import Quotas
from proxy.store.redis.runner import StepRunner

_decode = msgspec.json.Decoder(Disabled).decode


class RedisProviders:
    def __init__(self, runner: StepRunner, sync: Callable[[], Awaitable[None]]) -> None:
        self.disabled: dict[str, Disabled] = {}
        self._runner = runner
        self._sync = sync
        self._own = Quotas()
        """This replica's share, to go by while the server is away."""

    def learn(self, fields: Sequence[str]) -> None:
        """In place and in an order that never lets one through, since threads read it."""
        found = dict(zip(fields[::2], map(_decode, fields[1::2]), strict=True))
        self.disabled.update(found)
        for provider in self.disabled.keys() - found.keys():
            del self.disabled[provider]

    def to_restore(self) -> dict[str, str]:
        return {name: encode(record).decode() for name, record in self.disabled.items()}

    async def disable(self, provider: str, by: str | None) -> None:
        record = encode(Disabled(self._runner.now(), by)).decode()
        await self._runner.run_with_deadline("disable", provider=provider, record=record)
        await self._sync()

    async def enable(self, provider: str) -> None:
        await self._runner.run_with_deadline("enable", provider=provider)
        await self._sync()

    async def draw(self, draw: Draw) -> float:
        try:
            wait = float(await self._runner.run("draw", **msgspec.structs.asdict(draw)))
        except StoreError:
            return self._own.draw(draw)
        if not wait:
            self._own.count(draw)
        return wait

    def settle(self, draw: Draw, tokens: int) -> None:
        now = self._runner.now()
        self._own.settle(draw, tokens, now)
        self._runner.enqueue("settle_draw", used=tokens, now=now, **msgspec.structs.asdict(draw))
