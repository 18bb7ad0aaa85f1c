"""The real `backstay` command, as a child process."""

import asyncio
import json
import os
import signal
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass

from tests.support import clouds
from tests.support.log import Log

COMMAND = (sys.executable, "-m", "proxy")


def environment(folder, extra=None):
    """No proxy setting, key or state folder of the developer's reaches the child."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder), **clouds.variables(), **(extra or {})}


@dataclass
class Finished:
    code: int
    out: str
    err: str


async def backstay(*arguments, folder, env=None, stdin=b""):
    child = await asyncio.create_subprocess_exec(
        *COMMAND,
        *map(str, arguments),
        cwd=folder,
        env=environment(folder, env),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        out, err = await asyncio.wait_for(child.communicate(stdin), 60)
    finally:
        await _end(child)
    return Finished(child.returncode, out.decode(), err.decode())


class Process(Log):
    def __init__(self, child):
        super().__init__()
        self.child = child
        self.url = ""
        self.stderr = ""

    async def read(self):
        async for line in self.child.stderr:
            self.stderr += line.decode()
            with suppress(ValueError):
                self.record(json.loads(line))
        self.close(f"backstay exited:\n{self.stderr}")

    @contextmanager
    def frozen(self):
        self.child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.child.send_signal(signal.SIGCONT)

    async def kill(self):
        await _end(self.child)


@asynccontextmanager
async def running(config, folder, *, arguments=(), env=None, wrapper=()):
    """`backstay serve` on a free port, with its state in `folder`. `config` may be None."""
    if config is not None:
        (folder / "backstay.yaml").write_text(json.dumps({"state": "state.db", **config}))
    child = await asyncio.create_subprocess_exec(
        *wrapper,
        *COMMAND,
        *("serve", "--listen", "127.0.0.1:0", *arguments),
        cwd=folder,
        env=environment(folder, env),
        stderr=asyncio.subprocess.PIPE,
        limit=2**24,
        start_new_session=True,  # So that no signal to the tests' group thaws it.
    )
    process = Process(child)
    reader = asyncio.create_task(process.read())
    try:
        process.url = (await process.logged("listening"))[0]["url"]
        yield process
    finally:
        await _end(child)
        await reader
    assert "Traceback" not in process.stderr, process.stderr


async def _end(child):
    with suppress(ProcessLookupError):
        child.kill()
    await child.wait()
