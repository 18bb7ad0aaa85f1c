"""A real model server: llama.cpp with a small model."""

import asyncio
import socket
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp

from tests.agents.sandbox import Run, Sandbox, installed


@dataclass(frozen=True)
class Llama:
    url: str
    process: Process


@asynccontextmanager
async def llama_server(sandbox: Sandbox) -> AsyncIterator[Llama]:
    """Yields once the model has loaded."""
    port = _free_port()
    command = [
        installed("llama/bin/llama-server"),
        *("--model", installed("model/model.gguf"), "--offline"),
        *("--host", "127.0.0.1", "--port", str(port)),
        *("--ctx-size", "2048", "--parallel", "2", "--threads", "1"),
    ]
    async with sandbox.start(command) as run:
        url = f"http://127.0.0.1:{port}"
        await asyncio.wait_for(_loaded(run, url), 60)
        yield Llama(url, run.process)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def _loaded(run: Run, url: str) -> None:
    while run.process.returncode is None:
        with suppress(aiohttp.ClientConnectionError):
            async with aiohttp.request("GET", f"{url}/health") as response:
                if response.ok:
                    return
        await asyncio.sleep(0.05)  # It can only be asked; it does not announce that it is ready.
    raise RuntimeError(f"llama-server exited with {run.process.returncode}")
