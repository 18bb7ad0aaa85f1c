"""A gateway as a child process, and what it uses."""

import asyncio
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil  # type: ignore[import-untyped]

from bench.errors import BenchError
from bench.gateways import Gateway

_CHECKOUT = Path(__file__).parent.parent
_POLL_SECONDS = 0.002
_QUIET_SECONDS = 0.02
_QUIET_CPU = 0.0002


class Process:
    """Its figures include those of its children."""

    def __init__(
        self, pid: int, port: int, gateway: Gateway, provider: str, spawned_at: float
    ) -> None:
        self.pid, self.port = pid, port
        self.url = f"http://127.0.0.1:{port}"
        self.headers = gateway.headers(provider)
        self.spawned_at = spawned_at
        """By `time.perf_counter`."""
        self.store: Process | None = None
        self._process = psutil.Process(pid)
        self._lag = gateway.lag

    def rss(self) -> int:
        return int(self._total(lambda process: process.memory_info().rss))

    async def settled_cpu(self) -> float:
        """Seconds of CPU, once the work that it has put off is done."""
        await asyncio.sleep(self._lag)
        return await self.quiet_cpu()

    async def quiet_cpu(self) -> float:
        """The same, as soon as it has nothing to do."""
        while True:
            before = self.cpu()
            await asyncio.sleep(_QUIET_SECONDS)
            if (now := self.cpu()) - before < _QUIET_CPU:
                return now

    def cpu(self) -> float:
        """Seconds of user and system time so far, in all threads."""
        return self._total(_cpu)

    def _total(self, use: Callable[[psutil.Process], float]) -> float:
        total = use(self._process)
        for child in self._process.children(recursive=True):
            with suppress(psutil.NoSuchProcess, OSError):  # It ended meanwhile.
                total += use(child)
        return total


def _cpu(process: psutil.Process) -> float:
    if sys.platform == "linux":
        # The id that clock_getcpuclockid(3) gives. psutil counts in ticks of 10 ms.
        return time.clock_gettime(~process.pid << 3 | 2)
    times = process.cpu_times()
    return float(times.user + times.system)


@asynccontextmanager
async def running(gateway: Gateway, provider: str) -> AsyncIterator[Process]:
    async with AsyncExitStack() as stack:
        env = {"PATH": os.environ["PATH"], **gateway.env}
        store = None
        if gateway.store:
            store = await stack.enter_async_context(running(gateway.store, provider))
            env["STORE_PORT"] = str(store.port)
        try:
            process = await stack.enter_async_context(_child(gateway, provider, env))
        except FileNotFoundError:
            raise BenchError(f"{gateway.name} is not installed") from None
        process.store = store
        yield process


@asynccontextmanager
async def _child(gateway: Gateway, provider: str, env: dict[str, str]) -> AsyncIterator[Process]:
    """Its state goes to a temporary home folder, and its log to a temporary file."""
    port = free_port()
    with TemporaryDirectory(prefix="backstay-bench-") as home, TemporaryFile("w+") as log:
        command = gateway.command(port, provider, Path(home))
        spawned_at = time.perf_counter()
        child = await asyncio.create_subprocess_exec(
            *command,
            cwd=_CHECKOUT,
            env={**env, "HOME": home},
            stdout=log,
            stderr=log,
        )
        try:
            while not _is_listening(child.pid, port):
                if child.returncode is not None:
                    log.seek(0)
                    raise BenchError(f"{gateway.name} did not start:\n{log.read()}")
                await asyncio.sleep(_POLL_SECONDS)
            yield Process(child.pid, port, gateway, provider, spawned_at)
        finally:
            if child.returncode is None:
                _kill_family(child.pid)
            await child.wait()


def _kill_family(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def free_port() -> int:
    """It is left in TIME_WAIT, so for a minute the system gives it to nobody else."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return int(probe.getsockname()[1])


def _is_listening(pid: int, port: int) -> bool:
    with socket.socket() as probe:  # Far cheaper than listing sockets, so it can be done often.
        if probe.connect_ex(("127.0.0.1", port)):
            return False
    # Another program could have taken the port meanwhile.
    try:
        sockets = psutil.Process(pid).net_connections("tcp")
    except psutil.Error:  # It has exited, which the caller finds out.
        return False
    return any(each.status == psutil.CONN_LISTEN and each.laddr.port == port for each in sockets)
