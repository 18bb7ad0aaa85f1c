"""Runs the real command line, and tells on SIGUSR1 what only the process itself can count.

GET /soak/pid tells which worker has a connection.

python -m bench.soak.launcher PLANT,PLANT serve --config FILE
"""

import asyncio
import gc
import json
import os
import signal
import sys

from aiohttp import web

from bench.soak.plants import PLANTS
from bench.soak.records import KEPT_DECISIONS
from bench.soak.settings import LANES
from proxy.approvals import pending
from proxy.cli import main
from proxy.server import monitoring
from proxy.store.redis import cache
from proxy.telemetry import traffic


def _report() -> None:
    tasks = [getattr(task.get_coro(), "__qualname__", "?") for task in asyncio.all_tasks()]
    gc.collect()  # Only now, since it would do away with a task that nothing refers to.
    print(json.dumps({"tasks": sorted(tasks), "blocks": sys.getallocatedblocks()}), flush=True)


async def _pid(_: web.Request) -> web.Response:
    return web.Response(text=str(os.getpid()))


if __name__ == "__main__":
    # Three bounded caches are made small, since their filling up would hide a leak.
    traffic._STEPS, traffic._STEP_SECONDS = 1, 1
    pending._REMEMBERED = KEPT_DECISIONS
    cache._SESSIONS = 4 * LANES
    health_routes = monitoring.health_routes
    monitoring.health_routes = lambda *it: [*health_routes(*it), web.get("/soak/pid", _pid)]
    for name in filter(None, sys.argv.pop(1).split(",")):
        PLANTS[name]()
    signal.signal(
        signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(_report)
    )
    main()
