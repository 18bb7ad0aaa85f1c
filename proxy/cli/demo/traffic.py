"""Endless mixed traffic, so that the console and the dashboard have something to show."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, cycle

from proxy.cli.demo import weather
from proxy.cli.demo.deployment import Stage
from proxy.cli.demo.settings import METRICS_TOKEN
from proxy.cli.output import say
from proxy.config import locator

_DANGEROUS = (
    "git push --force origin main",
    "rm -rf node_modules dist && npm ci",
    'psql "$DATABASE_URL" -c "DROP TABLE orders_backup"',
    "git reset --hard HEAD~3",
)


@dataclass(frozen=True, slots=True)
class _Worker:
    job: str
    client: str
    model: str = "demo"
    turns: int = 40
    rest: float = 1
    """The longest pause between two turns, in seconds."""


_WORKERS = (
    _Worker("fix-flaky-test", "platform"),
    _Worker("upgrade-deps", "platform", turns=25),
    _Worker("review-diff", "platform", turns=12),
    _Worker("ticket", "support", "demo-chat", turns=6),
    _Worker("summarise", "support", "demo-chat", turns=10, rest=2),
    _Worker("triage-logs", "nightly", rest=3),
)


async def keep_busy(stage: Stage) -> None:
    say()
    say(f"Open the console at {stage.url}/console", colour="cyan")
    say(f"and sign in with the token {stage.console_token}", colour="cyan")
    here = "" if locator.saved_url() == stage.url else f" --url {stage.url}"
    say(f"Or try `backstay status{here}` and `backstay approvals list{here}`.")
    say(f"Metrics: {stage.url}/metrics (bearer token: {METRICS_TOKEN})")
    say()
    say("Sending traffic until you press Ctrl-C.")
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(weather.change(stage))
        tasks.create_task(_take_risks(stage))
        for worker in _WORKERS:
            tasks.create_task(_work(stage, worker))


async def _work(stage: Stage, worker: _Worker) -> None:
    for turn in count():
        session = f"{worker.job}-{turn // worker.turns + 1}"
        impatient = random.random() < 0.04
        with suppress(TimeoutError):
            async with asyncio.timeout(0.4 if impatient else 10):
                await stage.ask(session, client=worker.client, model=worker.model)
        await asyncio.sleep(random.uniform(0.2, worker.rest))


async def _take_risks(stage: Stage) -> None:
    """Each command waits until someone decides, or its approval expires."""
    for number, command in enumerate(cycle(_DANGEROUS), start=1):
        await stage.ask(f"release-{number}", prompt=weather.RUN + command)
        await asyncio.sleep(5)
