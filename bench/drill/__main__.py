"""`python -m bench.drill`. Exits with 1 if a promise is broken, and with 2 if the run fails."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from bench.command import exit_status, machine
from bench.drill.load import REQUESTS, Outcome, offer
from bench.gateways import Gateway, serve
from bench.process import running
from proxy.simulator import Answer, Reply, Simulator
from proxy.simulator.script import Script

_TEXT = "Every healthy provider gives this same answer of ten words."
_HEALTHY = Reply(Answer(_TEXT), delay=0.05, pace=0.01)
_HEDGE_AFTER = 1.0
_HEDGE_SLACK = 1.2
_DIRECT, _LIVE, _WHOLE = _WAYS = ("direct", "live", "whole")
_ROW = "| {:<15} | {:<6} | {:>9} | {:>8} | {:>8} | {:>10} |"


@dataclass(frozen=True, slots=True)
class Sickness:
    name: str
    script: str
    """As `backstay simulate` takes it."""
    hedge_after: float | None = None


_NONE = Sickness("healthy", "ok")
_HANGING = Sickness("hanging", "hang", _HEDGE_AFTER)
_SICKNESSES = (
    Sickness("dead", "drop"),
    Sickness("slow", "ok*3,slow:2", _HEDGE_AFTER),
    _HANGING,
    Sickness("flapping", "ok*6,503*4"),
    Sickness("rate-limited", "429:30"),
    Sickness("cutting streams", "ok,cut:3"),
)


async def _drill() -> bool:
    print(f"{machine()}, {REQUESTS} requests a row\n")
    print(_ROW.format("primary", "way", "succeeded", "median", "99th", "sent to it"))
    print(_ROW.format("-" * 15, "-" * 6, *(f"{':':->{width}}" for width in (9, 8, 8, 10))))
    healthy = await _row(_NONE, _DIRECT)
    outcomes = {(each, way): await _row(each, way) for each in _SICKNESSES for way in _WAYS}

    hedged = outcomes[_HANGING, _LIVE]
    limit = _HEDGE_SLACK * _HEDGE_AFTER + healthy.percentile(99)
    promises = {
        "With `delivery: whole`, every request succeeds": all(
            outcomes[each, _WHOLE].success == 1 for each in _SICKNESSES
        ),
        f"With a hanging primary, the 99th percentile is within {_ms(limit)}": (
            hedged.success == 1 and hedged.percentile(99) <= limit < math.inf
        ),
    }
    print()
    for promise, kept in promises.items():
        print(f"{promise}: {'met' if kept else 'MISSED'}.")
    return all(promises.values())


async def _row(sickness: Sickness, way: str) -> Outcome:
    """Everything is new for each row, so that none inherits an open breaker."""
    async with Simulator("primary").serving() as primary, Simulator("spare").serving() as fallback:
        primary.script(*Script.parse(sickness.script, _HEALTHY).steps, repeat=True)
        fallback.script(_HEALTHY, repeat=True)
        if way == _DIRECT:
            outcome = await offer(primary.url, _TEXT)
        else:
            async with running(_backstay(sickness, way, fallback.url), primary.url) as proxy:
                # Its port opens before its state does, and that wait is no provider's doing.
                async with aiohttp.request("GET", f"{proxy.url}/readyz", raise_for_status=True):
                    pass
                outcome = await offer(proxy.url, _TEXT)
    waits = (_ms(outcome.percentile(rank)) for rank in (50, 99))
    cells = sickness.name, way, f"{outcome.success:.1%}", *waits, len(primary.requests)
    print(_ROW.format(*cells), flush=True)
    return outcome


def _backstay(sickness: Sickness, delivery: str, fallback: str) -> Gateway:
    def command(port: int, primary: str, folder: Path) -> list[str]:
        providers = {"primary": {"base_url": primary}, "fallback": {"base_url": fallback}}
        route = {
            "model": "*",
            "delivery": delivery,
            "hedge_after": sickness.hedge_after,
            "targets": [{"provider": name} for name in providers],
        }
        return serve({"providers": providers, "routes": [route]}, port, folder)

    return Gateway("backstay", command)


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms" if seconds < math.inf else "-"


if __name__ == "__main__":
    sys.exit(exit_status(_drill()))
