"""What the benchmark and the drill share as commands."""

import asyncio
import os
import platform
import signal
import sys
from collections.abc import Coroutine

import aiohttp

from bench.errors import BenchError
from proxy.server import runtime


def exit_status(run: Coroutine[object, object, bool]) -> int:
    """`run` tells whether every target was met. 1 if not, and 2 if the run itself fails."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no child is left behind.
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # Under nohup, it stays ignored.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        met = runtime.run(run)  # This raises the limit on open files, which children inherit.
    except (BenchError, aiohttp.ClientError, asyncio.IncompleteReadError) as error:
        print(f"The run failed: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if met else 1


def machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, aiohttp {aiohttp.__version__}"
    )
