"""`python -m bench.drill`. Exits with 1 if a promise is broken, and with 2 if the run fails."""

import math
import sys

from bench.command import exit_status, machine
from bench.drill.load import Fate, Load, Outcome
from bench.drill.stage import (
    FAILING,
    HANGING,
    HEDGE_AFTER,
    NONE,
    SICKNESSES,
    Sickness,
    staged,
    through_backstay,
)
from bench.table import milliseconds

_LOAD = Load(requests=300, a_second=80)
_HEDGE_SLACK = 1.2
_UNSEEN = 1.5
"""How many times the healthy median a rescued request may wait."""
_DIRECT, _LIVE, _WHOLE = _WAYS = ("direct", "live", "whole")
_ROW = "| {:<15} | {:<6} | {:>9} | {:>8} | {:>8} | {:>10} |"


async def _drill() -> bool:
    print(f"{machine()}, {_LOAD.requests} requests a row\n")
    print(_ROW.format("primary", "way", "succeeded", "median", "99th", "sent to it"))
    print(_ROW.format("-" * 15, "-" * 6, *(f"{':':->{width}}" for width in (9, 8, 8, 10))))
    healthy = await _row(NONE, _DIRECT)
    await _row(NONE, _LIVE)
    outcomes = {(each, way): await _row(each, way) for each in SICKNESSES for way in _WAYS}

    hedged = outcomes[HANGING, _LIVE]
    limit = _HEDGE_SLACK * HEDGE_AFTER + healthy.percentile(99)
    unseen = _UNSEEN * healthy.percentile(50)
    promises = {
        "With `delivery: whole`, every request succeeds": all(
            outcomes[each, _WHOLE].share(Fate.WHOLE) == 1 for each in SICKNESSES
        ),
        f"With a hanging primary, the 99th percentile is within {milliseconds(limit)}": (
            hedged.share(Fate.WHOLE) == 1 and hedged.percentile(99) <= limit < math.inf
        ),
        f"With a hanging primary, the median is within {milliseconds(unseen)}": (
            hedged.percentile(50) <= unseen
        ),
        **{
            f"With a {it.name} primary, the 99th percentile is within {milliseconds(unseen)}": (
                outcomes[it, _LIVE].share(Fate.WHOLE) == 1
                and outcomes[it, _LIVE].percentile(99) <= unseen
            )
            for it in FAILING
        },
    }
    print()
    for promise, kept in promises.items():
        print(f"{promise}: {'met' if kept else 'MISSED'}.")
    return all(promises.values())


async def _row(sickness: Sickness, way: str) -> Outcome:
    async with staged(sickness, None if way == _DIRECT else through_backstay(way)) as stage:
        outcome = await stage.bear(_LOAD)
    succeeded = f"{outcome.share(Fate.WHOLE):.1%}"
    waits = (milliseconds(outcome.percentile(rank)) for rank in (50, 99))
    sent = len(stage.primary.requests)
    print(_ROW.format(sickness.name, way, succeeded, *waits, sent), flush=True)
    return outcome


if __name__ == "__main__":
    sys.exit(exit_status(_drill()))
