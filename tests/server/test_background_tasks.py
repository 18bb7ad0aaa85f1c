import asyncio

import pytest

from proxy.store.local.store import LocalStore


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
async def test_a_task_that_fails_is_restarted_and_reported(start, monkeypatch, error):
    sweeps, swept_again = [], asyncio.Event()

    async def sweep(_):
        sweeps.append(None)
        if len(sweeps) <= 2:
            raise error
        swept_again.set()

    monkeypatch.setattr("proxy.app._SWEEP_SECONDS", 0.01)
    monkeypatch.setattr(LocalStore, "sweep", sweep)
    proxy = await start()
    await asyncio.wait_for(swept_again.wait(), 10)

    async def health():
        async with proxy.http.get(f"{proxy.url}/healthz", raise_for_status=True) as response:
            return (await response.json())["status"], (await proxy.get("status"))["failing_tasks"]

    assert [line["task"] for line in proxy.lines("task.failed")] == ["sweep"] * 2
    assert await health() == ("degraded", ["sweep"])
    monkeypatch.setattr("proxy.telemetry.tasks._PROBATION", 0)
    assert await health() == ("ok", [])
