"""Starting the next target beside one that is slow."""

import asyncio
from collections.abc import Callable
from functools import partial

from proxy.policy.recovery import Recovery, Setback
from proxy.relay.lane import Lane


async def race(
    first: Lane, next_lane: Callable[[], Lane | None], hedge_after: float
) -> tuple[Setback | None, list[Lane]]:
    """At most two run at once, and the first with content wins. Also returns those that lost."""
    running: dict[Lane, asyncio.Task[Setback | None]] = {}
    losers: list[Lane] = []
    won = False
    setbacks: list[Setback] = []

    def start(lane: Lane) -> None:
        lane.on_content = partial(win, lane)
        running[lane] = asyncio.create_task(lane.run())

    def win(winner: Lane) -> None:
        nonlocal won
        won = True
        for lane, task in running.items():
            if lane is not winner and lane not in losers and task.cancel():
                losers.append(lane)
                lane.lose()

    start(first)
    try:
        while live := {task: lane for lane, task in running.items() if lane not in losers}:
            patience = hedge_after if len(live) == 1 and not won else None
            done, _ = await asyncio.wait(live, timeout=patience, return_when="FIRST_COMPLETED")
            if not (done or won) and (second := next_lane()):
                start(second)
            for task in done:
                if (lane := live[task]) in losers:
                    continue
                del running[lane]
                setback = task.result()
                final = setback and setback.recovery is Recovery.REPORT and lane is first
                if setback is None or setback.committed or (final and not won):
                    return setback, losers
                setbacks.append(setback)
        # What would have ended the request was kept back while the slower one could still answer.
        return max(setbacks, key=lambda each: each.recovery is Recovery.REPORT), losers
    finally:
        for lane, task in running.items():
            task.cancel()
            lane.close()
        # Each records its attempt as it ends, which must be before the turn is.
        await asyncio.gather(*running.values(), return_exceptions=True)
