"""Redis and nginx as child processes, on free loopback ports."""

import asyncio
import os
import signal
import socket
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager

from redis.asyncio import Redis

from bench.process import free_port
from tests.support.programs import require


async def eventually(check):
    """Asks until the answer is true, and returns it."""
    async with asyncio.timeout(30):
        while not (answer := await check()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return answer


class Server:
    def __init__(self, port, command, folder):
        self.port, self._command, self._folder = port, command, folder

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.kill()

    async def start(self):
        self._child = await asyncio.create_subprocess_exec(
            *map(str, self._command),
            cwd=self._folder,
            env={},
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # So that no signal to the tests' group thaws it.
        )
        await eventually(self._is_listening)

    async def kill(self):
        if self._child.returncode is None:
            self._child.kill()
        await self._child.wait()

    async def freeze(self):
        self._child.send_signal(signal.SIGSTOP)

    async def thaw(self):
        self._child.send_signal(signal.SIGCONT)

    async def _is_listening(self):
        assert self._child.returncode is None, f"{self._command[0]} exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class RedisServer(Server):
    """It saves nothing, so it starts again empty. TEST_REDIS_SERVER names another, like Valkey."""

    def __init__(self, folder, *options, tls=False):
        port, program = free_port(), os.environ.get("TEST_REDIS_SERVER", "redis-server")
        ports = ("--port", 0, "--tls-port", port) if tls else ("--port", port)
        command = (require(program), "--bind", "127.0.0.1", "--save", "", *ports, *options)
        super().__init__(port, command, folder)
        self.url = f"redis://127.0.0.1:{port}"

    async def ask(self, *command):
        async with Redis(host="127.0.0.1", port=self.port, protocol=2) as client:
            return await client.execute_command(*command)


@asynccontextmanager
async def redis_cluster(folder):
    """Three primaries. Yields them with one that does not hold backstay's slot first."""
    async with AsyncExitStack() as stack:
        nodes = []
        for number, slots in enumerate([(0, 5460), (5461, 10922), (10923, 16383)]):
            options = ("--cluster-enabled", "yes", "--cluster-port", bus := free_port())
            node = RedisServer(folder, *options, "--cluster-config-file", f"node{number}.conf")
            nodes.append(await stack.enter_async_context(node))
            await node.ask("CLUSTER", "ADDSLOTSRANGE", *slots)
            await nodes[0].ask("CLUSTER", "MEET", "127.0.0.1", node.port, bus)

        async def formed():
            return all([b"cluster_state:ok" in await it.ask("CLUSTER", "INFO") for it in nodes])

        await eventually(formed)
        home = await nodes[0].ask("CLUSTER", "KEYSLOT", "backstay") * 3 // 16384
        yield sorted(nodes, key=lambda node: node is nodes[home])


def nginx(folder, site, replicas):
    """Runs `site`, the shipped config, with its addresses replaced by loopback ones."""
    port = free_port()
    site = site.replace("listen 8787", f"listen 127.0.0.1:{port}")
    for number, replica in enumerate(replicas, start=1):
        site = site.replace(f"backstay-{number}:8787", f"127.0.0.1:{replica}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log nginx.log;"
        f"events {{ worker_connections 4096; }} http {{ access_log off; {paths}\n{site} }}"
    )
    command = (require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "nginx.log")
    return Server(port, command, folder)
