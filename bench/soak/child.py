"""`backstay serve` as a child process that can be killed, started again, and counted."""

import asyncio
import json
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from bench import aws
from bench.errors import BenchError
from bench.soak.records import Census

_CHECKOUT = Path(__file__).parent.parent.parent
_LISTENING = re.compile(rb'"url": ?"http://127\.0\.0\.1:(\d+)"')


class Child:
    def __init__(self, home: Path, plants: Sequence[str]) -> None:
        self.config = home / "backstay.yaml"
        self.port = self.pid = 0
        self.counted = 0
        """The process whose census is taken."""
        self._home, self._plants = home, plants
        self._log, self._log_read = home / "log", 0
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        with self._log.open("ab") as log:
            earlier = log.tell()
            self._process = process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "bench.soak.launcher", ",".join(self._plants)),
                *("serve", "--config", self.config),
                cwd=_CHECKOUT,
                env={"HOME": str(self._home), **aws.ENVIRONMENT},
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
            )
        while not (found := _LISTENING.search(self._log_from(earlier))):
            if process.returncode is not None:
                raise BenchError(f"backstay did not start:\n{self._log_from(earlier).decode()}")
            await asyncio.sleep(0.02)
        self.port, self.pid, self.counted = int(found[1]), process.pid, process.pid

    def replacements(self) -> int:
        """Of workers, since the last quiet point."""
        return self._log_from(self._log_read).count(b'"worker.replaced"')

    async def kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
            with self._log.open("rb+") as log:  # It may have died in the middle of a line.
                log.truncate(self._log_read + self._log_from(self._log_read).rfind(b"\n") + 1)

    async def census(self) -> Census:
        assert self._process and self._process.stdout
        with suppress(ProcessLookupError):
            os.kill(self.counted, signal.SIGUSR1)
        if not (line := await self._process.stdout.readline()):
            raise BenchError(f"backstay has died:\n{self.new_log()[-2000:].decode()}")
        told, rss = json.loads(line), psutil.Process(self.counted).memory_info().rss
        return Census(told["tasks"], self.descriptors(), rss, told["blocks"])

    def descriptors(self) -> list[str]:
        """Each by its kind or its file's name, where the system tells those."""
        if sys.platform != "linux":
            return ["descriptor"] * int(psutil.Process(self.counted).num_fds())
        names = []
        for link in Path(f"/proc/{self.counted}/fd").glob("*"):
            with suppress(FileNotFoundError):  # It has just been closed.
                names.append(link.readlink().name.partition(":")[0])
        return sorted(names)

    def new_log(self) -> bytes:
        """The whole lines that have been logged since the last call."""
        new = self._log_from(self._log_read)
        new = new[: new.rfind(b"\n") + 1]
        self._log_read += len(new)
        return new

    def _log_from(self, start: int) -> bytes:
        with self._log.open("rb") as log:
            log.seek(start)
            return log.read()
