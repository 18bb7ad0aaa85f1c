import asyncio

import pytest

from proxy.deadlines import Watchdog


async def test_a_deadline_cannot_strike_while_the_wait_is_excused():
    waited = False
    with pytest.raises(TimeoutError), Watchdog() as watchdog:
        watchdog.allow("idle", 0.01)
        watchdog.excused = True
        await asyncio.sleep(0.06)
        waited, watchdog.excused = True, False
        await asyncio.Event().wait()
    assert waited
