"""How the simulated providers behave while the demo stays: the primary's troubles come round."""

import asyncio
import random
from dataclasses import dataclass, replace
from itertools import cycle

from proxy.cli.demo.deployment import Stage
from proxy.cli.output import say
from proxy.simulator import Answer, Call, Reply, Seen, Status, Step

RUN = "Run: "
"""A prompt that starts with this is answered with a call that runs the rest."""

_FAULTS: tuple[Step, ...] = (
    *(Status(503), Status(429), Reply(fault="error", delay=0.2)) * 6,
    # Rare, since the client sees this one.
    Reply(fault="reset", after=3, delay=0.2, pace=0.05),
)


@dataclass(frozen=True, slots=True)
class _Spell:
    news: str
    seconds: float
    failing: float = 0
    slowest: float = 0.4

    def step(self, seen: Seen) -> Step:
        if random.random() < self.failing:
            return random.choice(_FAULTS)
        reply = Reply(delay=random.uniform(self.slowest / 4, self.slowest), pace=0.05)
        prompt = seen.json["messages"][-1]["content"]
        if not (isinstance(prompt, str) and prompt.startswith(RUN)):
            return reply
        call = Call("bash", {"command": prompt.removeprefix(RUN)})
        return replace(reply, answer=Answer("Running it now.", calls=[call]))


_SPELLS = (
    _Spell("is well", 20),
    _Spell("is failing now and then", 30, failing=0.3),
    _Spell("is down", 40, failing=1),
    _Spell("is back, but slow", 30, slowest=3),
    _Spell("has recovered", 60),
)


async def change(stage: Stage) -> None:
    for provider, slowest in ((stage.fallback, 0.8), (stage.local, 1.6)):
        provider.script(_Spell("is well", 0, slowest=slowest).step, repeat=True)
    for spell in cycle(_SPELLS):
        say(f"   The primary {spell.news}.")
        stage.primary.script(spell.step, repeat=True)
        await asyncio.sleep(spell.seconds)
        for provider in (stage.primary, stage.fallback, stage.local):
            provider.requests.clear()
