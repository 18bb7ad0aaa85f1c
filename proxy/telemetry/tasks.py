"""Background tasks, which must outlive any error and never fail in silence."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine

import structlog

from proxy.telemetry.events import Bus, InternalEvent

_FIRST_WAIT = 0.1
_LONGEST_WAIT = 10.0
_PROBATION = 60.0
"""A task that has run this long without an error is well again."""

log = structlog.get_logger()


class TaskFailed(InternalEvent, frozen=True):
    type = "task.failed"
    task: str


def supervise(name: str, work: Callable[[], Awaitable[object]], bus: Bus) -> asyncio.Task[None]:
    """Runs `work`, and again after each error, until it returns or the task is cancelled."""

    async def run() -> None:
        wait = _FIRST_WAIT
        while True:
            began = time.monotonic()
            try:
                await work()
                return
            except (Exception, asyncio.CancelledError):
                # A cancel that nobody asked of this task came from something that it awaited.
                if task.cancelling():
                    raise
                log.exception("task.failed", task=name)
                bus.emit(TaskFailed(name))
            if time.monotonic() - began > _PROBATION:
                wait = _FIRST_WAIT
            await asyncio.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT)

    task = asyncio.create_task(run(), name=name)
    return task


class RunningTasks(set[asyncio.Task[None]]):
    """Holds each task until it ends, since the loop does not."""

    def start(self, work: Coroutine[None, None, None]) -> None:
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)


class TaskHealth:
    def __init__(self, bus: Bus) -> None:
        self._failed_at: dict[str, float] = {}
        bus.subscribe(self._note, TaskFailed)

    def failing(self) -> list[str]:
        since = time.monotonic() - _PROBATION
        return sorted(name for name, at in self._failed_at.items() if at > since)

    def _note(self, event: TaskFailed) -> None:
        self._failed_at[event.task] = time.monotonic()
