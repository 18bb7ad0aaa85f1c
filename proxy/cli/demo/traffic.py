"""Endless traffic and recurring outages, so that the console and the dashboard have data."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, cycle

from proxy.cli.demo.deployment import METRICS_TOKEN, Deployment
from proxy.cli.output import say
from proxy.config import locator
from proxy.simulator import Answer, Call, Reply, Seen, Status, Step

_RUN = "Run: "
"""A prompt that starts with this is answered with a call that runs the rest."""

_FAULTS: tuple[Step, ...] = (
    *(Status(503), Status(429), Reply(fault="error", delay=0.2)) * 6,
    # Rare, since the client sees this one.
    Reply(fault="reset", after=3, delay=0.2, pace=0.05),
)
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
    pause: float = 1
    """The longest pause between two turns, in seconds."""


_WORKERS = (
    _Worker("fix-flaky-test", "platform"),
    _Worker("upgrade-deps", "platform", turns=25),
    _Worker("review-diff", "platform", turns=12),
    _Worker("ticket", "support", "demo-chat", turns=6),
    _Worker("summarise", "support", "demo-chat", turns=10, pause=2),
    _Worker("triage-logs", "nightly", pause=3),
)


async def run(demo: Deployment) -> None:
    say()
    say(f"Open the console at {demo.url}/console", colour="cyan")
    say(f"and sign in with the token {demo.console_token}", colour="cyan")
    here = "" if locator.saved_url() == demo.url else f" --url {demo.url}"
    say(f"Or try `backstay status{here}` and `backstay approvals list{here}`.")
    say(f"Metrics: {demo.url}/metrics (bearer token: {METRICS_TOKEN})")
    say()
    say("Sending traffic until you press Ctrl-C.")
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_cycle_conditions(demo))
        tasks.create_task(_run_dangerous_commands(demo))
        for worker in _WORKERS:
            tasks.create_task(_work(demo, worker))


async def _work(demo: Deployment, worker: _Worker) -> None:
    for turn in count():
        session = f"{worker.job}-{turn // worker.turns + 1}"
        impatient = random.random() < 0.04
        with suppress(TimeoutError):
            async with asyncio.timeout(0.4 if impatient else 10):
                await demo.ask(session, client=worker.client, model=worker.model)
        await asyncio.sleep(random.uniform(0.2, worker.pause))


async def _run_dangerous_commands(demo: Deployment) -> None:
    """Each command waits until someone decides, or its approval expires."""
    for number, command in enumerate(cycle(_DANGEROUS), start=1):
        await demo.ask(f"release-{number}", prompt=_RUN + command)
        await asyncio.sleep(5)


@dataclass(frozen=True, slots=True)
class _Condition:
    """How a simulated provider behaves for a while."""

    description: str
    seconds: float
    failing: float = 0
    slowest: float = 0.4

    def step(self, seen: Seen) -> Step:
        if random.random() < self.failing:
            return random.choice(_FAULTS)
        reply = Reply(delay=random.uniform(self.slowest / 4, self.slowest), pace=0.05)
        prompt = seen.json["messages"][-1]["content"]
        if not (isinstance(prompt, str) and prompt.startswith(_RUN)):
            return reply
        call = Call("bash", {"command": prompt.removeprefix(_RUN)})
        return replace(reply, answer=Answer("Running it now.", calls=[call]))


_CONDITIONS = (
    _Condition("is well", 20),
    _Condition("is failing now and then", 30, failing=0.3),
    _Condition("is down", 40, failing=1),
    _Condition("is back, but slow", 30, slowest=3),
    _Condition("has recovered", 60),
)


async def _cycle_conditions(demo: Deployment) -> None:
    for provider, slowest in ((demo.fallback, 0.8), (demo.local, 1.6)):
        provider.script(_Condition("is well", 0, slowest=slowest).step, repeat=True)
    for condition in cycle(_CONDITIONS):
        say(f"   The primary {condition.description}.")
        demo.primary.script(condition.step, repeat=True)
        await asyncio.sleep(condition.seconds)
        for provider in (demo.primary, demo.fallback, demo.local):
            provider.requests.clear()
