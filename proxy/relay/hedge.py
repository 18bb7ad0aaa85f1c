"""Starting the next target beside one that is slow."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from proxy import deadlines
from proxy.relay.retries import TargetRetries
from proxy.routing.recovery import FailedAttempt, Recovery


async def race(
    first: TargetRetries,
    next_target: Callable[[], Awaitable[TargetRetries | None]],
    hedge_after: float,
) -> tuple[FailedAttempt | None, list[TargetRetries]]:
    """At most two run at once, and the first with content wins. Also returns those that lost."""
    running: dict[TargetRetries, asyncio.Task[FailedAttempt | None]] = {}
    losers: list[TargetRetries] = []
    won = False
    failures: list[FailedAttempt] = []
    timer: asyncio.Task[None] | None = None

    def start(retries: TargetRetries) -> None:
        retries.on_content = partial(win, retries)
        running[retries] = asyncio.create_task(retries.run())

    async def start_second() -> None:
        while True:
            await deadlines.sleep(hedge_after)
            if second := await next_target():
                return start(second)

    def win(winner: TargetRetries) -> None:
        nonlocal won
        won = True
        if timer:
            timer.cancel()
        for retries, task in running.items():
            if retries is not winner and retries not in losers and task.cancel():
                losers.append(retries)
                retries.lose(had_head_start=retries is next(iter(running)))

    start(first)
    try:
        while live := {task: retries for retries, task in running.items() if retries not in losers}:
            timer = asyncio.create_task(start_second()) if len(live) == 1 and not won else None
            awaited = [*live, timer] if timer else [*live]
            done, _ = await asyncio.wait(awaited, return_when="FIRST_COMPLETED")
            if timer and not (timer.cancel() or timer.cancelled()):
                timer.result()
            for task, retries in live.items():
                if task not in done or retries in losers:
                    continue
                del running[retries]
                failed = task.result()
                final = failed and failed.recovery is Recovery.REPORT and retries is first
                if failed is None or failed.committed or (final and not won):
                    return failed, losers
                failures.append(failed)
        # What would have ended the request was kept back while the slower one could still answer.
        return max(failures, key=lambda each: each.recovery is Recovery.REPORT), losers
    finally:
        if timer:
            timer.cancel()
        for retries, task in running.items():
            task.cancel()
            retries.close()
        # Each records its attempt as it ends, which must be before the turn is.
        await asyncio.gather(*running.values(), return_exceptions=True)
