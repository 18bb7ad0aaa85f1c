"""Calling a Python hook."""

import asyncio
import threading
import traceback

from proxy.config import Hook
from proxy.dialects import json
from proxy.hooks.errors import HookError
from proxy.hooks.feed import Published
from proxy.model.hooks import Event

_MOST_PENDING = 4096


class PythonHook:
    def __init__(self, hook: Hook) -> None:
        self.name = hook.python or ""
        self._object = hook.implementation
        # Apart, so that an observer which blocks cannot make a decision late.
        self._observing = _Worker(hook.timeout)
        self._deciding = _Worker(hook.timeout)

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

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._room = threading.Semaphore(_MOST_PENDING)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run, name="hook", daemon=True).start()

    async def call(self, hook: object, method: str, argument: object) -> object:
        if not self._room.acquire(blocking=False):
            raise HookError(f"{_MOST_PENDING} calls are already waiting")
        running = asyncio.run_coroutine_threadsafe(self._invoke(hook, method, argument), self._loop)
        try:
            async with asyncio.timeout(self._timeout):
                result, failure = await asyncio.wrap_future(running)
        except TimeoutError:
            raise HookError(f"{method} took longer than {self._timeout:g} s") from None
        if failure:
            raise HookError(failure)
        return result

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _invoke(self, hook: object, method: str, argument: object) -> tuple[object, str]:
        try:
            return await getattr(hook, method)(argument), ""
        except BaseException:  # An exit or a stray cancel in a hook is only that hook's failure.
            return None, traceback.format_exc()
        finally:
            self._room.release()

    def _run(self) -> None:
        # The runner cancels what the hook left running, and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()
