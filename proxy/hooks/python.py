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
    """Runs on a thread and event loop of its own, so that even a blocking call delays only it."""

    def __init__(self, hook: Hook) -> None:
        self.name = hook.python or ""
        self._object = hook.implementation
        self._timeout = hook.timeout
        self._room = threading.Semaphore(_MOST_PENDING)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run, name=self.name, daemon=True).start()

    def has(self, method: str) -> bool:
        return hasattr(self._object, method)

    async def deliver(self, event: Published) -> None:
        await self.call("on_event", Event(**json.loads(event.json)))

    async def call(self, method: str, argument: object) -> object:
        if not self._room.acquire(blocking=False):
            raise HookError(f"{_MOST_PENDING} calls are already waiting")
        running = asyncio.run_coroutine_threadsafe(self._invoke(method, argument), self._loop)
        try:
            result, failure = await asyncio.wait_for(asyncio.wrap_future(running), self._timeout)
        except TimeoutError:
            raise HookError(f"{method} took longer than {self._timeout:g} s") from None
        if failure:
            raise HookError(failure)
        return result

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _invoke(self, method: str, argument: object) -> tuple[object, str]:
        try:
            return await getattr(self._object, method)(argument), ""
        except BaseException:  # An exit or a stray cancel in a hook is only that hook's failure.
            return None, traceback.format_exc()
        finally:
            self._room.release()

    def _run(self) -> None:
        # The runner cancels what the hook left running, and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()
