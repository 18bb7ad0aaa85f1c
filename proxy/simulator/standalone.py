"""The simulator as a process of its own, which tells what it does on standard output."""

import asyncio
import os
import signal
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import quote

from proxy.simulator.parts import usual_text
from proxy.simulator.script import Script
from proxy.simulator.server import Simulator
from proxy.simulator.steps import Answer, Seen, Status


def answer_of(length: int, provider: str) -> Answer:
    """The usual sentence, cut short or repeated to make so many words."""
    return Answer(" ".join(islice(cycle(usual_text(provider).split()), length)))


def run(
    name: str, host: str, port: int, script: Script, *, quiet: bool, vendor: str | None
) -> None:
    """Serves until SIGINT or SIGTERM. Raises OSError if it cannot listen."""
    report = None if quiet else lambda seen: _say(_describe(seen, script))
    simulator = Simulator(name, record=False, on_end=report, vendor=vendor)
    simulator.script(script.answer, repeat=True)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(simulator, host, port))


async def _serve(simulator: Simulator, host: str, port: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # On Windows, Ctrl-C is a KeyboardInterrupt.
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with simulator.serving(host, port):
        _say(simulator.url)
        await stop.wait()


def _describe(seen: Seen, script: Script) -> str:
    step = script.name_of(seen.step)
    if step is None and isinstance(seen.step, Status):
        step = f"refused with {seen.step.code}"
    took = time.monotonic() - seen.started_at
    line = f"{time.strftime('%H:%M:%S')}  {quote(seen.path)}  {step}  {took:.2f}s"
    if seen.abandoned:
        line += f"  the client left after {seen.sent} {'word' if seen.sent == 1 else 'words'}"
    return line


def _say(line: str) -> None:
    try:
        print(line, flush=True)
    except BrokenPipeError:  # Whoever wanted only the URL has stopped reading: go on serving.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
