"""Runs the real command line, and tells on SIGUSR1 what only the process itself can count.

GET /soak/pid tells which worker has a connection. The file `diary` tells when the process was
stalled, took Redis for down or waited for its history, as the manual promises less of those times.

python -m bench.soak.launcher PLANT,PLANT serve --config FILE
"""

import asyncio
import gc
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from aiohttp import web

from bench.soak.plants import PLANTS
from bench.soak.records import KEPT_DECISIONS
from bench.soak.settings import LANES
from proxy.approvals import pending
from proxy.cli import main
from proxy.server import monitoring
from proxy.server.outlook import Outlook
from proxy.store.redis import cache
from proxy.telemetry import traffic

_TICK, _STALL = 0.1, 0.3


def _report() -> None:
    tasks = [getattr(task.get_coro(), "__qualname__", "?") for task in asyncio.all_tasks()]
    gc.collect()  # Only now, since it would do away with a task that nothing refers to.
    print(json.dumps({"tasks": sorted(tasks), "blocks": sys.getallocatedblocks()}), flush=True)


async def _pid(_: web.Request) -> web.Response:
    return web.Response(text=str(os.getpid()))


def _keep_diary(outlook: Outlook, last: float, was_up: bool, last_batch: object = None) -> None:
    now, store = time.monotonic(), outlook.store
    batch = outlook.history._batch if outlook.history else None
    for name, happened in (
        ("stalled", now - last > _STALL),
        ("cut off", not (was_up and store.up)),
        ("writing", batch and batch is last_batch),
    ):
        if happened:
            with Path(os.environ["HOME"], "diary").open("a") as diary:
                diary.write(f"{name},{os.getpid()},{last},{now}\n")
    asyncio.get_running_loop().call_later(_TICK, _keep_diary, outlook, now, store.up, batch)


def _with_probes(*given: Any, **named: Any) -> list[web.RouteDef]:
    _keep_diary(given[1], time.monotonic(), was_up=True)
    return [*metrics_routes(*given, **named), web.get("/soak/pid", _pid)]


if __name__ == "__main__":
    # Three bounded caches are made small, since their filling up would hide a leak.
    traffic._STEPS, traffic._STEP_SECONDS = 1, 1
    pending._REMEMBERED = KEPT_DECISIONS
    cache._SESSIONS = 8 * LANES
    metrics_routes, monitoring.metrics_routes = monitoring.metrics_routes, _with_probes
    for name in filter(None, sys.argv.pop(1).split(",")):
        PLANTS[name]()
    signal.signal(
        signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(_report)
    )
    main()
