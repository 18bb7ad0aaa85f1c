"""Time-outs that count only the time in which this process could have heard an answer.

A process that was paused, or whose event loop was held up, finds its timers overdue and the
answers that it waited for unread. With `asyncio.timeout` it would blame whoever sent them.
"""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import TracebackType
from typing import Self

_TICK = 0.05
_JITTER = 0.01
"""A timer is this late even on a loop with nothing to do."""
_LAST_LOOK = 0.01
_SWEEP = 1.0
_NEAR = 2 * _SWEEP


class Alarm:
    """Like `loop.call_later`, for a call that is nearly always cancelled long before it is due.

    Until it is near, it has no timer of its own, which is what costs.
    """

    __slots__ = ("_distant", "timer")

    def __init__(
        self, loop: asyncio.AbstractEventLoop, delay: float, ring: Callable[[], None]
    ) -> None:
        self._distant = distant = _distant_alarms(loop)
        self.timer = loop.call_later(delay, ring) if delay < _NEAR else None
        if self.timer is None:
            distant[self] = loop.time() + delay, ring
            if not distant.is_swept:
                distant.sweep(loop)

    def cancel(self) -> None:
        if self.timer:
            self.timer.cancel()
        else:
            self._distant.pop(self, None)


class _DistantAlarms(dict[Alarm, tuple[float, Callable[[], None]]]):
    is_swept = False

    def sweep(self, loop: asyncio.AbstractEventLoop) -> None:
        now = loop.time()
        for alarm in [it for it, (at, _) in self.items() if at < now + _NEAR]:
            at, ring = self.pop(alarm)
            alarm.timer = loop.call_later(max(at - now, 0), ring)
        self.is_swept = bool(self)
        if self.is_swept:
            loop.call_later(_SWEEP, self.sweep, loop)


@lru_cache(maxsize=64)
def _distant_alarms(_: asyncio.AbstractEventLoop) -> _DistantAlarms:
    return _DistantAlarms()


class _RunningClock:
    """A loop's time, less its stalls. It ticks, and so sees them, while any deadline is open."""

    __slots__ = ("_due", "_lost", "users")

    def __init__(self) -> None:
        self._due = math.inf
        self._lost = 0.0
        self.users = 0

    def read(self, now: float) -> float:
        return (now if now < self._due else self._due) - self._lost

    def join(self, loop: asyncio.AbstractEventLoop) -> None:
        self.users += 1
        if self._due == math.inf:
            self._tick(loop)

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        now = loop.time()
        self._lost += max(now - self._due, 0)
        self._due = now + _TICK + _JITTER if self.users else math.inf
        if self.users:
            loop.call_later(_TICK, self._tick, loop)


@lru_cache(maxsize=64)
def _clock_of(_: asyncio.AbstractEventLoop) -> _RunningClock:
    return _RunningClock()


def running_time() -> float:
    """Seconds from an arbitrary start. Stalls are left out for as long as a deadline is open."""
    loop = asyncio.get_running_loop()
    return _clock_of(loop).read(loop.time())


class Deadline:
    """`with Deadline(seconds):` raises TimeoutError as `asyncio.timeout` does.

    Moving it later only stores a number. A stream moves it at every event, and setting a timer
    each time would cost more than parsing.
    """

    def __init__(self, seconds: float = math.inf) -> None:
        self._loop = asyncio.get_running_loop()
        self._clock = _clock_of(self._loop)
        self.task: asyncio.Task[object]
        """The one that has entered it."""
        self._cancels = 0
        self._alarm: Alarm | None = None
        self._alarm_at = self._at = math.inf
        self.seconds = seconds
        self.expired = False

    def restart(self, seconds: float) -> None:
        """Counts from now."""
        self.seconds = seconds
        self._at = self._clock.read(self._loop.time()) + seconds
        if self._at < self._alarm_at:
            self._set_alarm(seconds)

    def __enter__(self) -> Self:
        task = asyncio.current_task(self._loop)
        assert task is not None
        self.task, self._cancels = task, task.cancelling()
        self._clock.join(self._loop)
        if self.seconds < math.inf:
            self.restart(self.seconds)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._clock.users -= 1
        if self._alarm:
            self._alarm.cancel()
        only_ours = self.expired and self.task.uncancel() <= self._cancels
        if only_ours and kind is asyncio.CancelledError:
            raise TimeoutError from error

    def _set_alarm(self, delay: float, *, last: bool = False) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = self._at
        self._alarm = Alarm(self._loop, delay, partial(self._ring, last))

    def _ring(self, last: bool) -> None:
        if (left := self._at - self._clock.read(self._loop.time())) > 0:
            self._set_alarm(left)
        elif last:
            self._expire()
        else:
            # What has arrived is read, and its task is run, before a later timer rings.
            self._set_alarm(_LAST_LOOK, last=True)

    def _expire(self) -> None:
        if not self.expired:
            self.expired = True
            self.task.cancel()


class Watchdog(Deadline):
    """An attempt's deadline, which is each of its time-outs in turn."""

    name = ""
    excused = False
    """Set while the wait is not the provider's doing. A deadline in that time starts over."""

    def allow(self, name: str, seconds: float) -> None:
        """Set the deadline, counting from now."""
        self.name = name
        self.restart(seconds)

    def _ring(self, last: bool) -> None:
        if self.excused:
            self.restart(self.seconds)
        super()._ring(last)


def is_being_cancelled() -> bool:
    """Whether this task was asked to stop, even if a library turned that into an error."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def sleep(seconds: float) -> None:
    with suppress(TimeoutError), Deadline(seconds):
        await asyncio.get_running_loop().create_future()
