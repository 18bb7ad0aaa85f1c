import asyncio
import time

import pytest

from proxy.deadlines import Deadline


async def test_a_deadline_ends_a_wait():
    with pytest.raises(TimeoutError), Deadline(0.01) as deadline:
        await asyncio.Event().wait()
    assert deadline.expired
    assert not asyncio.current_task().cancelling()


async def test_what_arrived_in_a_stall_is_read_first():
    """The answer and the deadline fall into one turn of the loop."""
    loop = asyncio.get_running_loop()
    answer = loop.create_future()
    with Deadline(0.01):
        loop.call_later(0.001, answer.set_result, "in time")
        loop.call_soon(time.sleep, 0.02)
        assert await answer == "in time"


async def test_a_stall_that_ends_before_the_deadline_is_not_counted_either():
    with Deadline(0.5) as deadline:
        asyncio.get_running_loop().call_soon(time.sleep, 0.45)
        await asyncio.sleep(0)
        await asyncio.sleep(0.2)
    assert not deadline.expired


async def test_a_deadline_still_comes_on_a_loop_that_is_always_late():
    with pytest.raises(TimeoutError), Deadline(0.1):
        for _ in range(50):
            asyncio.get_running_loop().call_soon(time.sleep, 0.07)
            await asyncio.sleep(0)


async def test_a_cancel_is_not_taken_for_the_deadline():
    async def wait():
        with Deadline(60):
            await asyncio.Event().wait()

    task = asyncio.create_task(wait())
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
