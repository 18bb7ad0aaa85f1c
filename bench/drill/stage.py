"""A sick primary, a healthy fallback, and a way for clients to reach them."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.drill.load import HEALTHY, Fate, Load, Outcome
from bench.errors import BenchError
from bench.gateways import NEW_MODEL, Gateway, serve
from bench.process import running
from proxy.simulator import Simulator
from proxy.simulator.script import Script

HEDGE_AFTER = 1.0

_WARM_UP = Load(requests=1, a_second=1, patience=30)

Way = Callable[[str, float | None], Gateway]
"""Makes a gateway from the fallback's URL and the seconds for which to wait for the primary."""


@dataclass(frozen=True, slots=True)
class Sickness:
    name: str
    script: str
    """As `backstay simulate` takes it."""
    hedge_after: float | None = None


NONE = Sickness("healthy", "ok")
HANGING = Sickness("hanging", "hang", HEDGE_AFTER)
FAILING = (
    Sickness("dead", "drop"),
    Sickness("flapping", "ok*6,503*4"),
    Sickness("rate-limited", "429:30"),
)
"""These tell at once that they have failed."""
SICKNESSES = (
    *FAILING,
    Sickness("slow", "ok*3,slow:2", HEDGE_AFTER),
    HANGING,
    Sickness("cutting streams", "ok,cut:3"),
)


@dataclass(frozen=True, slots=True)
class Stage:
    url: str
    headers: Mapping[str, str]
    primary: Simulator

    async def bear(self, load: Load) -> Outcome:
        return await load.offer(self.url, self.headers)


@asynccontextmanager
async def staged(sickness: Sickness, way: Way | None) -> AsyncIterator[Stage]:
    """With no `way`, clients go direct. All is new, so that nothing inherits an open breaker."""
    async with AsyncExitStack() as stack:
        primary = await stack.enter_async_context(Simulator("primary").serving())
        fallback = await stack.enter_async_context(Simulator("spare").serving())
        for provider in (primary, fallback):
            provider.script(HEALTHY, repeat=True)
        stage = Stage(primary.url, {}, primary)
        if way:
            gateway = way(fallback.url, sickness.hedge_after)
            process = await stack.enter_async_context(running(gateway, primary.url))
            stage = Stage(process.url, process.headers, primary)
            # What it loads at its first request is no provider's doing.
            if (await stage.bear(_WARM_UP)).share(Fate.WHOLE) < 1:
                raise BenchError(f"{gateway.name} failed a request while its primary was healthy")
            primary.requests.clear()
        primary.script(Script.parse(sickness.script, HEALTHY).answer, repeat=True)
        yield stage


def through_backstay(delivery: str) -> Way:
    def way(fallback: str, hedge_after: float | None) -> Gateway:
        def command(port: int, primary: str, folder: Path) -> list[str]:
            providers = {"primary": {"base_url": primary}, "fallback": {"base_url": fallback}}
            route = {
                "model": "*",
                "delivery": delivery,
                "hedge_after": hedge_after,
                "targets": [{"provider": name, "model": NEW_MODEL} for name in providers],
            }
            return serve({"providers": providers, "routes": [route]}, port, folder)

        return Gateway("backstay", command, model=NEW_MODEL)

    return way
