"""Starting the next target beside one that is slow."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from proxy import deadlines
from proxy.relay.retries import Lane
from proxy.routing.recovery import Recovery, Setback


async def race(
    first: Lane, next_lane: Callable[[], Awaitable[Lane | None]], hedge_after: float
) -> tuple[Setback | None, list[Lane]]:
    """At most two run at once, and the first with content wins. Also returns those that lost."""
    running: dict[Lane, asyncio.Task[Setback | None]] = {}
    losers: list[Lane] = []
    won = False
    setbacks: list[Setback] = []
    fuse: asyncio.Task[None] | None = None

    def start(lane: Lane) -> None:
        lane.on_content = partial(win, lane)
        running[lane] = asyncio.create_task(lane.run())

    async def start_second() -> None:
        while True:
            await deadlines.sleep(hedge_after)
            if second := await next_lane():
                return start(second)

    def win(winner: Lane) -> None:
        nonlocal won
        won = True
        if fuse:
            fuse.cancel()
        for lane, task in running.items():
            if lane is not winner and lane not in losers and task.cancel():
                losers.append(lane)
                lane.lose()

    start(first)
    try:
        while live := {task: lane for lane, task in running.items() if lane not in losers}:
            fuse = asyncio.create_task(start_second()) if len(live) == 1 and not won else None
            awaited = [*live, fuse] if fuse else [*live]
            done, _ = await asyncio.wait(awaited, return_when="FIRST_COMPLETED")
            if fuse and not (fuse.cancel() or fuse.cancelled()):
                fuse.result()
            for task, lane in live.items():
                if task not in done or lane in losers:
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
        if fuse:
            fuse.cancel()
        for lane, task in running.items():
            task.cancel()
            lane.close()
        # Each records its attempt as it ends, which must be before the turn is.
        await asyncio.gather(*running.values(), return_exceptions=True)
