"""What clients see at a steady rate: the latency that each adds, and the outage drill."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from bench.drill.load import Attempt, Fate, Load, Outcome
from bench.drill.stage import NONE, SICKNESSES, Sickness, Stage, Way, staged, through_backstay
from bench.errors import BenchError
from bench.gateways import RELAY
from bench.peers.gateways import litellm, portkey, vllm_router
from bench.peers.results import Drill, Row

_DIRECT, _OURS, _WHOLE = "direct", "backstay", "backstay, whole"
_TWIN = "backstay again"
"""The same once more, to show the noise."""
_PEERS: dict[str, Way] = {"LiteLLM": litellm, "Portkey": portkey, "vllm-router": vllm_router}
_DRILLED: dict[str, Way] = {
    RELAY.name: lambda _fallback, _patience: RELAY,
    _OURS: through_backstay("live"),
    _TWIN: through_backstay("live"),
    _WHOLE: through_backstay("whole"),
    **_PEERS,
}
_TIMED = {_DIRECT: None, **{name: _DRILLED[name] for name in (RELAY.name, _OURS, *_PEERS)}}

NOISE = 0.01
"""The seconds by which two waits must differ for one to be worse."""

# The rate leaves the costliest gateway well short of a core, so that no queue is measured.
_RATE = 10
_TURN, _ROUNDS = Load(50, _RATE, patience=30), 4
_OUTAGE, _QUICK_OUTAGE = Load(60, _RATE, patience=10), Load(20, _RATE, patience=10)


async def latency(*, quick: bool) -> list[Row]:
    attempts: dict[str, list[Attempt]] = {name: [] for name in _TIMED}
    async with _stages(NONE, _TIMED) as stages:
        await asyncio.gather(*(stage.bear(_TURN) for stage in stages.values()))  # To warm up.
        for _ in range(1 if quick else _ROUNDS):
            for name, stage in stages.items():
                attempts[name] += (await stage.bear(_TURN)).attempts
    return added({name: Outcome(each) for name, each in attempts.items()})


def added(outcomes: Mapping[str, Outcome]) -> list[Row]:
    """Each way's percentiles, less those of going direct."""
    if failed := [name for name, outcome in outcomes.items() if outcome.share(Fate.WHOLE) < 1]:
        raise BenchError(f"with a healthy provider, requests failed: {', '.join(failed)}")

    def row(until: str, rank: int) -> Row:
        waits = {name: it.percentile(rank, to_end=until == "end") for name, it in outcomes.items()}
        direct = waits.pop(_DIRECT)
        figures = {name: (wait - direct) * 1000 for name, wait in waits.items()}
        return Row(f"Added latency to {until}, p{rank}", "ms", figures)

    return [row(until, rank) for until in ("first token", "end") for rank in (50, 99)]


async def drill(*, quick: bool) -> Drill:
    """The ways go through a sickness at the same time, each with providers of its own."""
    load = _QUICK_OUTAGE if quick else _OUTAGE
    found = {}
    for sickness in SICKNESSES:
        async with _stages(sickness, _DRILLED) as stages:
            # Out of step, so that they do not all want a core at the same moment.
            step = 1 / _RATE / len(stages)
            outcomes = await asyncio.gather(
                *(
                    stage.bear(replace(load, delay=place * step))
                    for place, stage in enumerate(stages.values())
                )
            )
        found[sickness.name] = dict(zip(stages, outcomes, strict=True))
    return found


def losses(drill: Drill) -> list[str]:
    """Each wait that is longer through backstay than through a peer."""
    return [
        f"{sickness}, p{rank}, to {peer}"
        for sickness, ways in drill.items()
        for rank in (50, 99)
        for peer in _PEERS
        if ways[_OURS].percentile(rank) > ways[peer].percentile(rank) + NOISE
    ]


@asynccontextmanager
async def _stages(
    sickness: Sickness, ways: Mapping[str, Way | None]
) -> AsyncIterator[dict[str, Stage]]:
    async with AsyncExitStack() as stack:
        yield {
            name: await stack.enter_async_context(staged(sickness, way))
            for name, way in ways.items()
        }
