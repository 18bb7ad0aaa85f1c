"""Work that grows with a body, which would keep every other stream waiting."""

import asyncio
import gc
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

HUGE = 1024 * 1024
_SMALL = 32 * 1024
_ENORMOUS = 8 * HUGE
_NOTICEABLE_SECONDS = 0.002

# Few, since each takes its share of the interpreter from the event loop. Two, so that an agent's
# long history never queues behind seconds of work.
_FOR_HUGE = ThreadPoolExecutor(1, "huge")
_FOR_ENORMOUS = ThreadPoolExecutor(1, "enormous")


async def offload(size: int, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """`work` must touch only its own request's data: after a cancel, it still runs to its end."""
    if size < _SMALL:
        return work(*arguments)
    loop = asyncio.get_running_loop()
    if size >= HUGE:
        thread = _FOR_HUGE if size < _ENORMOUS else _FOR_ENORMOUS
        return await loop.run_in_executor(thread, _uncollected, work, *arguments)
    # A thread would cost more than most such work. Taking turns keeps a burst from adding up.
    async with _lock_for(loop):
        began = time.thread_time()  # By the wall clock, a busy machine makes all work seem long.
        try:
            return work(*arguments)
        finally:
            if time.thread_time() - began > _NOTICEABLE_SECONDS:
                await asyncio.sleep(0)


def _uncollected(work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """A collection stops every thread while it walks the millions of objects that `work` makes."""
    if not gc.isenabled():  # The other thread may enable it at any moment.
        return work(*arguments)
    gc.disable()
    try:
        return work(*arguments)
    finally:
        gc.enable()


@lru_cache(maxsize=8)
def _lock_for(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()
