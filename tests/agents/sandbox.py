"""Runs other people's programs where they can reach neither the network nor the user's settings."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

CACHE = Path(__file__).parents[2] / ".cache" / "agents"


def installed(name: str) -> Path:
    """A file that `make agents` installs. The test is skipped without it."""
    path = CACHE / name
    if not path.exists():
        pytest.skip(f"{path.name} is not installed; `make agents` installs it")
    return path


def require_isolation() -> None:
    up = {name for name, interface in psutil.net_if_stats().items() if interface.isup}
    if up != {"lo"}:
        pytest.fail("refusing to run with any network but loopback; use `make agents`", False)


@dataclass(frozen=True)
class Run:
    """A program that has been started."""

    process: Process
    folder: Path

    @property
    def output(self) -> str:
        return (self.folder / "stdout").read_text()

    @property
    def errors(self) -> str:
        return (self.folder / "stderr").read_text()

    async def finished(self, within: float = 90) -> int:
        """Its exit status."""
        try:
            return await asyncio.wait_for(self.process.wait(), within)
        except TimeoutError:
            pytest.fail(f"still running after {within} s")


@dataclass(frozen=True)
class Sandbox:
    """An empty home and an empty working folder, both inside `folder`."""

    folder: Path

    def __post_init__(self) -> None:
        for folder in (self.home, self.work, self.temp):
            folder.mkdir(parents=True)

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def work(self) -> Path:
        return self.folder / "work"

    @property
    def temp(self) -> Path:
        return self.folder / "temp"

    @asynccontextmanager
    async def start(
        self, command: Sequence[str | Path], variables: Mapping[str, str] | None = None
    ) -> AsyncIterator[Run]:
        """Of this process's environment it gets only PATH. Leaving the block kills it."""
        require_isolation()
        basics = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.temp)}
        with (self.folder / "stdout").open("w") as out, (self.folder / "stderr").open("w") as err:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=self.work,
                env={**basics, **(variables or {})},
                stdin=DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        run = Run(process, self.folder)
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            print(run.output, run.errors, sep="\n")  # pytest shows it if the test fails.
