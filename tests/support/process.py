"""The real `backstay` command, as a process."""

import asyncio
import json
import os
import signal
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle

from tests.support import clouds
from tests.support.forks import ForkServer
from tests.support.log import Log

COMMAND = (sys.executable, "-m", "proxy")

# Proxies take turns, so that a restart or a second replica does not share the first's hash seed.
_FORK_SERVERS = (ForkServer(), ForkServer())
_IN_TURN = cycle(_FORK_SERVERS)


def environment(folder, extra=None):
    """No proxy setting, key or state folder of the developer's reaches the child."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder), **clouds.variables(), **(extra or {})}


@dataclass
class Finished:
    code: int
    out: str
    err: str


async def backstay(*arguments, folder, env=None, stdin=b""):
    child = await _FORK_SERVERS[0].start([*map(str, arguments)], folder, environment(folder, env))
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
async def running(config, folder, *, arguments=(), env=None, wrapper=(), cold=False):
    """`backstay serve` on a free port, with its state in `folder`. `config` may be None.

    It is forked with its imports done, unless it is `cold` or has a `wrapper`.
    """
    if config is not None:
        (folder / "backstay.yaml").write_text(json.dumps({"state": "state.db", **config}))
    arguments, env = ("serve", "--listen", "127.0.0.1:0", *arguments), environment(folder, env)
    if cold or wrapper:
        child = await asyncio.create_subprocess_exec(
            *(*wrapper, *COMMAND, *arguments),
            cwd=folder,
            env=env,
            stderr=asyncio.subprocess.PIPE,
            limit=2**24,
            start_new_session=True,  # So that no signal to the tests' group thaws it.
        )
    else:
        child = await next(_IN_TURN).start(arguments, folder, env)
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
