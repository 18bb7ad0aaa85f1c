"""Running one scenario against each of its gateways."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench.errors import BenchError
from bench.gateways import Gateway
from bench.rig import set_up
from bench.scenarios import Scenario


@dataclass(frozen=True, slots=True)
class Result:
    scenario: Scenario
    samples: Mapping[Gateway, list[float]]

    def figure(self, gateway: Gateway) -> float:
        return self.scenario.summarise(self.samples[gateway])

    @property
    def ratio(self) -> float:
        return self.ratio_of(self.scenario.gateways[-1], self.scenario.gateways[0])

    def ratio_of(self, gateway: Gateway, baseline: Gateway, slack: float = 0) -> float:
        """Taken within each round, since a shared machine's speed drifts between them."""
        pairs = zip(self.samples[gateway], self.samples[baseline], strict=True)
        return median((ours - slack) / theirs for ours, theirs in pairs)

    @property
    def missed(self) -> bool:
        scenario = self.scenario
        ours, theirs = scenario.gateways[-1], scenario.gateways[0]
        judged = (
            self.ratio_of(ours, theirs, scenario.slack) if scenario.relative else self.figure(ours)
        )
        return scenario.target is not None and judged > scenario.target


async def compare(scenario: Scenario, rounds: int, seconds_a_round: int = 20) -> Result:
    """The gateways run at once or take turns, so that a noisy spell falls on all of them."""
    gateways = scenario.gateways
    samples: dict[Gateway, list[float]] = {gateway: [] for gateway in gateways}
    limit = seconds_a_round * (1 + rounds)
    try:
        async with asyncio.timeout(limit), AsyncExitStack() as stack:
            # New processes, so that no scenario inherits another's heap or connections.
            rigs = {each: await stack.enter_async_context(set_up(each)) for each in gateways}
            rounds_of = {each: partial(scenario.measure, rigs[each]) for each in gateways}
            if scenario.baseline:
                rounds_of[gateways[0]] = partial(scenario.baseline, rigs[gateways[-1]])
            for number in range(scenario.warm_up + rounds):
                order = gateways[::-1] if number % 2 else gateways
                for group in [order] if scenario.at_once else [(each,) for each in order]:
                    figures = await asyncio.gather(*(rounds_of[each]() for each in group))
                    for gateway, figure in zip(group, figures, strict=True):
                        samples[gateway].append(figure)
    except TimeoutError:
        raise BenchError(f"'{scenario.title}' did not end within {limit} s") from None
    return Result(scenario, {each: figures[-rounds:] for each, figures in samples.items()})
