"""Calling a Python hook."""

import asyncio
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress

import structlog

from proxy.config import Hook
from proxy.core.hooks import Event
from proxy.deadlines import Deadline
from proxy.formats import json
from proxy.hooks.errors import HookError
from proxy.hooks.feed import Published

_MOST_PENDING = 4096

_Outcome = Future[tuple[object, str]]
"""What the hook returned, or the traceback of its failure."""

log = structlog.get_logger()


class PythonHook:
    def __init__(self, hook: Hook) -> None:
        self.name = hook.python or ""
        self._object = hook.implementation
        # Apart, so that an observer which blocks cannot make a decision late.
        self._observing = _Worker(self.name, hook.timeout)
        self._deciding = _Worker(self.name, hook.timeout)

    def has(self, method: str) -> bool:
        return hasattr(self._object, method)

    async def deliver(self, event: Published) -> None:
        await self._observing.call(self._object, "on_event", Event(**json.loads(event.json)))

    async def ask(self, method: str, argument: object) -> object:
        return await self._deciding.call(self._object, method, argument)

    def close(self) -> None:
        self._observing.close()
        self._deciding.close()


class _Worker:
    """A thread with an event loop, on which even a blocking call delays no request."""

    def __init__(self, name: str, timeout: float) -> None:
        self._name = name
        self._timeout = timeout
        self._room = threading.Semaphore(_MOST_PENDING)
        self._loop = asyncio.new_event_loop()
        self._closed = False
        threading.Thread(target=self._run, name="hook", daemon=True).start()

    async def call(self, hook: object, method: str, argument: object) -> object:
        if not self._room.acquire(blocking=False):
            raise HookError(f"{_MOST_PENDING} calls are already waiting")
        outcome = _Outcome()
        self._loop.call_soon_threadsafe(self._begin, outcome, hook, method, argument)
        try:
            with Deadline(self._timeout):
                result, failure = await asyncio.wrap_future(outcome)
        except TimeoutError:
            raise HookError(f"{method} took longer than {self._timeout:g} s") from None
        if failure:
            raise HookError(failure)
        return result

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop)

    def _begin(self, outcome: _Outcome, hook: object, method: str, argument: object) -> None:
        if outcome.cancelled():  # It timed out in the queue, and would only make the next late too.
            self._room.release()
            return
        task = self._loop.create_task(_invoke(outcome, hook, method, argument))
        # Not in the coroutine, which never runs if it is cancelled before its first step.
        task.add_done_callback(lambda _: self._room.release())
        outcome.add_done_callback(lambda _: self._abandon(task) if outcome.cancelled() else None)

    def _abandon(self, task: asyncio.Task[None]) -> None:
        with suppress(RuntimeError):  # The loop has closed, and the task with it.
            self._loop.call_soon_threadsafe(task.cancel)

    def _stop(self) -> None:
        self._closed = True
        self._loop.stop()

    def _run(self) -> None:
        # The runner cancels what the hook left running, and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            while not self._closed:
                try:
                    runner.get_loop().run_forever()
                except BaseException:  # An exit in a task that the hook started.
                    log.error("hook.failed", hook=self._name, error=traceback.format_exc())


async def _invoke(outcome: _Outcome, hook: object, method: str, argument: object) -> None:
    try:
        answer = await getattr(hook, method)(argument), ""
    except BaseException:  # An exit or a stray cancel in a hook is only that hook's failure.
        answer = None, traceback.format_exc()
    if outcome.set_running_or_notify_cancel():
        outcome.set_result(answer)
