"""Endless mixed traffic, so that a dashboard has something to show."""

import asyncio
import random
from contextlib import suppress
from itertools import count

from proxy.cli.demo.stage import Stage
from proxy.cli.output import say
from proxy.simulator import Reply, Seen, Status, Step

_AGENTS = 4
_TURNS = 20


async def keep_busy(stage: Stage) -> None:
    say()
    say(f"Sending traffic until you press Ctrl-C. Metrics: {stage.url}/metrics")
    say("In another terminal, try `backstay status` and `backstay sessions list`.")
    stage.primary.script(_flapping, repeat=True)
    stage.fallback.script(lambda _: _healthy(slowest=0.8), repeat=True)
    async with asyncio.TaskGroup() as agents:
        for number in range(_AGENTS):
            agents.create_task(_work(stage, f"agent-{number}"))


def _flapping(_: Seen) -> Step:
    faults: list[Step] = [Status(503), Status(429), Reply(fault="error")]
    return random.choice(faults) if random.random() < 0.25 else _healthy(slowest=0.4)


def _healthy(slowest: float) -> Step:
    return Reply(delay=random.uniform(0.05, slowest), pace=0.05)


async def _work(stage: Stage, name: str) -> None:
    for turn in count():
        impatient = random.random() < 0.05
        with suppress(TimeoutError):
            async with asyncio.timeout(0.1 if impatient else 10):
                await stage.ask(f"{name}-{turn // _TURNS}")
        stage.primary.requests.clear()
        stage.fallback.requests.clear()
        await asyncio.sleep(random.uniform(0.2, 1))
