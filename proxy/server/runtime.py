"""The event loop, with the interpreter and the process's limits set up for many streams."""

import asyncio
import ctypes
import gc
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MOST_FILES = 1 << 20
# Translating one history makes more short-lived objects than Python's default of 700, and each
# collection that they set off walks everything else that is alive.
_OBJECTS_PER_COLLECTION = 20_000
# While a thread works on a huge body, the loop waits this long for the interpreter at each socket.
_SWITCH_SECONDS = 0.0002


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run on uvloop where it is installed, with as many open files as the system allows."""
    tune()
    try:
        import uvloop
    except ImportError:
        return asyncio.run(main)
    return uvloop.run(main)


def tune() -> None:
    _raise_file_limit()
    _reuse_large_buffers()
    collect_rarely()
    gc.freeze()  # The modules are here to stay, so no collection need walk them.
    sys.setswitchinterval(_SWITCH_SECONDS)


def collect_rarely() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def file_limit() -> int:
    if sys.platform == "win32":
        return _MOST_FILES
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_FILES if soft == resource.RLIM_INFINITY else soft


def _reuse_large_buffers() -> None:
    """glibc would hand each prompt's memory back at once, and fault it in again for the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 4 * 1024 * 1024)
        mallopt(_M_TRIM_THRESHOLD, 64 * 1024 * 1024)
        mallopt(_M_ARENA_MAX, 1)  # What one thread has freed, another can use.


def _raise_file_limit() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else hard
    while soft != resource.RLIM_INFINITY and wanted > soft:
        with suppress(ValueError, OSError):  # macOS refuses more than a limit of its own.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
        wanted //= 2
