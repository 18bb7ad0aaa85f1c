"""Starting the `backstay` command without paying a second for its imports each time."""

import asyncio
import atexit
import json
import os
import signal
import socket
import subprocess
import sys
from asyncio.subprocess import PIPE
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from tests.support import clouds


class ForkServer:
    @cached_property
    def _orders(self):
        ours, theirs = socket.socketpair()
        with theirs:
            server = subprocess.Popen(
                (sys.executable, "-P", Path(__file__).with_name("fork_server.py")),
                env=clouds.variables(),
                stdin=theirs,
                stdout=PIPE,  # Python sets up its streams by their kind, and a fork's are pipes.
                stderr=PIPE,
                start_new_session=True,
            )
        atexit.register((stack := ExitStack()).close)
        stack.enter_context(server)
        return stack.enter_context(ours)  # Closing it ends the server.

    async def start(self, arguments, cwd, env):
        (stdin, to_stdin), *outputs = (os.pipe() for _ in range(4))
        theirs = [stdin, *(end for _, end in outputs)]
        order = json.dumps({"arguments": arguments, "cwd": cwd, "env": env}, default=str)
        socket.send_fds(self._orders, [f" {order}\n".encode()], theirs)
        for end in theirs:
            os.close(end)
        stdout, stderr, report = [await _reader(end) for end, _ in outputs]
        return Fork(int(await report.readline()), os.fdopen(to_stdin, "wb"), stdout, stderr, report)


class Fork:
    """A process of its own, handled like one of asyncio's."""

    def __init__(self, pid, stdin, stdout, stderr, report):
        self.pid, self.stdout, self.stderr, self.returncode = pid, stdout, stderr, None
        self._stdin = stdin
        self._ending = asyncio.create_task(self._follow(report))

    async def _follow(self, report):
        self.returncode = int(await report.read())
        self._stdin.close()

    async def wait(self):
        await asyncio.shield(self._ending)
        return self.returncode

    async def communicate(self, typed):
        with suppress(BrokenPipeError), self._stdin:
            self._stdin.write(typed)
        out, err, _ = await asyncio.gather(self.stdout.read(), self.stderr.read(), self.wait())
        return out, err

    def send_signal(self, number):
        if self.returncode is not None:
            raise ProcessLookupError
        os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


async def _reader(end):
    reader = asyncio.StreamReader(limit=2**24)
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, os.fdopen(end, "rb"))
    return reader
