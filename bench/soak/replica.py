"""`backstay serve` as a child process that can be ended, started again, and counted."""

import asyncio
import json
import os
import re
import signal
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from bench import aws
from bench.errors import BenchError
from bench.soak import connection
from bench.soak.connection import BROKEN, Connection
from bench.soak.records import Census, Place

_CHECKOUT = Path(__file__).parent.parent.parent
_LISTENING = re.compile(rb'"url": ?"http://127\.0\.0\.1:(\d+)"')


@dataclass(frozen=True, slots=True)
class Line:
    """A connection, and who is at its other end."""

    connection: Connection
    replica: "Replica"
    place: Place


class Tail:
    """A file that processes append to."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path, self._read = path, 0

    def peek(self) -> bytes:
        """The whole lines that have not been taken."""
        with self.path.open("rb") as file:
            file.seek(self._read)
            new = file.read()
        return new[: new.rfind(b"\n") + 1]

    def take(self) -> bytes:
        self._read += len(new := self.peek())
        return new

    def mend(self) -> None:
        """Its writer may have died in the middle of a line."""
        os.truncate(self.path, self._read + len(self.peek()))


class Replica:
    def __init__(
        self, home: Path, workers: int, plants: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        home.mkdir()
        self.config, self.workers = home / "backstay.yaml", workers
        self.log, self.diary, self.hooked = (Tail(home / it) for it in ("log", "diary", "hooked"))
        self.port = self.boot = 0
        self.up = asyncio.Event()
        """Whether a load balancer would send it requests."""
        self._plants = plants
        self._environment = {"HOME": str(home), **aws.ENVIRONMENT, **environment}
        self._process: asyncio.subprocess.Process | None = None
        self._idle: deque[Line] = deque()
        self._killed: set[int] = set()

    async def start(self) -> None:
        earlier = len(self.log.peek())
        with self.log.path.open("ab") as log:
            self._process = process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "bench.soak.launcher", ",".join(self._plants)),
                *("serve", "--config", self.config),
                cwd=_CHECKOUT,
                env=self._environment,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # A paused member can get its whole group hung up on.
            )
        while not (found := _LISTENING.search(self.log.peek(), earlier)):
            if process.returncode is not None:
                raise BenchError(f"backstay did not start:\n{self.log.peek()[earlier:].decode()}")
            await asyncio.sleep(0.1)
        self.port, self.boot, self._killed = int(found[1]), process.pid, set()

    def lives(self) -> list[int]:
        """The processes that serve."""
        if self.workers == 1:
            return [self.boot]
        return [it.pid for it in psutil.Process(self.boot).children()]

    async def end(self, number: signal.Signals = signal.SIGKILL) -> int | None:
        """Returns its exit status."""
        self.up.clear()
        self.hang_up()
        if self._process is None:
            return None
        with suppress(ProcessLookupError):
            self._process.send_signal(number)
        status = await self._process.wait()
        self.log.mend()
        return status

    async def replace_worker(self, life: int) -> None:
        replaced = self.log.peek().count(b'"worker.replaced"')
        self._killed.add(life)
        os.kill(life, signal.SIGKILL)
        while self.log.peek().count(b'"worker.replaced"') == replaced:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        self.hang_up()  # So that the newcomer gets its part.

    async def connect(self, *, narrow: bool = False) -> Line:
        """A worker may die while it is asked who it is."""
        while True:
            life = boot = self.boot
            opened = await Connection.open(self.port, narrow=narrow)
            with suppress(*BROKEN):
                if self.workers > 1:
                    life = int((await opened.ask(connection.message("GET", "/soak/pid", {})))[1])
                return Line(opened, self, Place(boot, life))
            opened.close()

    async def connect_to_each(self) -> list[Line]:
        lines: dict[int, Line] = {}
        while len(lines) < self.workers:
            line = await self.connect()
            if lines.setdefault(line.place.life, line) is not line:
                line.connection.close()
        return [*lines.values()]

    async def take(self, *, narrow: bool = False) -> Line | None:
        """None if it has gone down meanwhile. That it refuses none while up is part of the test."""
        boot = self.boot
        try:
            reused = self._idle and not narrow
            line = self._idle.popleft() if reused else await self.connect(narrow=narrow)
        except OSError:
            if self.up.is_set() and boot == self.boot:
                raise
            return None
        if self._serves(line):
            return line
        line.connection.close()
        return None

    def give_back(self, line: Line) -> None:
        self._idle.append(line)

    def hang_up(self) -> None:
        while self._idle:
            self._idle.pop().connection.close()

    def _serves(self, line: Line) -> bool:
        place = line.place
        return self.up.is_set() and place.boot == self.boot and place.life not in self._killed

    async def census(self, life: int) -> Census:
        assert self._process and self._process.stdout
        with suppress(ProcessLookupError):
            os.kill(life, signal.SIGUSR1)
        if not (line := await self._process.stdout.readline()):
            raise BenchError(f"backstay has died:\n{self.log.peek()[-2000:].decode()}")
        told, rss = json.loads(line), psutil.Process(life).memory_info().rss
        return Census(told["tasks"], descriptors(life), rss, told["blocks"])


def descriptors(life: int) -> list[str]:
    """Each by its kind or its file's name, where the system tells those."""
    if sys.platform != "linux":
        return ["descriptor"] * int(psutil.Process(life).num_fds())
    names = []
    for link in Path(f"/proc/{life}/fd").glob("*"):
        with suppress(FileNotFoundError):  # It has just been closed.
            names.append(link.readlink().name.partition(":")[0])
    return sorted(names)
